"""Writes the towers of PixelCNN++ and Glow, and the cached sampler, as StableHLO for run_stablehlo.py.

    python benchmarks/export_stablehlo.py DIR

The programs are those that --jit compiles. Beside each lie its inputs, and the values that TensorFlow computes
without XLA. The weights are not stored, since both commands make them from a seed.
"""

from __future__ import annotations

import argparse
import contextlib
import gzip
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from measure import FAMILY
from run_stablehlo import compared, seeded_weight

from tf_gen.cli.startup import start_tensorflow

start_tensorflow()

from tf_gen.checkpoints.state import write_state  # noqa: E402
from tf_gen.compat import Tensor, tf, use_precision  # noqa: E402
from tf_gen.data.options import ReadOptions  # noqa: E402
from tf_gen.data.reading import open_dataset  # noqa: E402
from tf_gen.data.splits import TrainingData  # noqa: E402
from tf_gen.inference.exports.stablehlo import lower  # noqa: E402
from tf_gen.models.pixelcnn import model  # noqa: E402
from tf_gen.nn.style import styled  # noqa: E402
from tf_gen.optim.packing import by_name  # noqa: E402
from tf_gen.parallel.cluster import Cluster  # noqa: E402
from tf_gen.parallel.devices import Devices  # noqa: E402
from tf_gen.training.trainer import build_training  # noqa: E402

CPU = Devices(("/cpu:0",))
# The inputs' tensors, their values, and the outputs.
Piece = tuple[Mapping[str, Tensor], Mapping[str, np.ndarray], Sequence[Tensor]]


def _config(family: str, preset: str, side: int, **settings: Any) -> tuple[Any, TrainingData]:
    images = open_dataset("sample", ReadOptions((side, side), 3)).split("train").subset(np.arange(256))
    kind, data = FAMILY[family].config, TrainingData(images, images)
    config = kind.of(kind.explicit({"preset": preset, "nr_gpu": 1, **settings}))
    return FAMILY[family].model.DATA(config).fitted_config(data), data


def tower(family: str, preset: str, side: int, compiled: bool) -> Piece:
    """One tower's gradients and losses, at the preset's batch for each GPU."""
    config, data = _config(family, preset, side, jit=compiled)
    training = build_training(FAMILY[family].training, config, data, Cluster(), CPU)
    inputs = training.towers.inputs
    images = data.train[np.arange(inputs["images"].shape[0])]
    return (
        inputs,
        training.towers.element(lambda *_: {"images": images}, 0, 0),
        training.update.sums.first_terms,
    )


def cached_sampler(preset: str, side: int, compiled: bool) -> Piece:
    config = _config("pixelcnn", preset, side)[0]
    network, random = FAMILY["pixelcnn"].model.NETWORK(config), np.random.default_rng(0)
    noise = np.float32([network.head.noise(random, (side, side), 1.0) for _ in range(config.batch_size)])
    given, blank = tf.placeholder(tf.float32, noise.shape), tf.zeros([*noise.shape[:3], 3])
    with styled(compiled=compiled, products=not compiled):
        images = model.draw_cached(network, blank, blank[..., 0], given, None, False)["images"]
    return {"noise": given}, {"noise": noise}, [images]


@contextlib.contextmanager
def _built(build: Callable[[bool], Piece], compiled: bool) -> Iterator[Piece]:
    with tf.Graph().as_default():
        yield build(compiled)


def export(folder: Path, name: str, build: Callable[[bool], Piece], are_images: bool = False) -> None:
    with _built(build, compiled=True) as (inputs, _, outputs):
        program = lower(list(inputs.values()), outputs)
    with _built(build, compiled=False) as (inputs, arrays, outputs):
        variables = by_name(tf.global_variables())
        shapes = {key: variables[key].shape for key in program.weights}
        with tf.Session(config=CPU.session_config(for_training=not are_images)) as session:
            weights = {key: seeded_weight(key, shape) for key, shape in shapes.items()}
            write_state(session, {key: variables[key] for key in shapes}, weights)
            expected = session.run(outputs, {x: arrays[key] for key, x in inputs.items()})
    batch = len(arrays["noise" if are_images else "images"])
    about = {"inputs": list(inputs), "weights": shapes, "batch": batch, "are_images": are_images}
    (folder / f"{name}.mlir.gz").write_bytes(gzip.compress(program.text.encode()))
    (folder / f"{name}.json").write_text(json.dumps(about))
    np.savez_compressed(folder / f"{name}.npz", expected=compared(expected, are_images), **arrays)
    print(f"{name}: {sum(x.stat().st_size for x in folder.glob(f'{name}.*')) / 1e6:.1f} MB", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--tiny", action="store_true", help="the smallest networks on 8x8 images, as a trial")
    arguments = parser.parse_args()
    folder, (preset, side) = arguments.folder, ("tiny", 8) if arguments.tiny else ("cifar10", 32)
    folder.mkdir(parents=True, exist_ok=True)
    use_precision("float32")
    for family in ("pixelcnn", "glow"):
        export(folder, f"{family}_tower", lambda compiled, x=family: tower(x, preset, side, compiled))
    export(
        folder, "pixelcnn_sampler", lambda compiled: cached_sampler(preset, side, compiled), are_images=True
    )


if __name__ == "__main__":
    main()

"""Count the arithmetic of every setting of `tf_gen reproduce`, and write the table that `--list` prints.

    python benchmarks/arithmetic.py [SETTING ...]

It builds each training graph for blank images, and adds up the products and convolutions of one step in their
plain form, without recomputation. A multiplication and an addition are two FLOP. Nothing is run.
"""

from __future__ import annotations

import contextlib
import json
import logging
import math
import sys
from typing import Any

import numpy as np

from tf_gen.cli.startup import start_tensorflow
from tf_gen.data.image_set import ImageSet
from tf_gen.data.splits import TrainingData
from tf_gen.models import ARITHMETIC, PublishedRun, published_runs

# By a word in the setting's name: the training images, their side and their channels. The first word wins.
DATA = {
    "fashion": (58000, 28, 1),
    "cifar10": (50000, 32, 3),
    "imagenet": (1281149, 32, 3),
    "mnist": (50000, 32, 3),
    "edges2shoes": (49825, 32, 3),
    "church": (110000, 32, 3),
    "stl10": (100000, 48, 3),
    "celeba": (162770, 64, 3),
    "lsun": (3033042, 64, 3),
}
# The count grows in step with these settings, so two shallow graphs give that of a deep one.
DEPTHS = {"glow": "depth", "glow_joint": "depth", "pixelsnail": "nr_blocks", "pixelcnn": "nr_resnet"}
PLAIN = {"gradient_checkpointing": 0, "lm_constant": 3.0}


def _blank_data(name: str, config: Any) -> TrainingData:
    count, side, channels = next(x for word, x in DATA.items() if word in name)
    side = max(getattr(config, "image_size", 0), 0) or getattr(config, "img_size", None) or side
    channels = 1 if getattr(config, "network_type", None) == "binary" else channels
    shape = (side, side, channels * (2 if config.FAMILY == "glow_joint" else 1))
    numbers = np.arange(count)
    signs = dict.fromkeys(getattr(config, "attribute_names", ()), numbers % 2 * 2 - 1)
    images = ImageSet(lambda rows: np.zeros((len(rows), *shape), np.uint8), count, shape, numbers % 10, signs)
    return TrainingData(images, images.subset(numbers[:64]))


def _flop(operation: Any) -> int:
    def size(tensor: Any) -> int:
        return math.prod(tensor.shape.as_list())

    inputs, kind = operation.inputs, operation.type
    if kind == "MatMul" or kind.startswith("BatchMatMul"):
        transposed = operation.get_attr("transpose_a" if kind == "MatMul" else "adj_x")
        return 2 * size(operation.outputs[0]) * inputs[0].shape[-2 if transposed else -1]
    if kind.startswith("Conv2D"):
        kernel = operation.outputs[0] if kind == "Conv2DBackpropFilter" else inputs[1]
        output = operation.outputs[0] if kind == "Conv2D" else inputs[2]
        return 2 * size(output) * size(kernel) // kernel.shape[-1]
    return 0


def _flop_behind(tensors: list[Any]) -> int:
    found, waiting = set(), [tensor.op for tensor in tensors]
    while waiting:
        if (operation := waiting.pop()) not in found:
            found.add(operation)
            waiting += [tensor.op for tensor in operation.inputs]
    return sum(map(_flop, found))


def _one_tower(name: str, run: PublishedRun, config: Any) -> tuple[float, int]:
    """Give the FLOP of one tower's step, and the number of steps."""
    from tf_gen.compat import tf
    from tf_gen.nn.style import Style, styled
    from tf_gen.parallel.cluster import Cluster
    from tf_gen.parallel.devices import Devices
    from tf_gen.parallel.towers import Towers, Update

    data, devices = _blank_data(name, config), Devices.find()
    config = run.family.model.DATA(config).config_for(data)
    with tf.Graph().as_default(), styled(Style(products=False, traced=False)):
        towers = Towers(config.nr_gpu, devices.names[:1], Cluster(), config.seed, False)
        with contextlib.closing(run.family.training(config, data, towers, devices)) as training:
            held = [y for x in vars(training).values() for y in (x.values() if isinstance(x, dict) else [x])]
            counts = {x: _flop_behind(x.sums.first_terms) for x in held if isinstance(x, Update)}
            if critic := getattr(training, "critic_update", None):
                counts[critic] *= np.mean([config.critic_steps(i) for i in range(config.burst_every)])
            return sum(counts.values()), training.total_steps


def arithmetic(name: str, run: PublishedRun) -> dict[str, float]:
    kind, depth = run.family.config, DEPTHS.get(run.family.name)
    plain = {key: value for key, value in PLAIN.items() if key in kind.options()}
    config = kind.of(kind.explicit({"preset": run.preset, **run.figure.until, **plain}))
    config = config.replace(nr_gpu=config.nr_gpu or 1)
    if depth:
        (one, steps), (two, _) = (_one_tower(name, run, config.replace(**{depth: x})) for x in (1, 2))
        flop = one + (two - one) * ((getattr(config, depth) or config.variant.blocks) - 1)
    else:
        flop, steps = _one_tower(name, run, config)
    return {"steps": steps, "flop": float(f"{flop * config.nr_gpu * steps:.3g}")}


if __name__ == "__main__":
    start_tensorflow()
    logging.disable(logging.WARNING)
    runs = published_runs()
    table = json.loads(ARITHMETIC.read_bytes()) if sys.argv[1:] else {}
    for setting in sys.argv[1:] or runs:
        table[setting] = arithmetic(setting, runs[setting])
        print(setting, table[setting], flush=True)
        lines = (f"  {json.dumps(x)}: {json.dumps(table[x])}" for x in runs if x in table)
        ARITHMETIC.write_text("{\n" + ",\n".join(lines) + "\n}\n")

"""Runs the programs that export_stablehlo.py wrote, checks their values against TensorFlow's, and times them.

    python benchmarks/run_stablehlo.py DIR

This file needs only JAX, and can be copied by itself. It uses JAX's first device, which is a GPU if there is one.
"""

from __future__ import annotations

import argparse
import gzip
import json
import sys
import time
import zlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np

# The gradients would take as much room as the weights, so only some values of each are compared.
KEPT_VALUES = 256
TOLERANCE = 2e-3


def seeded_weight(name: str, shape: Sequence[int]) -> np.ndarray:
    """Weights that stand in for trained ones: activations keep their size through the papers' depths."""
    noise = np.random.RandomState(zlib.crc32(name.encode())).standard_normal(shape)
    if name.endswith("invconv/W"):
        value = np.linalg.qr(noise)[0]
    elif name.endswith("/g"):
        value = 0.3 + 0.05 * noise
    else:
        value = noise * (0.05 if name.endswith(("/V", "l_1/W", "l_2/W")) else 0.002)
    return value.astype(np.float32)


def compared(outputs: Sequence[np.ndarray], are_images: bool) -> np.ndarray:
    """The values to compare: a row for each image, or one row of evenly spaced values of every output."""
    if are_images:
        return np.reshape(outputs[0], [len(outputs[0]), -1])
    return np.concatenate([np.ravel(x)[:: x.size // KEPT_VALUES + 1] for x in outputs])[None]


def difference(found: np.ndarray, expected: np.ndarray) -> float:
    """The median over rows, since rounding can tip one choice of a component and so change an image's rest."""
    return float(np.median(np.linalg.norm(found - expected, axis=1) / np.linalg.norm(expected, axis=1)))


def run(program: Path, repeats: int) -> bool:
    import jax
    from jax.extend.backend import get_backend

    jax.config.update("jax_enable_x64", True)
    name, device = program.name.partition(".")[0], jax.devices()[0]
    about, stored = (
        json.loads((program.parent / f"{name}.json").read_text()),
        np.load(program.parent / f"{name}.npz"),
    )
    inputs = [stored[key] for key in about["inputs"]]
    arguments = jax.device_put(
        [*inputs, *(seeded_weight(*pair) for pair in about["weights"].items())], device
    )

    began = time.perf_counter()
    loaded = get_backend().compile_and_load(gzip.decompress(program.read_bytes()).decode(), [device])
    compiling, times = time.perf_counter() - began, []
    outputs = [np.asarray(x) for x in loaded.execute(arguments)]
    for _ in range(repeats):
        began = time.perf_counter()
        jax.block_until_ready(loaded.execute(arguments))
        times.append(time.perf_counter() - began)

    distance, seconds = (
        difference(compared(outputs, about["are_images"]), stored["expected"]),
        np.median(times),
    )
    print(
        f"{name}: {'ok' if distance <= TOLERANCE else 'FAILED'}, difference {distance:.0e}; batch {about['batch']} in "
        f"{seconds:.3g} s = {about['batch'] / seconds:.3g} images/s on {device.device_kind}; compiled in "
        f"{compiling:.0f} s; {loaded.get_compiled_memory_stats().temp_size_in_bytes / 1e9:.2g} GB of temporaries",
        flush=True,
    )
    return distance <= TOLERANCE


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--repeats", type=int, default=5, help="timed runs of each program")
    arguments = parser.parse_args()
    programs = sorted(arguments.folder.glob("*.mlir.gz"))
    if not programs or arguments.repeats < 1:
        parser.error("give a folder that export_stablehlo.py has written, and at least one repeat")
    agreed = [run(program, arguments.repeats) for program in programs]
    return 0 if all(agreed) else 1


if __name__ == "__main__":
    sys.exit(main())

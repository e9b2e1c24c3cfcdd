"""Drawing the hidden pixels of images in raster order, for every autoregressive family."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from tf_gen.compat import Tensor
from tf_gen.errors import DivergenceError
from tf_gen.inference.model import Arrays, Model
from tf_gen.nn.raster import pass_for_each_pixel
from tf_gen.settings.config import SamplingOptions

# Sampling holds rows or keeps no activations, so it takes this many times the batch of an evaluation.
SAMPLING_BATCHES = 4
# Beyond these a larger batch gains nothing, and the progress bar would stand still for minutes.
_LARGEST_ON_A_CPU, _LARGEST_ON_A_GPU = 256, 1024
_SHARE_OF_MEMORY = 1 / 3
Builder = Callable[..., Mapping[str, Tensor]]


def _bytes_per_image(model: Model[Any], width: int) -> int:
    """An upper estimate: for each layer, the old and the new row of its input and of its output."""
    return 2 * 4 * width * sum(sum(x.shape[-2:]) for x in model.arrays.values() if x.ndim > 1)


def plan(
    model: Model[Any], count: int, width: int, ranks: int = 1, method: str = "cached"
) -> tuple[int, int]:
    """Choose the batch size for `count` images. Also gives how many images one process draws at once."""
    workers = model.workers(pixel_by_pixel=method == "cached")
    if model.sampling_batch or method != "cached":
        size = model.sampling_batch or SAMPLING_BATCHES * model.batch_size
    else:
        fitting = int(_SHARE_OF_MEMORY * model.memory_per_worker() / _bytes_per_image(model, width))
        largest = _LARGEST_ON_A_GPU if model.has_gpus else _LARGEST_ON_A_CPU
        # A power of two, so that machines with about the same memory make the same batches.
        size = min(largest, 1 << max(fitting.bit_length() - 1, 0), -(-count // (workers * ranks)))
    return size, size * workers


def complete(
    model: Model[Any],
    known: np.ndarray,
    kept: np.ndarray,
    conditions: Callable[[np.ndarray], Mapping[str, np.ndarray | None]],
    builders: Mapping[str, Builder],
    method: str,
    name: str,
    parts: int = 1,
) -> Arrays:
    """Draw the pixels of `known` that are not `kept`. `conditions` gives the other inputs of some rows.

    Each builder takes `known`, `kept` and the conditions, and gives `images`. The `cached` one draws all
    pixels. The `naive` one is a whole pass, which is run once for each of every pixel's `parts`.
    """
    method = SamplingOptions.checked("method", method)
    batch_size, at_once = plan(model, len(known), known.shape[2], method=method)

    def work(rows: np.ndarray) -> Arrays:
        mask = kept[rows].astype(np.float32)
        start, inputs = known[rows].astype(np.float32), {"kept": mask, **conditions(rows)}

        def run(x: np.ndarray) -> Arrays:
            arrays, is_cached = {"known": x, **inputs}, method == "cached"
            return model.compute(f"{name} {method}", builders[method], arrays, batch_size, is_cached)

        if method == "cached":
            return run(start)
        return {"images": pass_for_each_pixel(lambda x: run(x)["images"], start, mask, parts)}

    found = model.in_chunks(np.arange(len(known)), work, "sampling", at_once)
    if not np.isfinite(found["images"]).all():
        raise DivergenceError("The model gives pixels that are not finite.")
    return found

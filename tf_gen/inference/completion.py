"""Drawing the hidden pixels of images in raster order, for every autoregressive family."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, Protocol

import numpy as np

from tf_gen.errors import DivergenceError
from tf_gen.inference.model import Model
from tf_gen.inference.runner import Arrays, TensorMethod
from tf_gen.nn.raster import pass_for_each_pixel
from tf_gen.settings.config import SamplingOptions

# Sampling holds rows or keeps no activations, so it takes this many times the batch of an evaluation.
SAMPLING_BATCHES = 4
# Beyond these a larger batch gains nothing, and the progress bar would stand still for minutes.
_LARGEST_ON_A_CPU, _LARGEST_ON_A_GPU = 256, 1024
# Each batch reads all the weights for every pixel, so cores are better spent within one batch than on smaller ones.
_SMALLEST_SHARE = 16
_SHARE_OF_MEMORY = 1 / 3


def _bytes_per_image(model: Model[Any], width: int) -> int:
    """An upper estimate of the sampler's memory: two rows of each layer's input and of its output."""
    return 2 * 4 * width * sum(sum(x.shape[-2:]) for x in model.arrays.values() if x.ndim > 1)


def plan(
    model: Model[Any], count: int, width: int, ranks: int = 1, method: str = "cached"
) -> tuple[int, int]:
    """Choose the batch size for `count` images. Also gives how many images one process draws at once."""
    workers = model.runner.workers(pixel_by_pixel=method == "cached")
    if model.sampling_batch or method != "cached":
        size = model.sampling_batch or SAMPLING_BATCHES * model.batch_size
    else:
        fitting = int(_SHARE_OF_MEMORY * model.runner.memory_per_worker() / _bytes_per_image(model, width))
        largest = _LARGEST_ON_A_GPU if model.runner.devices.gpus else _LARGEST_ON_A_CPU
        of_a_rank = -(-count // ranks)
        batches = min(workers, max(of_a_rank // _SMALLEST_SHARE, len(model.runner.devices.names)))
        # A power of two, so that machines with about the same memory make the same batches.
        size = min(largest, 1 << max(fitting.bit_length() - 1, 0), -(-of_a_rank // batches))
    return size, size * workers


class PixelSampler(Protocol):
    """The tensor methods of an autoregressive model. Both take `known` images and the conditions."""

    @property
    def draw_cached(self) -> TensorMethod:
        """Draws all the pixels that are not `kept`, as `images`."""

    @property
    def draw_at_once(self) -> TensorMethod:
        """One whole pass, whose `images` hold each pixel as drawn given the earlier pixels of `known`."""


def complete(
    model: Model[Any],
    sampler: PixelSampler,
    known: np.ndarray,
    kept: np.ndarray,
    conditions: Callable[[np.ndarray], Mapping[str, np.ndarray | None]],
    method: str,
    parameters: bool = False,
    parts: int = 1,
) -> Arrays:
    """Draw the pixels of `known` that are not `kept`. `conditions` gives the other inputs of some rows.

    The `cached` method can also give the `parameters` that it drew from. The `naive` one makes a whole pass
    for each of every pixel's `parts`.
    """
    method = SamplingOptions.checked("method", method)
    batch_size, at_once = plan(model, len(known), known.shape[2], method=method)

    def work(rows: np.ndarray) -> Arrays:
        mask = kept[rows].astype(np.float32)
        start, given = known[rows].astype(np.float32), conditions(rows)
        if method == "cached":
            arguments = {"known": start, "kept": mask, **given, "parameters": parameters}
            return model.runner.run(sampler.draw_cached, arguments, batch_size, pixel_by_pixel=True)

        def redraw(x: np.ndarray) -> np.ndarray:
            return model.runner.run(sampler.draw_at_once, {"known": x, **given}, batch_size)["images"]

        return {"images": pass_for_each_pixel(redraw, start, mask, parts)}

    found = model.in_chunks(np.arange(len(known)), work, "sampling", at_once)
    if not np.isfinite(found["images"]).all():
        raise DivergenceError("The model gives pixels that are not finite.")
    return found

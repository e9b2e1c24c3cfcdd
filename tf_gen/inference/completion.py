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

# The cached sampler holds rows, not whole feature maps, and gains from a larger batch.
SAMPLING_BATCHES = 4
Builder = Callable[..., Mapping[str, Tensor]]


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
    method, batch_size = SamplingOptions.checked("method", method), SAMPLING_BATCHES * model.batch_size

    def work(rows: np.ndarray) -> Arrays:
        mask = kept[rows].astype(np.float32)
        start, inputs = known[rows].astype(np.float32), {"kept": mask, **conditions(rows)}

        def run(x: np.ndarray) -> Arrays:
            arrays, is_cached = {"known": x, **inputs}, method == "cached"
            return model.compute(f"{name} {method}", builders[method], arrays, batch_size, is_cached)

        if method == "cached":
            return run(start)
        return {"images": pass_for_each_pixel(lambda x: run(x)["images"], start, mask, parts)}

    found = model.in_chunks(np.arange(len(known)), work, "sampling", batch_size)
    if not np.isfinite(found["images"]).all():
        raise DivergenceError("The model gives pixels that are not finite.")
    return found

"""MMD-GAN's image sheets, in which each image is stretched to its own range."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tf_gen.errors import DataError
from tf_gen.report.sheets import tile


def sprite(images: Any, mesh: Sequence[int] | None = None, invert: bool = False) -> np.ndarray:
    """uint8 RGB, from [N,H,W], [N,H,W,1] or [N,H,W,3] in any range. `mesh` is (rows, columns)."""
    values = np.asarray(images, np.float32)
    values = values[..., None] if values.ndim == 3 else values
    if values.ndim != 4 or values.shape[-1] not in (1, 3) or not values.size:
        raise DataError(f"A sprite needs images [N,H,W], [N,H,W,1] or [N,H,W,3], not {np.shape(images)}.")
    if mesh is not None and (len(mesh) != 2 or math.prod(mesh) != len(values)):
        raise DataError(f"A mesh of {tuple(mesh)} does not hold exactly {len(values)} images.")
    values = values - values.min(axis=(1, 2, 3), keepdims=True)
    peaks = values.max(axis=(1, 2, 3), keepdims=True)
    values = np.nan_to_num(values / np.where(peaks > 0, peaks, 1))
    rows, columns = (math.ceil(math.sqrt(len(values))),) * 2 if mesh is None else mesh
    cells = np.zeros((rows * columns, *values.shape[1:3], 3), np.uint8)
    cells[: len(values)] = 255 * (1 - values if invert else values)  # truncated, as in the original
    return tile(cells, columns)

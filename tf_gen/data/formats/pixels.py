"""An array as people hold it, as uint8 NHWC: any usual layout, type and range. Assumptions are noted."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from tf_gen.data.formats.common import check_pixel_count, from_planes
from tf_gen.data.image_set import ImageSet
from tf_gen.errors import DataError

Convert = Callable[[np.ndarray], np.ndarray]
# Resampling and rounding push floats slightly past their range.
_SLACK = 1e-3


def _layout(name: str, shape: tuple[int, ...], planes: bool, notes: list[str]) -> Convert:
    if len(shape) == 2:
        side = math.isqrt(shape[1] // 3 if planes else shape[1])
        if planes and 3 * side * side == shape[1]:
            return lambda rows: from_planes(rows, side)
        if math.isqrt(shape[1]) ** 2 == shape[1]:
            side = math.isqrt(shape[1])
            notes.append(f"{name}: rows of {shape[1]} values were taken as {side}x{side} grey images.")
            return lambda rows: rows.reshape(-1, side, side, 1)
    if len(shape) == 3:
        if shape[2] == 3:
            raise DataError(
                f"{name} has shape {shape}: one RGB image, or grey images 3 wide? Save it as [N,H,W,C]."
            )
        return lambda images: images[..., None]
    if len(shape) == 4:
        if shape[3] in (1, 3):
            if shape[1] in (1, 3):
                notes.append(f"{name}: shape {shape} was taken as NHWC.")
            return lambda images: images
        if shape[1] in (1, 3):
            notes.append(f"{name}: shape {shape} was taken as NCHW.")
            return lambda images: images.transpose(0, 2, 3, 1)
        if shape[3] == 4:
            notes.append(f"{name}: the fourth channel was taken as alpha, and dropped.")
            return lambda images: images[..., :3]
    raise DataError(f"{name} has shape {shape}, which is not NHWC, NCHW or NHW with 1 or 3 channels.")


def _chunks(array: Any) -> Iterable[np.ndarray]:
    rows = max(1, (1 << 22) // math.prod(array.shape[1:]))
    return (array[np.arange(start, min(start + rows, len(array)))] for start in range(0, len(array), rows))


def _range(name: str, arrays: Sequence[Any], notes: list[str]) -> Convert:
    """One scale for all the splits of a data set, so that a dark test set is read like the rest."""
    kinds = {array.dtype.kind for array in arrays}
    if not kinds <= set("biuf"):
        raise DataError(f"{name} holds {arrays[0].dtype} values, not numbers.")
    extremes = np.array([(chunk.min(), chunk.max()) for x in arrays for chunk in _chunks(x)], np.float64)
    low, high = extremes.min(), extremes.max()
    if not np.isfinite(extremes).all():
        raise DataError(f"{name} holds values that are not finite.")
    ranges = [(0, 1), (-1, 1), (0, 255)] if "f" in kinds else [(0, 1), (0, 255)]
    if all(array.dtype == np.uint16 for array in arrays):
        ranges.append((0, 65535))
    for bottom, top in ranges:
        slack = _SLACK * (top - bottom)
        if bottom - slack <= low and high <= top + slack:
            notes.append(f"{name}: {arrays[0].dtype} values were taken to run from {bottom} to {top}.")
            scale = 255 / (top - bottom)
            return lambda x: np.clip(np.rint((x.astype(np.float32) - bottom) * scale), 0, 255)
    raise DataError(f"{name} has values from {low:g} to {high:g}. Scale them to 0..1, -1..1 or 0..255.")


def image_sets(name: str, arrays: Sequence[Any], notes: list[str], planes: bool = False) -> list[ImageSet]:
    """`arrays` need only `shape`, `dtype` and indexing by rows. With `planes`, flat rows are as in CIFAR."""
    for array in arrays:
        if not math.prod(array.shape):
            raise DataError(f"{name} holds no images: its shape is {array.shape}.")
    layouts = [_layout(name, array.shape, planes, notes) for array in arrays]
    to_scale = [array for array in arrays if array.dtype != np.uint8]
    rescale = _range(name, to_scale, notes) if to_scale else None

    def image_set(array: Any, layout: Convert) -> ImageSet:
        def read(indices: np.ndarray) -> np.ndarray:
            rows = layout(array[indices])
            return np.ascontiguousarray(
                rescale(rows) if rescale and rows.dtype != np.uint8 else rows, np.uint8
            )

        shape = layout(np.empty((0, *array.shape[1:]), np.uint8)).shape[1:]
        check_pixel_count(name, shape)
        return ImageSet(read, len(array), shape)

    return [image_set(array, layout) for array, layout in zip(arrays, layouts)]

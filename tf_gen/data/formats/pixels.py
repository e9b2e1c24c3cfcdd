"""Arrays as people hold them, as uint8 NHWC images."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from tf_gen.data.formats.common import check_pixel_count
from tf_gen.data.image_set import ImageSet
from tf_gen.data.layout.account import Account
from tf_gen.data.layout.axes import Convert, find_axes
from tf_gen.data.layout.ranges import Scale, find_scale, without_alpha
from tf_gen.data.options import ReadOptions
from tf_gen.errors import DataError


def _chunks(array: Any) -> Iterator[np.ndarray]:
    """They start small, since the first few images mostly show that bytes are ordinary pixels."""
    most, start = max(1, (1 << 22) // math.prod(array.shape[1:])), 0
    while start < len(array):
        end = min(len(array), start + min(most, start + 1))
        yield array[np.arange(start, end)]
        start = end


def _image_set(where: str, array: Any, to_nhwc: Convert, scale: Scale, account: Account) -> ImageSet:
    height, width, channels = to_nhwc(np.empty((0, *array.shape[1:]), np.uint8)).shape[1:]
    check_pixel_count(where, (height, width))
    if channels == 4:
        account.understood.append("the fourth channel as alpha")

    def read(indices: np.ndarray) -> np.ndarray:
        images = scale(to_nhwc(array[indices]))
        if channels == 4:
            return np.array(list(map(without_alpha, images)), np.uint8).reshape(-1, height, width, 3)
        return np.ascontiguousarray(images)

    return ImageSet(read, len(array), (height, width, min(channels, 3)))


def image_sets(
    where: str, arrays: Sequence[Any], options: ReadOptions, account: Account, usual: str | None = None
) -> list[ImageSet]:
    """`arrays` need only `shape`, `dtype` and indexing by rows. `usual` is the format's own order of axes."""
    for array in arrays:
        if not math.prod(array.shape):
            raise DataError(f"{where} holds no images: its shape is {array.shape}.")
        if array.dtype.kind not in "biuf":
            raise DataError(f"{where} holds {array.dtype} values, not numbers.")
    laid_out = [find_axes(where, array, options.layout, account, usual) for array in arrays]
    scales = {}
    for is_bytes in {array.dtype == np.uint8 for array in arrays}:
        alike = [array for array, _ in laid_out if (array.dtype == np.uint8) == is_bytes]
        chunks = itertools.chain.from_iterable(map(_chunks, alike))
        kind = np.result_type(*(array.dtype for array in alike))
        scales[is_bytes] = find_scale(where, kind, chunks, options.pixel_range, account)
    return [_image_set(where, x, to_nhwc, scales[x.dtype == np.uint8], account) for x, to_nhwc in laid_out]

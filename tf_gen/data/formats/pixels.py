"""Converting arrays of any axes and range to uint8 NHWC images."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Iterator, Sequence

import numpy as np

from tf_gen.data.formats.common import check_pixel_count
from tf_gen.data.image_set import ImageSet
from tf_gen.data.layout.axes import Context, Convert, arranged, find_axes
from tf_gen.data.layout.keys import Array
from tf_gen.data.layout.names import base_name
from tf_gen.data.layout.ranges import Scale, find_scale, without_alpha
from tf_gen.data.layout.report import ReadReport
from tf_gen.data.options import Layout, ReadOptions
from tf_gen.errors import DataError

_NOTHING_KNOWN = Context()


def emnist_context(names: Sequence[str], layout: Layout) -> Context | None:
    """The axes of EMNIST, which stores its images column by column; None for other data."""
    is_emnist = all(re.search(r"(?i)(?<![a-z])emnist", base_name(name)) for name in names)
    return Context("NWH") if is_emnist and not layout.is_v1 else None


def _chunks(array: Array) -> Iterator[np.ndarray]:
    """An array in pieces. They start small, since the first few images mostly settle the range of bytes."""
    most, start = max(1, (1 << 22) // math.prod(array.shape[1:])), 0
    while start < len(array):
        end = min(len(array), start + min(most, start + 1))
        yield array[np.arange(start, end)]
        start = end


def _image_set(
    where: str, array: Array, to_nhwc: Convert, scale: Scale, layout: Layout, report: ReadReport
) -> ImageSet:
    height, width, channels = to_nhwc(np.empty((0, *array.shape[1:]), np.uint8)).shape[1:]
    check_pixel_count(where, (height, width))
    if channels == 4:
        report.understood.append("the fourth channel as alpha")

    def read(indices: np.ndarray) -> np.ndarray:
        images = scale(to_nhwc(array[indices]))
        if channels == 4:
            return np.array([without_alpha(x, layout) for x in images], np.uint8).reshape(
                -1, height, width, 3
            )
        return np.ascontiguousarray(images)

    return ImageSet(read, len(array), (height, width, min(channels, 3)))


def image_sets(
    where: str,
    arrays: Sequence[Array],
    options: ReadOptions,
    report: ReadReport,
    context: Context | None = None,
) -> list[ImageSet]:
    """The arrays of one data set, which share their order of axes and their range, converted as asked."""
    layout, shapes = options.layout, dict.fromkeys(array.shape for array in arrays)
    for array in arrays:
        if not math.prod(array.shape):
            raise DataError(f"{where} holds no images: its shape is {array.shape}.")
        if array.dtype.kind not in "biuf":
            raise DataError(f"{where} holds {array.dtype} values, not numbers.")
    axes = {shape: find_axes(where, shape, shapes, layout, context or _NOTHING_KNOWN) for shape in shapes}
    laid_out: list[tuple[Array, Convert]] = []
    for array in arrays:
        to_nhwc, phrase = arranged(where, array.shape, axes[array.shape], layout.size)
        report.understood.append(phrase)
        if axes[array.shape].startswith("N"):
            laid_out.append((array, to_nhwc))
        else:
            laid_out.append((to_nhwc(array[np.arange(len(array))]), np.asarray))
    scales = {}
    for is_bytes in {array.dtype == np.uint8 for array in arrays}:
        alike = [array for array, _ in laid_out if (array.dtype == np.uint8) == is_bytes]
        chunks = itertools.chain.from_iterable(map(_chunks, alike))
        kind = np.result_type(*{array.dtype for array in alike})
        scales[is_bytes] = find_scale(where, kind, chunks, options.pixel_range, report)
    sets = [_image_set(where, x, y, scales[x.dtype == np.uint8], layout, report) for x, y in laid_out]
    return [images.mapped(options.convert) for images in sets] if options.converts else sets

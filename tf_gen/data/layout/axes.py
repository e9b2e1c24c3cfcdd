"""Which axis of an array is which. Only shapes are looked at, never pixels."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass

import numpy as np

from tf_gen.data.layout.report import AmbiguousError, either
from tf_gen.data.options import Layout
from tf_gen.errors import DataError

Shape = tuple[int, ...]
Convert = Callable[[np.ndarray], np.ndarray]
# The fourth channel is alpha.
_CHANNELS = (1, 3, 4)
# Images smaller than this are no rival to another reading.
_SMALLEST_SIDE = 8
# The values of an MNIST image. Few flat images have fewer.
_USUAL_LENGTH = 28 * 28


@dataclass(frozen=True)
class Context:
    """What is known about an array besides its shape."""

    # The order of axes that the format itself states.
    stated: str | None = None
    # MATLAB's users store images in rows or in columns, and their pixels in either order.
    is_matlab: bool = False
    # One of several numbered files with one shape, so it may be a single image.
    is_one_of_many: bool = False
    # The lengths of the arrays of labels beside it.
    counts: Collection[int] = ()


def folded(length: int, size: tuple[int, int] | None = None) -> Shape | None:
    """The height, width and channels of a flat image, which is square unless `size` is given."""
    possible = _CHANNELS if size else (1, 3)
    for channels in possible:
        side = math.isqrt(length // channels)
        shape = (*(size or (side, side)), channels)
        if length and math.prod(shape) == length:
            return shape
    return None


def to_nhwc(array: np.ndarray, axes: str) -> np.ndarray:
    for letter in "NC":
        if letter not in axes:
            array, axes = array[..., None], axes + letter
    return array.transpose([axes.index(letter) for letter in "NHWC"])


def _orders(image: Shape | None, context: Context) -> list[str]:
    """The orders in which a flat image's values may lie."""
    if image is None:
        return []
    usual, by_column = (["HW"], "WH") if image[2] == 1 else (["HWC", "CHW"], "CWH")
    return [*usual, by_column] if context.is_matlab else usual


def _matrix_readings(shape: Shape, layout: Layout, context: Context) -> list[str]:
    column, row = (folded(length, layout.size) for length in shape)
    in_rows = [f"N{order}" for order in _orders(row, context)]
    in_columns = [f"{order}N" for order in _orders(column, context)]
    if layout.size:
        return in_rows + in_columns if context.is_matlab or not in_rows else in_rows
    # Both 784 x 10,000 and 4,096 x 400 more likely hold an image in each column.
    is_wide = _USUAL_LENGTH <= shape[0] < shape[1]
    is_tall = shape[1] < min(shape[0], _USUAL_LENGTH)
    is_in_doubt = context.is_matlab or (in_rows and (is_wide or is_tall))
    if not (column and column[0] >= _SMALLEST_SIDE and is_in_doubt):
        in_columns = []
    if context.is_one_of_many and max(shape) <= 4 * min(shape):
        return ["HW", *in_rows] if row and row[0] >= _SMALLEST_SIDE else ["HW"]
    if in_rows and shape[0] == shape[1]:
        return ["HW", *in_rows, *in_columns]
    return in_rows + in_columns


def _stack_readings(shape: Shape, layout: Layout, context: Context) -> list[str]:
    first, second, last = shape
    single = []
    if last in (1, 3) or last == 4 < min(first, second):
        single.append("HWC")
    if first == 3 and not layout.is_v1:
        single.append("CHW")
    if context.is_one_of_many and single:
        return single
    if context.is_one_of_many and first == 4 and not layout.is_v1:
        single.append("CHW")
    if (first == second or context.is_matlab) and second != last and last not in _CHANNELS:
        return ["NHW", *single, "HWN"]
    return ["NHW", *single]


def _batch_readings(shape: Shape, context: Context) -> list[str]:
    found = [axes for axes in ("NHWC", "NCHW") if shape[axes.index("C")] in _CHANNELS]
    if found[1:] and 4 in (shape[1], shape[3]):
        # Alpha is rarer than a side of four pixels.
        square = [axes for axes in found if shape[axes.index("H")] == shape[axes.index("W")]]
        opaque = [axes for axes in found if shape[axes.index("C")] != 4]
        return square if len(square) == 1 else opaque or found
    is_counted_last = shape[2] in (1, 3) and (shape[0] == shape[1] or min(shape[:2]) > _SMALLEST_SIDE)
    return [*found, "HWCN"] if is_counted_last and (found or context.is_matlab) else found


def readings(shape: Shape, layout: Layout, context: Context) -> list[str]:
    """The orders of axes that an array of this shape plausibly has."""
    if len(shape) == 2:
        found = _matrix_readings(shape, layout, context)
    elif len(shape) == 3:
        found = _stack_readings(shape, layout, context)
    else:
        found = _batch_readings(shape, context) if len(shape) == 4 else []
    counted = [x for x in found if "N" in x and shape[0 if x[0] == "N" else -1] in context.counts]
    return counted or found


def find_axes(where: str, shape: Shape, others: Collection[Shape], layout: Layout, context: Context) -> str:
    """The one order of axes of an array. `others` are the shapes of the data set's other arrays of images."""
    if layout.axes:
        lacks_channels = "N" in layout.axes and len(layout.axes) == len(shape) + 1 > 3
        return layout.axes.replace("C", "") if lacks_channels else layout.axes
    if context.stated and len(shape) in (2, len(context.stated)):
        return context.stated
    found = readings(shape, layout, context)
    for other in others:
        found = [axes for axes in found if axes in readings(other, layout, context)] or found
    if found[1:]:
        alone = ": one RGB image, or several grey ones?" if {"HWC", "CHW"} & set(found) else "."
        raise AmbiguousError(
            f"{where} has shape {shape}{alone} Name its axes with {either('--layout', found)}; "
            "`tf_gen inspect -o preview.png` shows the result."
        )
    if found:
        return found[0]
    if len(shape) == 2:
        return "NHW"  # `arranged` explains why its rows are no images.
    raise DataError(
        f"{where} has shape {shape}, which is not NHWC, NCHW or NHW with 1 or 3 channels. "
        "Name other axes as in --layout HWCN."
    )


def arranged(where: str, shape: Shape, axes: str, size: tuple[int, int] | None) -> tuple[Convert, str]:
    """The function that makes an array NHWC, and a phrase for it. If N comes first, it takes any of the rows."""
    if len(shape) != 2 or "N" not in axes:
        if len(axes) != len(shape) or ("C" in axes and shape[axes.index("C")] not in _CHANNELS):
            raise DataError(f"{where} has shape {shape}, which is not --layout {axes} with 1 or 3 channels.")
        return lambda array: to_nhwc(array, axes), axes
    in_rows, order = axes[0] == "N", axes.replace("N", "")
    lines, image = "rows" if in_rows else "columns", folded(shape[1] if in_rows else shape[0], size)
    if image is None:
        wanted = f"images of {size[0]}x{size[1]}" if size else "square images"
        raise DataError(
            f"{where} has shape {shape}, and its {lines} are not {wanted}. Give their size as in --layout 32x48, "
            "--layout HWN or --layout WHN if the images are its columns, or --layout HW if it is one image."
        )
    if image[2] > 1 and "C" not in order:
        raise DataError(f"{where}: its {lines} are in colour, and --layout {axes} has no C.")
    lengths = [image["HWC".index(letter)] for letter in order]

    def fold(array: np.ndarray) -> np.ndarray:
        rows = array if in_rows else array.T
        return to_nhwc(rows.reshape(len(rows), *lengths), f"N{order}")

    return fold, f"{lines} as {image[0]}x{image[1]} {'grey ' if image[2] == 1 else ''}{axes}"

"""Which axis of an array is which, and how flat rows fold into images."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tf_gen.data.layout.account import Account, AmbiguousError
from tf_gen.data.options import Layout
from tf_gen.errors import DataError

Convert = Callable[[np.ndarray], np.ndarray]
# The fourth channel is alpha.
_CHANNELS = (1, 3, 4)
_PROBED_ROWS = 64
# On CIFAR-10 the wrong order of flat rows makes neighbours differ about twice as much as the right one.
_CLEARLY_SMOOTHER = 0.75


def to_nhwc(array: np.ndarray, axes: str) -> np.ndarray:
    for letter in "NC":
        if letter not in axes:
            array, axes = array[..., None], axes + letter
    return array.transpose([axes.index(letter) for letter in "NHWC"])


def _folding(axes: str, size: tuple[int, int], channels: int) -> Convert:
    lengths = {"H": size[0], "W": size[1], "C": channels}
    inner = [letter for letter in axes if letter != "N"]
    shape = [lengths[letter] for letter in inner]
    return lambda rows: to_nhwc(rows.reshape(len(rows), *shape), "".join(["N", *inner]))


def _roughness(images: np.ndarray) -> float:
    return sum(float(np.abs(np.diff(images, axis=axis)).sum()) for axis in (1, 2))


def _order_of_colours(where: str, probe: np.ndarray, size: tuple[int, int]) -> str:
    """Neighbouring pixels of a real picture are alike, and those of a scrambled one much less so."""
    rough = {axes: _roughness(_folding(axes, size, 3)(probe)) for axes in ("NHWC", "NCHW")}
    if min(rough.values()) < _CLEARLY_SMOOTHER * max(rough.values()):
        return min(rough, key=rough.__getitem__)
    raise AmbiguousError(
        f"{where}: rows of {probe.shape[1]} values could hold whole RGB pixels or, as CIFAR's do, three planes. "
        "Say which with --layout NHWC or --layout NCHW."
    )


def _check_width(where: str, images: np.ndarray) -> None:
    """Flat rows resemble themselves one line of pixels later, so a wrong width shows."""
    count, _, side, channels = images.shape
    lines = images.transpose(0, 3, 1, 2).reshape(count * channels, -1)

    def unlike(lag: int) -> float:
        return float(np.abs(lines[:, lag:] - lines[:, :-lag]).mean())

    for width in range(max(8, side // 4), min(4 * side, side * side // 8) + 1):
        if side * side % width == 0 and width != side:
            others = min(unlike(lag) for lag in (side, width - width // 4, width + width // 4))
            if unlike(width) < _CLEARLY_SMOOTHER * others:
                raise AmbiguousError(
                    f"{where}: its rows could be square images, but seem to be {width} pixels wide. Give "
                    f"their size with --layout {side * side // width}x{width} or --layout {side}x{side}."
                )


def _fold_rows(where: str, rows: Any, layout: Layout, usual: str | None, account: Account) -> Convert:
    width = rows.shape[1]
    squares = [(side, side) for c in (1, 3) if c * (side := math.isqrt(width // c)) ** 2 == width]
    size = layout.size or next(iter(squares), None)
    if size is None:
        raise DataError(
            f"{where} has shape {rows.shape}, and its rows are not square images. Give their size as in "
            "--layout 32x48, or --layout HW if it is one image."
        )
    channels, rest = divmod(width, math.prod(size))
    if rest or channels not in _CHANNELS:
        raise DataError(f"{where}: rows of {width} values are not images of --layout {size[0]}x{size[1]}.")
    if len(rows) == width and not (layout.axes or layout.size or usual):
        raise AmbiguousError(
            f"{where} has shape {rows.shape}: one image, or an image in each row? "
            "Say which with --layout HW or --layout NHW."
        )
    probe = rows[np.arange(0, len(rows), -(-len(rows) // _PROBED_ROWS))].astype(np.float64)
    axes = layout.axes or ("NHW" if channels == 1 else usual or _order_of_colours(where, probe, size))
    if channels > 1 and "C" not in axes:
        raise DataError(f"{where}: rows of {width} values are in colour, and --layout {axes} has no C.")
    if not (layout.size or usual):
        _check_width(where, _folding(axes, size, channels)(probe))
    account.understood.append(f"rows as {size[0]}x{size[1]} {'grey' if channels == 1 else axes}")
    return _folding(axes, size, channels)


def _readings(shape: tuple[int, ...]) -> list[str]:
    """The axes that an array of this shape plausibly has."""
    if len(shape) == 3:
        return [
            "NHW",
            *["HWC"] * (shape[2] in (1, 3) or (shape[2] == 4 < min(shape[:2]))),
            *["HWN"] * (shape[0] == shape[1] != shape[2] and shape[2] not in _CHANNELS),
        ]
    last, first = ["NHWC"] * (shape[3] in _CHANNELS), ["NCHW"] * (shape[1] in _CHANNELS)
    if last and first and 4 in (shape[1], shape[3]):
        # Alpha is rarer than a side of four pixels.
        square = last * (shape[1] == shape[2]) + first * (shape[2] == shape[3])
        return (
            square if len(square) == 1 else last * (shape[3] != 4) + first * (shape[1] != 4) or last + first
        )
    # MATLAB and SVHN count the images last.
    counted_last = ["HWCN"] * (shape[2] in (1, 3) and (shape[0] == shape[1] or min(shape[:2]) > 8))
    return last + first + counted_last if last or first else []


def find_axes(
    where: str, array: Any, layout: Layout, account: Account, usual: str | None = None
) -> tuple[Any, Convert]:
    """The array with one image in each row, and what makes its rows NHWC. `usual` is the format's own order."""
    shape, axes = array.shape, layout.axes
    if len(shape) == 2 and (axes is None or "N" in axes):
        return array, _fold_rows(where, array, layout, usual, account)
    if axes and len(axes) == len(shape) + 1 and "N" in axes:
        axes = axes.replace("C", "")
    axes = axes or (usual if usual and len(usual) == len(shape) else None)
    if axes is None:
        readings = _readings(shape) if len(shape) in (3, 4) else []
        if len(readings) > 1:
            flags = " or ".join(f"--layout {x}" for x in readings)
            alone = ": one RGB image, or grey images 3 wide?" if "HWC" in readings and shape[2] == 3 else "."
            raise AmbiguousError(f"{where} has shape {shape}{alone} Name its axes with {flags}.")
        if not readings:
            raise DataError(
                f"{where} has shape {shape}, which is not NHWC, NCHW or NHW with 1 or 3 channels. "
                "Name other axes as in --layout HWCN."
            )
        (axes,) = readings
    if len(axes) != len(shape) or ("C" in axes and shape[axes.index("C")] not in _CHANNELS):
        raise DataError(f"{where} has shape {shape}, which is not --layout {axes} with 1 or 3 channels.")
    account.understood.append(axes)
    if axes[0] != "N":
        return to_nhwc(array[np.arange(len(array))], axes), lambda rows: rows
    order = axes
    return array, lambda rows: to_nhwc(rows, order)

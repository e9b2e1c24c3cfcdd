"""Which stored values are black and white, and what alpha means."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from tf_gen.data.layout.report import AmbiguousError, ReadReport
from tf_gen.data.options import Layout
from tf_gen.errors import DataError

Range = tuple[float, float]
BYTES, WORDS = (0, 255), (0, 65535)
# Resampling and rounding push floats slightly past their range.
_SLACK = 1e-3
# Values that stay below these could as well fill a smaller range: 0..1 with outliers, 5 bits, or 14 bits.
_DIMMEST = {BYTES: 32, WORDS: 1 << 14}
# A generator or a sharp filter overshoots 0..1 by less than this.
_OVERSHOOT = 0.25
# A picture with nothing darker than this would all but vanish on white.
_NEARLY_WHITE = 224


@dataclass(frozen=True)
class Scale:
    """The stored values of black and white. A call converts values to uint8."""

    range: Range
    # The user gave the range, so values outside it are meant to be clipped.
    is_given: bool = False

    def holds(self, low: float, high: float) -> bool:
        bottom, top = self.range
        slack = _SLACK * (top - bottom)
        return bottom - slack <= low and high <= top + slack

    def __call__(self, values: np.ndarray) -> np.ndarray:
        if values.dtype == np.uint8 and self.range == BYTES:
            return values
        bottom, top = self.range
        scaled = (values.astype(np.float32) - bottom) * (255 / (top - bottom))
        return np.clip(np.rint(scaled), 0, 255).astype(np.uint8)


def _usual_range(dtype: np.dtype, low: float, high: float) -> Range | None:
    """The one usual range that these extremes fit well."""
    if Scale((0, 1)).holds(low, high):
        return 0, 1
    if dtype.kind == "f" and Scale((-1, 1)).holds(low, high):
        overshoots = low > -_OVERSHOOT and high > -2 * low
        is_centred = Scale((-0.5, 0.5)).holds(low, high) and max(-low, high) > 0.498
        return None if overshoots or is_centred else (-1, 1)
    ranges = (BYTES, WORDS) if (dtype.kind, dtype.itemsize) == ("u", 2) else (BYTES,)
    for usual in ranges:
        if Scale(usual).holds(low, high):
            return usual if high >= _DIMMEST[usual] else None
    return None


def _suggested_range(low: float, high: float) -> str:
    """A value of --pixel_range that would fit these extremes."""
    if high <= 1.5 and low > -_OVERSHOOT:
        return "0,1"
    if high <= 1.5 and low >= -1.5:
        return "-0.5,0.5" if high < 0.51 else "-1,1"
    return f"0,{2 ** int(high).bit_length() - 1}" if low >= 0 and high > 255 else f"{min(low, 0):g},{high:g}"


def _scale_of_bytes(
    where: str, chunks: Iterable[np.ndarray], given: Range | None, report: ReadReport
) -> Scale:
    """The scale of uint8 values: 0 to 255, unless they are all 0 or 1, or fit a range that the user gave."""
    narrow = given if given and given[0] >= 0 and given[1] <= 255 else None
    high = 0
    for chunk in chunks:
        high = max(high, int(chunk.max()))
        if given == BYTES or high > (narrow[1] if narrow else _DIMMEST[BYTES] - 1):
            if given and given != BYTES:
                report.notes.append(f"{where} has 8-bit pixels, so --pixel_range was not applied to it.")
            return Scale(BYTES)
    if narrow or high == 1:
        scale = Scale(narrow or (0, 1), is_given=bool(narrow))
        report.understood.append(f"uint8 from {scale.range[0]:g} to {scale.range[1]:g}")
        return scale
    if high:
        raise AmbiguousError(
            f"{where} has no value above {high}, which as 8-bit pixels is all but black. Say what white is "
            f"with --pixel_range 0,{high} or --pixel_range 0,255."
        )
    return Scale(BYTES)


def find_scale(
    where: str, dtype: np.dtype, chunks: Iterable[np.ndarray], given: Range | None, report: ReadReport
) -> Scale:
    """Find black and white. `chunks` cover all the splits, so that a dark test set is read like the rest."""
    if dtype == np.uint8:
        return _scale_of_bytes(where, chunks, given, report)
    if dtype.kind not in "biuf":
        raise DataError(f"{where} holds {dtype} values, not numbers.")
    extremes = np.array([(chunk.min(), chunk.max()) for chunk in chunks], np.float64)
    if not np.isfinite(extremes).all():
        raise DataError(f"{where} holds values that are not finite.")
    low, high = float(extremes.min()), float(extremes.max())
    found = given or _usual_range(dtype, low, high)
    if found is None:
        raise AmbiguousError(
            f"{where} has values from {low:g} to {high:g}, which leaves black and white in doubt. "
            f"Give them as in --pixel_range={_suggested_range(low, high)}."
        )
    scale = Scale(found, is_given=bool(given))
    if not scale.holds(low, high):
        report.notes.append(
            f"{where} has values from {low:g} to {high:g}; they were clipped to --pixel_range."
        )
    report.understood.append(f"{dtype.name} from {found[0]:g} to {found[1]:g}")
    return scale


def _ground(colour: np.ndarray, alpha: np.ndarray, layout: Layout) -> int | None:
    """The grey level to lay a picture on, or None to ignore its alpha."""
    if layout.is_opaque or alpha.min() == 255:
        return None
    if not layout.is_v1:
        return 0 if alpha.any() and colour[alpha > 0].min() >= _NEARLY_WHITE else 255
    # Format 1 used alpha only where the picture was drawn in it.
    if alpha.min() == alpha.max():
        return None
    hidden = np.median(colour[alpha == alpha.min()], axis=0)
    if (colour[alpha > alpha.max() // 2] == hidden).all(axis=-1).mean() <= 0.5:
        return None
    return 255 if hidden.mean() < 128 else 0


def without_alpha(image: np.ndarray, layout: Layout) -> np.ndarray:
    """A uint8 HWC picture laid on white, or on black if all that shows of it is white."""
    if image.shape[-1] not in (2, 4):
        return image
    colour, ground = image[..., :-1], _ground(image[..., :-1], image[..., -1], layout)
    if ground is None:
        return colour
    alpha = image[..., -1:].astype(np.uint16)
    return ((colour * alpha + (ground * (255 - alpha) + 127)) // 255).astype(np.uint8)

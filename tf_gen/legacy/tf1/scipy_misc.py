"""The image functions of `scipy.misc`. They stretch any array that is not uint8 to the range 0..255.

What other parts of SciPy have lost is at the end.
"""

from __future__ import annotations

from numbers import Integral, Real
from types import ModuleType
from typing import IO, Any

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image, ImageFilter

__all__ = ["bytescale", "fromimage", "imfilter", "imread", "imresize", "imrotate", "imsave", "toimage"]

_INTERPOLATIONS = {
    **{name: Image.Resampling[name.upper()] for name in ("nearest", "lanczos", "bilinear", "bicubic")},
    "cubic": Image.Resampling.BICUBIC,
}
_COLOUR_MODES = {3: ("RGB", "YCbCr"), 4: ("RGBA", "CMYK")}


def bytescale(
    data: np.ndarray, cmin: Any = None, cmax: Any = None, high: int = 255, low: int = 0
) -> np.ndarray:
    if data.dtype == np.uint8:
        return data
    cmin, cmax = data.min() if cmin is None else cmin, data.max() if cmax is None else cmax
    if not 0 <= low <= high <= 255 or cmax < cmin:
        raise ValueError("Byte scaling needs 0 <= low <= high <= 255, and cmin <= cmax.")
    # NumPy 1 computed between scalars in double precision, and with an array in the array's precision.
    factor, offset = (high - low) / float(cmax - cmin or 1), np.asarray(cmin).item()
    return (np.clip((data - offset) * factor + low, low, high) + 0.5).astype(np.uint8)


def _from_bytes(mode: str, pixels: np.ndarray) -> Image.Image:
    return Image.frombytes(mode, (pixels.shape[1], pixels.shape[0]), pixels.tobytes())


def _one_channel(
    data: np.ndarray, mode: str | None, palette: ArrayLike | None, **scaling: Any
) -> Image.Image:
    if mode == "F":
        return _from_bytes(mode, data.astype(np.float32))
    if mode not in (None, "L", "P"):
        raise ValueError(f"An array of two axes is supplied in the modes L, P and F, not {mode}.")
    image = _from_bytes("L", bytescale(data, **scaling))
    if palette is not None or mode == "P":
        image.putpalette(
            np.asarray(np.arange(256).repeat(3) if palette is None else palette, np.uint8).tobytes()
        )
    return image


def toimage(
    arr: ArrayLike,
    high: int = 255,
    low: int = 0,
    cmin: Any = None,
    cmax: Any = None,
    pal: ArrayLike | None = None,
    mode: str | None = None,
    channel_axis: int | None = None,
) -> Image.Image:
    data, scaling = np.asarray(arr), {"cmin": cmin, "cmax": cmax, "high": high, "low": low}
    if np.iscomplexobj(data):
        raise ValueError("A complex array is no image.")
    if data.ndim == 2:
        return _one_channel(data, mode, pal, **scaling)
    if channel_axis is None:
        # The first axis that fits is taken, even the rows of an image that is three pixels high.
        channel_axis = next((data.shape.index(count) for count in _COLOUR_MODES if count in data.shape), -1)
    modes = _COLOUR_MODES.get(data.shape[channel_axis], ()) if data.ndim == 3 else ()
    if not modes or mode not in (None, *modes):
        raise ValueError(f"An array of shape {data.shape} is no image{f' of mode {mode}' if mode else ''}.")
    return _from_bytes(mode or modes[0], np.moveaxis(bytescale(data, **scaling), channel_axis, -1))


def fromimage(im: Image.Image, flatten: bool = False, mode: str | None = None) -> np.ndarray:
    if mode is None and im.mode == "P":
        mode = "RGBA" if "transparency" in im.info else "RGB"
    if mode not in (None, im.mode):
        im = im.convert(mode)
    if flatten:
        return np.array(im.convert("F"))
    return np.array(im.convert("L") if im.mode == "1" else im)


def imread(name: str | IO[bytes], flatten: bool = False, mode: str | None = None) -> np.ndarray:
    with Image.open(name) as image:
        return fromimage(image, flatten, mode)


def imsave(name: str | IO[bytes], arr: ArrayLike, format: str | None = None) -> None:
    toimage(arr, channel_axis=2).save(name, format)


def _resized(image: Image.Image, width: int, height: int, method: Image.Resampling) -> Image.Image:
    """Resize across and then down, as Pillow did. Today's Pillow chooses the order, which changes the rounding."""
    if image.mode == "RGBA" and method != Image.Resampling.NEAREST and image.size != (width, height):
        return _resized(image.convert("RGBa"), width, height, method).convert("RGBA")
    return image.resize((width, image.height), method).resize((width, height), method)


def imresize(arr: ArrayLike, size: Any, interp: str = "bilinear", mode: str | None = None) -> np.ndarray:
    """Resize an image. `size` is rows and columns, a whole percentage, or a fraction."""
    image = toimage(arr, mode=mode)
    if isinstance(size, Real):
        factor = float(size) / 100 if isinstance(size, Integral) else float(size)
        size = int(image.height * factor), int(image.width * factor)
    return fromimage(_resized(image, int(size[1]), int(size[0]), _INTERPOLATIONS[interp]))


def imrotate(arr: ArrayLike, angle: float, interp: str = "bilinear") -> np.ndarray:
    return fromimage(toimage(arr).rotate(angle, _INTERPOLATIONS[interp]))


def imfilter(arr: ArrayLike, ftype: str) -> np.ndarray:
    if not hasattr(ImageFilter, ftype.upper()):
        raise ValueError(f"There is no filter {ftype}.")
    return fromimage(toimage(arr).filter(getattr(ImageFilter, ftype.upper())))


def amend_ndimage(ndimage: Any) -> None:
    ndimage.imread = imread


def amend_linalg(linalg: ModuleType) -> None:
    """Restore the `disp` of `sqrtm`, with which the original FID code and its copies ask for a root and its error."""
    root_of = linalg.sqrtm

    def sqrtm(A: np.ndarray, disp: bool = True, blocksize: int = 64) -> np.ndarray | tuple[np.ndarray, float]:
        root = root_of(A)
        return root if disp else (root, float(np.linalg.norm(root @ root - A) ** 2 / np.linalg.norm(A)))

    vars(linalg)["sqrtm"] = sqrtm

"""Decoding one picture file, through Pillow."""

from __future__ import annotations

import io
import re
import sys
import warnings
from typing import Any

import numpy as np
from PIL import ExifTags, Image, ImageFile

from tf_gen.data.files import refuse_non_data
from tf_gen.data.formats.common import check_pixel_count
from tf_gen.data.layout.names import DECODERS
from tf_gen.data.layout.ranges import WORDS, find_scale, without_alpha
from tf_gen.data.layout.report import ReadReport
from tf_gen.data.options import Layout
from tf_gen.data.transforms import from_picture
from tf_gen.errors import DataError

# The first bytes of these formats cannot be mistaken for anything else.
_SIGNED = ("PNG", "JPEG", "TIFF", "WEBP", "GIF", "AVIF", "JPEG2000")
# Their further frames are previews, depth maps or layers of the one picture.
_ONE_PICTURE = ("MPO", "PSD")
# What makes a picture upright, by its EXIF orientation.
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def is_picture(head: bytes) -> bool:
    checks = (Image.OPEN[kind][1] for kind in _SIGNED if kind in Image.OPEN)
    return any(accepts and accepts(head) for accepts in checks)


def _open(data: bytes, page: int = 0) -> ImageFile.ImageFile:
    picture = Image.open(io.BytesIO(data), formats=DECODERS)
    if page:
        picture.seek(page)
    return picture


def _count_pages(picture: ImageFile.ImageFile) -> int:
    if picture.format in _ONE_PICTURE or not getattr(picture, "is_animated", False):
        return 1
    size = picture.size
    picture.seek(1)
    is_preview = picture.width < size[0] and picture.height < size[1]
    picture.seek(0)
    return 1 if is_preview else getattr(picture, "n_frames", 1)


def count_pages(data: bytes) -> int:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return _count_pages(_open(data))
    except Exception:  # decoding will name the fault
        return 1


def upright(picture: Image.Image) -> Image.Image:
    """Turn a picture by its orientation tag. `ImageOps.exif_transpose` would fail on any other mistyped tag."""
    picture.load()
    try:
        turn = _TURNS[picture.getexif()[ExifTags.Base.Orientation]]
    except Exception:  # The tag is absent or unreadable, which leaves the picture sound.
        return picture
    return picture.transpose(turn)


def _stored_mode(tile: tuple) -> str:
    return str(tile[3][0] if isinstance(tile[3], tuple) and tile[3] else tile[3])


def _low_bytes(picture: ImageFile.ImageFile) -> np.ndarray:
    """The low bytes of 16-bit colour. Pillow keeps only the high ones, unless the byte order is reversed."""

    def reversed_tile(tile: Any) -> Any:
        mode = _stored_mode(tile)
        is_big = mode[-1] == "B" or (mode[-1] == "N" and sys.byteorder == "big")
        other = mode[:-1] + ("L" if is_big else "B")
        arguments = (other, *tile[3][1:]) if isinstance(tile[3], tuple) else other
        return tile._replace(args=arguments) if hasattr(tile, "_replace") else (*tile[:3], arguments)

    picture.tile = list(map(reversed_tile, picture.tile))
    return from_picture(upright(picture))[..., :3]


def pixels_of(picture: Image.Image, layout: Layout) -> np.ndarray:
    """HWC with 1 or 3 channels, in the picture's own range."""
    if picture.mode.startswith("I"):
        values = from_picture(picture)
        if "transparency" in picture.info and not (layout.is_opaque or layout.is_v1):
            values = np.where(values == picture.info["transparency"], np.uint16(WORDS[1]), values)
        return values.astype(np.uint16) if values.min() >= 0 and values.max() < 1 << 16 else values
    if picture.mode == "F":
        return from_picture(picture)
    mode = "L" if picture.mode in ("1", "L", "LA") else "RGB"
    pixels = from_picture(picture.convert(f"{mode}A" if picture.has_transparency_data else mode))
    pixels = without_alpha(pixels, layout)
    is_grey_palette = picture.mode in ("P", "PA") and (pixels == pixels[..., :1]).all()
    return pixels[..., :1] if is_grey_palette else pixels


def stored_values(
    name: object, data: bytes, layout: Layout, page: int | None = None, every_bit: bool = False
) -> np.ndarray:
    """Decode to HWC with 1 or 3 channels, upright, in the file's own range. A file of several pages needs `page`."""
    refuse_non_data(name, data[:512])
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            picture = _open(data, page or 0)
            check_pixel_count(name, picture.size)
            if page is None and (pages := _count_pages(picture)) > 1:
                raise DataError(f"{name} has {pages} pages, which are read only if it is the one file given.")
            is_deep = any(re.fullmatch("RGB[AX]?;16[BLN]", _stored_mode(tile)) for tile in picture.tile or ())
            turned = upright(picture)
            values = low = pixels_of(turned, layout)
            if not is_deep:
                return values
            if every_bit:
                low = _low_bytes(_open(data, page or 0))
                if picture.mode == "RGBA" and not (layout.is_opaque or layout.is_v1):
                    low = np.where(from_picture(turned)[..., 3:] == 255, low, values)
            return values.astype(np.uint16) << 8 | low
    except (DataError, MemoryError):
        raise
    except Exception as error:  # Pillow raises many kinds on a damaged file
        reason = "no known picture format" if isinstance(error, Image.UnidentifiedImageError) else error
        raise DataError(f"{name} cannot be read as a picture ({reason}).") from error


def decode(name: object, data: bytes) -> np.ndarray:
    """Decode a picture of no data set to uint8 HWC."""
    values = stored_values(name, data, Layout())
    if values.dtype == np.uint8:
        return values
    return find_scale(str(name), values.dtype, [values], None, ReadReport())(values)

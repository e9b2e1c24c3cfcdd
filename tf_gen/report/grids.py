"""Many images as one picture: plain grids, captioned grids, and MMD-GAN's sprites."""

from __future__ import annotations

import io
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import imageio.v3 as imageio
import numpy as np
from numpy.typing import ArrayLike
from PIL import Image, ImageDraw, ImageFont

from tf_gen.errors import DataError, SettingError

_MOST_BYTES = 1 << 30


def tile(images: np.ndarray, columns: int | None = None, gap: int = 0, fill: float = 255) -> np.ndarray:
    """NHWC to HWC, row by row; by default about square. `fill` colours the gaps and the empty cells."""
    count, height, width, channels = images.shape
    columns = columns or math.ceil(math.sqrt(count))
    rows = -(-count // columns)
    cells = np.full((rows * columns, height + gap, width + gap, channels), fill, images.dtype)
    cells[:count, :height, :width] = images
    nested = cells.reshape(rows, columns, height + gap, width + gap, channels).swapaxes(1, 2)
    joined = nested.reshape(rows * (height + gap), columns * (width + gap), channels)
    return joined[: joined.shape[0] - gap, : joined.shape[1] - gap]


def enlarged(images: np.ndarray, scale: int) -> np.ndarray:
    """NHWC images enlarged by a whole factor, so that no pixel is blurred."""
    if scale > 1 and images.size * scale**2 > _MOST_BYTES:
        raise SettingError(
            f"At --scale {scale} these images would take over {_MOST_BYTES >> 30} GB. Lower it."
        )
    return images.repeat(scale, axis=1).repeat(scale, axis=2)


def grid(images: ArrayLike, scale: int = 1, columns: int | None = None) -> Image.Image:
    """Lay uint8 images, [N,H,W] or [N,H,W,C], out as one Pillow image, each enlarged `scale` times."""
    pixels = np.asarray(images)
    pixels = pixels[..., None] if pixels.ndim == 3 else pixels
    if pixels.dtype != np.uint8 or pixels.ndim != 4 or pixels.shape[3] not in (1, 3) or not pixels.size:
        raise DataError(
            f"A grid takes uint8 images, [N,H,W] or [N,H,W,C] with 1 or 3 channels, not {pixels.dtype} "
            f"{list(np.shape(images))}."
        )
    for name, value in (("scale", scale), ("columns", 1 if columns is None else columns)):
        if not isinstance(value, int | np.integer) or value < 1:
            raise SettingError(f"{name} must be a whole number of at least 1, not {value!r}.")
    joined = tile(enlarged(pixels, scale), columns, gap=1)
    return Image.fromarray(joined[..., 0] if joined.shape[2] == 1 else joined)


def captioned(groups: Mapping[str, tuple[np.ndarray, Sequence[str]]], columns: int = 8) -> np.ndarray:
    """An RGB grid for each titled group of uint8 NHWC images, with a caption below each image."""
    from matplotlib import font_manager

    # Small images are enlarged by a whole factor, so that no pixel is blurred.
    least, line, gap = 96, 18, 6
    font, blocks = ImageFont.truetype(font_manager.findfont("DejaVu Sans"), 12), []

    def text(words: str, width: int) -> np.ndarray:
        strip = Image.new("RGB", (width, line), "white")
        ImageDraw.Draw(strip).text((0, 1), words, "black", font)
        return np.asarray(strip)

    for title, (images, captions) in groups.items():
        factor = math.ceil(least / max(images.shape[1:3]))
        large = np.broadcast_to(images, (*images.shape[:3], 3)).repeat(factor, 1).repeat(factor, 2)
        cells = np.stack([np.vstack([x, text(words, x.shape[1])]) for x, words in zip(large, captions)])
        joined = tile(cells, columns, gap)
        blocks += [text(title, joined.shape[1]), joined]
    width = max(block.shape[1] for block in blocks)
    return np.vstack(
        [np.pad(x, [(0, 0), (0, width - x.shape[1]), (0, 0)], constant_values=255) for x in blocks]
    )


def write_picture(target: Path | io.BytesIO, image: np.ndarray, extension: str = ".png") -> None:
    """uint8 HWC."""
    pixels = image[..., 0] if image.shape[-1] == 1 else image
    imageio.imwrite(target, pixels, plugin="pillow", extension=extension)


def png_bytes(image: np.ndarray) -> bytes:
    stream = io.BytesIO()
    write_picture(stream, image)
    return stream.getvalue()


def write_titled(path: Path, image: np.ndarray, title: str) -> None:
    """Write floats in [0, 1] as a figure with a title and no axes."""
    from matplotlib.figure import Figure

    figure = Figure(layout="tight")
    axes = figure.subplots()
    axes.imshow(np.squeeze(image), cmap="gray", vmin=0, vmax=1, interpolation="nearest")
    axes.set_title(title)
    axes.axis("off")
    figure.savefig(path)


# A grid is enlarged to at least this width, and each image to at least the second.
_WIDTH, _CELL_WIDTH = 640, 64
_MOST_COLUMNS = 20
_GAP, _LINE, _FONT_SIZE = 3, 20, 13


def _font() -> ImageFont.FreeTypeFont:
    """Class names may be in any alphabet, and Pillow's own font has only the Latin one."""
    from matplotlib.font_manager import findfont

    return ImageFont.truetype(findfont("DejaVu Sans"), _FONT_SIZE)


@dataclass(frozen=True)
class Grid:
    # uint8 NHWC, row by row.
    images: np.ndarray
    caption: str
    # A title for each column. Without titles the grid is about square.
    titles: Sequence[str] = ()

    @classmethod
    def of_samples(cls, images: np.ndarray, classes: Sequence[str] = (), temperature: float = 1.0) -> Grid:
        """The samples must take the `classes` in turn, so that each column is of one class."""
        if len(classes) > _MOST_COLUMNS:
            images, classes = images[:_MOST_COLUMNS], classes[:_MOST_COLUMNS]
        turns = max(1, math.isqrt(len(images)) // len(classes)) if classes else 0
        titles = (list(classes) * turns)[: len(images)]
        return cls(images, f"samples at temperature {temperature:g}" + ", by class" * bool(classes), titles)

    def picture(self, subject: str) -> np.ndarray:
        """Draw it as uint8 RGB, with a caption that starts with `subject`."""
        columns, side = len(self.titles) or math.ceil(math.sqrt(len(self.images))), self.images.shape[2]
        zoom = math.ceil(max(_CELL_WIDTH, _WIDTH / columns) / side)
        joined = tile(enlarged(self.images, zoom), columns, _GAP, fill=160)
        top, cell, font = _LINE * (1 + bool(self.titles)), side * zoom + _GAP, _font()
        canvas = np.full((top + len(joined), joined.shape[1], 3), 255, np.uint8)
        canvas[top:] = joined
        picture = Image.fromarray(canvas)
        pen = ImageDraw.Draw(picture)
        pen.text((2, 2), f"{subject}: {self.caption}", "black", font)
        for column, title in enumerate(" ".join(title.split()) for title in self.titles):
            while pen.textlength(title, font) > cell:
                title = title[:-2] + "…"
            pen.text(((column + 0.5) * cell, _LINE + 2), title, "black", font, anchor="ma")
        return np.asarray(picture)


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

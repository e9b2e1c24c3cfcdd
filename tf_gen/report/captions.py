"""Sheets for people to look at: enlarged without smoothing, with a caption and titles for the columns."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from tf_gen.report.sheets import tile

# A sheet is enlarged to at least this width, and each image to at least the second.
_WIDTH, _CELL_WIDTH = 640, 64
_MOST_COLUMNS = 20
_GAP, _LINE, _FONT_SIZE = 3, 20, 13


def _font() -> ImageFont.FreeTypeFont:
    """Class names may be in any alphabet, and Pillow's own font has only the Latin one."""
    from matplotlib.font_manager import findfont

    return ImageFont.truetype(findfont("DejaVu Sans"), _FONT_SIZE)


@dataclass(frozen=True)
class Sheet:
    # uint8 NHWC, row by row.
    images: np.ndarray
    caption: str
    # A title for each column. Without titles the sheet is about square.
    titles: Sequence[str] = ()

    @classmethod
    def of_samples(cls, images: np.ndarray, classes: Sequence[str] = (), temperature: float = 1.0) -> Sheet:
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
        grid = tile(self.images.repeat(zoom, axis=1).repeat(zoom, axis=2), columns, _GAP, fill=160)
        top, cell, font = _LINE * (1 + bool(self.titles)), side * zoom + _GAP, _font()
        canvas = np.full((top + len(grid), grid.shape[1], 3), 255, np.uint8)
        canvas[top:] = grid
        picture = Image.fromarray(canvas)
        pen = ImageDraw.Draw(picture)
        pen.text((2, 2), f"{subject}: {self.caption}", "black", font)
        for column, title in enumerate(" ".join(title.split()) for title in self.titles):
            while pen.textlength(title, font) > cell:
                title = title[:-2] + "…"
            pen.text(((column + 0.5) * cell, _LINE + 2), title, "black", font, anchor="ma")
        return np.asarray(picture)

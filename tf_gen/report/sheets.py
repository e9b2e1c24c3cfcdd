"""Many images as one picture."""

from __future__ import annotations

import io
import math
from collections.abc import Mapping, Sequence
from pathlib import Path

import imageio.v3 as imageio
import numpy as np
from PIL import Image, ImageDraw, ImageFont


def tile(images: np.ndarray, columns: int | None = None, gap: int = 0, fill: float = 255) -> np.ndarray:
    """NHWC to HWC, row by row; by default about square. `fill` colours the gaps and the empty cells."""
    count, height, width, channels = images.shape
    columns = columns or math.ceil(math.sqrt(count))
    rows = -(-count // columns)
    cells = np.full((rows * columns, height + gap, width + gap, channels), fill, images.dtype)
    cells[:count, :height, :width] = images
    grid = cells.reshape(rows, columns, height + gap, width + gap, channels).swapaxes(1, 2)
    sheet = grid.reshape(rows * (height + gap), columns * (width + gap), channels)
    return sheet[: sheet.shape[0] - gap, : sheet.shape[1] - gap]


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
        grid = tile(cells, columns, gap)
        blocks += [text(title, grid.shape[1]), grid]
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

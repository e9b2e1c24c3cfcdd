"""Many images as one picture."""

from __future__ import annotations

import io
import math
from pathlib import Path

import imageio.v3 as imageio
import numpy as np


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

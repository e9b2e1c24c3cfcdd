"""An interpolation as a GIF that plays forwards and backwards."""

from __future__ import annotations

from pathlib import Path

import numpy as np
from PIL import Image

from tf_gen import outputs
from tf_gen.report.sheets import tile

_MILLISECONDS_A_FRAME = 120


def write_gif(path: Path, images: np.ndarray, frames: int) -> None:
    """The uint8 NHWC images are rows of `frames` steps. Each frame shows one step of all the rows."""
    steps = images.reshape(-1, frames, *images.shape[1:]).swapaxes(0, 1)
    sheets = (tile(step, gap=1) for step in (*steps, *steps[-2:0:-1]))
    first, *rest = (Image.fromarray(x[..., 0] if x.shape[-1] == 1 else x) for x in sheets)
    with outputs.writing(path) as partial:
        first.save(partial, "GIF", save_all=True, append_images=rest, duration=_MILLISECONDS_A_FRAME, loop=0)

"""The originals' way to draw an image, and the reference for the cached one."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np


def pass_for_each_pixel(
    redraw: Callable[[np.ndarray], np.ndarray], known: np.ndarray, observed: np.ndarray, parts: int = 1
) -> np.ndarray:
    """`redraw` is a whole pass that draws every pixel. It runs once for each part of each hidden position."""
    images = known * observed[..., None]
    for row, column in np.argwhere(~observed.all(axis=0)):
        hidden = observed[:, row, column] == 0
        for _ in range(parts):
            images[hidden, row, column] = redraw(images)[hidden, row, column]
    return images

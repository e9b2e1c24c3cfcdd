"""Which pixels lie under a window, as indices into a batch whose pixels are laid in one column."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np


def places(shape: Sequence[int]) -> np.ndarray:
    """[N,H,W]: the number of each pixel of a batch."""
    return np.arange(math.prod(shape[:3]), dtype=np.int32).reshape(shape[:3])


def windows(numbers: np.ndarray, size: Sequence[int], stride: int = 1) -> np.ndarray:
    """[N, rows, columns, taps]: the pixels under each position of a window."""
    views = np.lib.stride_tricks.sliding_window_view(numbers, tuple(size), axis=(1, 2))[:, ::stride, ::stride]
    return views.reshape(*views.shape[:3], -1)

"""A network's outputs on a fixed input. Stored beside the weights, they show whether its code has changed."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from tf_gen.compat import Tensor, tf
from tf_gen.data.order import generator

# The side of the probe's image, where a network takes any size.
SIDE = 16
_PROJECTIONS = 8
# Relative to an output's size. It is far above the rounding by which two processors differ.
_TOLERANCE = 2e-4
Digest = list[list[float]]


def pattern(shape: Sequence[int], low: float, high: float) -> Tensor:
    """A fixed input of any shape. Its values have no period, so any change of a receptive field shows."""
    golden_ratio = (1 + math.sqrt(5)) / 2
    fractions = (np.arange(math.prod(shape)) ** 2 * golden_ratio % 1).reshape(shape)
    return tf.constant(low + (high - low) * fractions, tf.float32)


def digest(arrays: Sequence[np.ndarray]) -> Digest:
    """A few fixed random projections of each output. Values that are not finite count as zero."""
    projections = []
    for array in arrays:
        values = np.nan_to_num(np.ravel(array).astype(np.float64), posinf=0, neginf=0)
        # The stream of a bit generator, unlike NumPy's distributions, is the same in every release.
        signs = generator(0, "probe").bit_generator.random_raw((_PROJECTIONS, len(values))) % 2 * 2.0 - 1
        projections.append((signs @ values).tolist())
    return projections


def _same(found: list[float], stored: list[float]) -> bool:
    return bool(np.linalg.norm(np.subtract(found, stored)) <= _TOLERANCE * np.linalg.norm(stored))


def repeatable_digest(outputs: Callable[[], Sequence[np.ndarray]]) -> Digest:
    """The digest to store. It is empty for an output with stateful noise, which no later call could repeat."""
    return [
        first if _same(second, first) else [] for first, second in zip(digest(outputs()), digest(outputs()))
    ]


def agree(found: Digest, stored: Digest) -> bool:
    return len(found) == len(stored) and all(_same(a, b) for a, b in zip(found, stored) if b)

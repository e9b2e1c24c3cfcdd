"""Convolution in Winograd's form, which trades multiplications for sums (Lavin and Gray 2016)."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tf_gen.compat import Tensor, tf
from tf_gen.nn.fast.windows import places, windows

# Below these, mapping the inputs and the kernel costs more than the products that it saves.
CHANNELS, _PIXELS = 128, 1024
# The first of these points are used, and infinity. Small ones round least.
_POINTS = (0.0, 1.0, -1.0, 2.0, -0.5)


class Form(NamedTuple):
    """Along one axis, outputs = of_products @ ((of_taps @ taps) * (of_inputs @ inputs))."""

    of_inputs: np.ndarray
    of_taps: np.ndarray
    of_products: np.ndarray


def form(outputs: int, taps: int) -> Form:
    """F(outputs, taps), which takes outputs + taps - 1 products.

    With 2 outputs, neither reads an input outside its own window, so a causal network stays exactly causal.
    """
    size = outputs + taps - 1

    def evaluation(count: int) -> np.ndarray:
        return np.vstack([np.vander(_POINTS[: size - 1], count, increasing=True), np.eye(count)[-1]])

    maps = np.linalg.inv(evaluation(size)).T.round(12), evaluation(taps), evaluation(outputs).T
    return Form(*(x.astype(np.float32) for x in maps))


def suits(shape: Sequence[int], kernel_shape: Sequence[int]) -> bool:
    """Whether `conv` can do a VALID convolution of these shapes, and gains by it."""
    size = [shape[axis + 1] - kernel_shape[axis] + 1 for axis in (0, 1)]
    return (
        all(taps in (2, 3) and side % 2 == 0 for taps, side in zip(kernel_shape, size))
        and min(kernel_shape[2:]) >= CHANNELS
        and shape[0] * math.prod(size) >= _PIXELS
    )


def mapped(matrix: np.ndarray, stacked: Tensor) -> Tensor:
    """Combine the pieces that lie along a tensor's leading axes. The result has one row for each combination."""
    return tf.matmul(matrix, tf.reshape(stacked, [matrix.shape[1], -1]))


def conv(x: Tensor, kernel: Tensor) -> Tensor:
    """A VALID convolution in tiles of 2x2 outputs: for a 2x3 kernel, half the multiplications."""
    (count, rows, columns, inputs), (down, across, _, outputs) = x.shape, kernel.shape
    of_inputs, of_taps, of_products = map(np.kron, form(2, down), form(2, across))
    height, width = rows - down + 1, columns - across + 1
    tiles = np.moveaxis(windows(places(x.shape), (down + 1, across + 1), stride=2), -1, 0)
    pixels = tf.gather(tf.reshape(x, [-1, inputs]), tiles)
    factors = (
        tf.reshape(mapped(of_inputs, pixels), [len(tiles), -1, inputs]),
        tf.reshape(mapped(of_taps, kernel), [len(tiles), inputs, outputs]),
    )
    # Separate products are faster than a batched one.
    products = tf.stack([tf.matmul(a, b) for a, b in zip(*map(tf.unstack, factors))])
    corners = tf.reshape(mapped(of_products, products), [2, 2, count * height // 2, width // 2, outputs])
    return tf.reshape(tf.transpose(corners, [2, 0, 3, 1, 4]), [count, height, width, outputs])

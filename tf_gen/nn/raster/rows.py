"""Convolution along one row [W,N,C], with one [in, out] matrix per tap."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tf_gen.compat import Tensor, tf
from tf_gen.nn.causal import Reach
from tf_gen.nn.fast import winograd
from tf_gen.nn.fast.products import project
from tf_gen.nn.style import current_style

_TILE = 4
# The maps are dense matrices, so their cost for each pixel grows with the width.
_WIDTHS = range(2 * _TILE, 64 + 1, _TILE)


def slide(row: Tensor, taps: Sequence[Tensor], bias: Tensor, reach: Reach, stride: int = 1) -> Tensor:
    width, _, channels = row.shape
    padded = tf.pad(row, [reach.padding(len(taps)), (0, 0), (0, 0)])
    windows = (
        tf.reshape(padded[start : start + width : stride], [-1, channels]) for start in range(len(taps))
    )
    total = functools.reduce(tf.add, map(project, windows, taps))
    return tf.reshape(tf.nn.bias_add(total, bias), [width // stride, -1, bias.shape[0]])


@dataclass(frozen=True)
class Tiled:
    """A convolution of whole rows in Winograd's form, four pixels from five or six products.

    Each row is mapped once, and then serves every row of the kernel in turn.
    """

    taps: int
    reach: Reach
    width: int

    @staticmethod
    def suits(kernel: Tensor, stride: int, width: int) -> bool:
        style, (_, taps, *channels) = current_style(), kernel.shape
        fits = taps in (2, 3) and stride == 1 and width in _WIDTHS
        return style.products and not style.bfloat16 and fits and min(channels) >= winograd.CHANNELS

    @property
    def _form(self) -> winograd.Form:
        return winograd.form(_TILE, self.taps)

    @property
    def mapped_width(self) -> int:
        return (_TILE + self.taps - 1) * self.width // _TILE

    def map_kernel(self, kernel: Tensor) -> Tensor:
        by_column = winograd.mapped(self._form.of_taps, tf.transpose(kernel, [1, 0, 2, 3]))
        return tf.reshape(by_column, [-1, kernel.shape[0] * kernel.shape[2], kernel.shape[3]])

    def map_row(self, row: Tensor) -> Tensor:
        """One product pads the row, cuts it into tiles and maps them. The tiles are the faster axis."""
        starts = np.arange(0, self.width, _TILE) - self.reach.padding(self.taps)[0]
        under = np.add.outer(np.arange(_TILE + self.taps - 1), starts)[..., None] == np.arange(self.width)
        matrix = np.tensordot(self._form.of_inputs, under, 1).reshape(-1, self.width)
        return tf.reshape(winograd.mapped(matrix, row), [self.mapped_width, -1, row.shape[-1]])

    def convolve(self, rows: Sequence[Tensor], kernel: Tensor, bias: Tensor) -> Tensor:
        """`rows` are those under the kernel, from the top. They and the kernel are mapped."""
        count, inputs, outputs = kernel.shape
        factors = tf.split(tf.reshape(tf.concat(rows, -1), [-1, inputs]), count)
        products = [tf.matmul(x, matrix) for x, matrix in zip(factors, tf.unstack(kernel))]
        products[1] = tf.nn.bias_add(products[1], bias)  # every output takes this one once
        tiles = np.eye(self.width // _TILE, dtype=np.float32)
        matrix = np.einsum("op,ab->aopb", self._form.of_products, tiles).reshape(self.width, -1)
        return tf.reshape(winograd.mapped(matrix, tf.concat(products, 0)), [self.width, -1, outputs])

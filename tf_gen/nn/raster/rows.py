"""Convolution along one row [W,N,C], with one [in, out] matrix per tap."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

from tf_gen.compat import Tensor, tf
from tf_gen.nn.causal import Reach
from tf_gen.nn.fast.products import WINOGRAD, WINOGRAD_CHANNELS, project
from tf_gen.nn.style import current_style

_WINOGRAD_WIDTH = 16


def slide(row: Tensor, taps: Sequence[Tensor], bias: Tensor, reach: Reach, stride: int = 1) -> Tensor:
    width, _, channels = row.shape
    padded = tf.pad(row, [reach.padding(len(taps)), (0, 0), (0, 0)])
    windows = (
        tf.reshape(padded[start : start + width : stride], [-1, channels]) for start in range(len(taps))
    )
    total = functools.reduce(tf.add, map(project, windows, taps))
    return tf.reshape(tf.nn.bias_add(total, bias), [width // stride, -1, bias.shape[0]])


def _combined(factors: Sequence[float], terms: Sequence[Tensor]) -> Tensor:
    """The factors are 0, or all of one size; at least one is positive."""
    total = functools.reduce(tf.add, (x for factor, x in zip(factors, terms) if factor > 0))
    total = functools.reduce(tf.subtract, (x for factor, x in zip(factors, terms) if factor < 0), total)
    return total if max(factors) == 1 else max(factors) * total


def correlation(
    taps: Sequence[Tensor], bias: Tensor, reach: Reach, stride: int, width: int
) -> Callable[[Tensor], Tensor]:
    """`slide`, for the rows of a loop. Where it pays, two pixels at a time in Winograd's form."""
    style, (inputs, outputs) = current_style(), taps[0].shape
    pays = min(inputs, outputs) >= WINOGRAD_CHANNELS and width >= _WINOGRAD_WIDTH
    if not (
        style.products
        and not style.bfloat16
        and pays
        and len(taps) in WINOGRAD
        and stride == 1
        and width % 2 == 0
    ):
        return lambda row: slide(row, taps, bias, reach, stride)
    of_inputs, of_taps, of_products = WINOGRAD[len(taps)]
    matrices = [_combined(factors, taps) for factors in of_taps]

    def correlate(row: Tensor) -> Tensor:
        left = reach.padding(len(taps))[0]
        pairs = tf.reshape(tf.pad(row, [(left, 2 - left), (0, 0), (0, 0)]), [width // 2 + 1, 2, -1, inputs])
        even, odd = tf.unstack(pairs, axis=1)
        pixels = [tf.reshape(x, [-1, inputs]) for x in (even[:-1], odd[:-1], even[1:], odd[1:])]
        products = [tf.matmul(_combined(factors, pixels), x) for factors, x in zip(of_inputs, matrices)]
        products[1] = tf.nn.bias_add(products[1], bias)  # both outputs take this one once
        halves = [
            tf.reshape(_combined(factors, products), [width // 2, -1, outputs]) for factors in of_products
        ]
        return tf.reshape(tf.stack(halves, axis=1), [width, -1, outputs])

    return correlate

"""Kernel statistics of score vectors."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from typing import NamedTuple

from tf_gen.compat import Tensor, tf
from tf_gen.nn.layers import diagonal

Kernel = Callable[[Tensor], Tensor]
SIGMAS = (1.0, 2**0.5, 2.0, 8**0.5, 4.0)
_EPSILON = 1e-10
_NEWTON_STEPS = 3


def squared_distances(a: Tensor, b: Tensor) -> Tensor:
    norms_a, norms_b = (tf.reduce_sum(tf.square(x), axis=1) for x in (a, b))
    return tf.maximum(norms_a[:, None] - 2 * tf.matmul(a, b, transpose_b=True) + norms_b[None], 0.0)


def pair_mean(values: Tensor) -> Tensor:
    """The mean off the diagonal. The original leaves the diagonal out of the cross term too."""
    count = tf.cast(tf.shape(values)[0], values.dtype)
    return (tf.reduce_sum(values) - tf.reduce_sum(diagonal(values))) / (count * (count - 1))


class Pairs(NamedTuple):
    """Something about the pairs within the generated scores, across the two sets, and within the real ones."""

    gg: Tensor
    gr: Tensor
    rr: Tensor

    @classmethod
    def distances(cls, g: Tensor, r: Tensor) -> Pairs:
        return cls(squared_distances(g, g), squared_distances(g, r), squared_distances(r, r))

    def means(self, kernel: Kernel) -> Pairs:
        return Pairs(*(pair_mean(kernel(distances)) for distances in self))

    def mmd(self, kernel: Kernel) -> Tensor:
        means = self.means(kernel)
        return means.gg + means.rr - 2 * means.gr


def exponential(bandwidth: Tensor | float) -> Kernel:
    return lambda distances: tf.exp(-bandwidth * distances)


GAUSSIAN = exponential(0.5)


def total(kernels: Iterable[Kernel]) -> Kernel:
    terms = list(kernels)
    return lambda distances: functools.reduce(tf.add, (kernel(distances) for kernel in terms))


def gaussians(sigmas: Iterable[float]) -> Kernel:
    return total(exponential(1 / (2 * sigma**2)) for sigma in sigmas)


def rational_quadratics(alphas: Iterable[float], beta: float) -> Kernel:
    def kernel(alpha: float) -> Kernel:
        return lambda distances: tf.exp(-alpha * tf.log1p(distances / (beta * alpha)))

    return total(map(kernel, alphas))


def _solve(mean_and_slope: Callable[[Tensor], tuple[Tensor, Tensor]], omega: Tensor, start: Tensor) -> Tensor:
    """The bandwidth at which the kernel's mean is omega. Gradients flow through Newton's steps."""
    bandwidth = start
    for _ in range(_NEWTON_STEPS):
        mean, slope = mean_and_slope(bandwidth)
        bandwidth -= (mean - omega) / (slope + _EPSILON)
    return bandwidth


def bandwidth_for(distances: Tensor, omega: Tensor) -> Tensor:
    def mean_and_slope(bandwidth: Tensor) -> tuple[Tensor, Tensor]:
        values = tf.exp(-bandwidth * distances)
        return tf.reduce_mean(values), -tf.reduce_mean(distances * values)

    return _solve(mean_and_slope, omega, -tf.log(omega) / tf.reduce_mean(distances + _EPSILON))


def mmd_to_normal(scores: Tensor, centre: float, spread: float, omega: Tensor) -> Tensor:
    """The MMD between the scores and a Gaussian about `centre`, in closed form."""
    d = float(scores.shape[-1])
    offsets = tf.reduce_sum(tf.square(scores - centre), axis=1)

    def mean_and_slope(bandwidth: Tensor) -> tuple[Tensor, Tensor]:
        c = d / (d + bandwidth * spread)
        values = tf.pow(c, d / 2) * tf.exp(-bandwidth * c * offsets)
        return tf.reduce_mean(values), -tf.reduce_mean(values * c * (spread / 2 + c * offsets))

    bandwidth = _solve(mean_and_slope, omega, -tf.log(omega) / (tf.reduce_mean(offsets) + spread / 2))
    within = pair_mean(tf.exp(-bandwidth * squared_distances(scores, scores)))
    return within + tf.pow(d / (d + 2 * bandwidth * spread), d / 2) - 2 * mean_and_slope(bandwidth)[0]

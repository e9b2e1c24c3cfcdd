"""Penalties on the discriminator's gradient. They work in either layout."""

from __future__ import annotations

import functools
from collections.abc import Callable

from tf_gen.compat import Tensor, tf
from tf_gen.models.mmd_gan import kernels
from tf_gen.models.mmd_gan.loss_types import UnknownLossError
from tf_gen.optim.gradients import plain_gradients

Scorer = Callable[[Tensor], Tensor]
_WITNESS_KERNELS = {
    "rep_gp": kernels.GAUSSIAN,
    "rmb_gp": kernels.GAUSSIAN,
    # The original divides by 2 sigma, not 2 sigma squared, and that defines the penalty.
    "fixed_g_gp": kernels.total(kernels.exponential(1 / (2 * sigma)) for sigma in kernels.SIGMAS),
    "fixed_t_gp": kernels.rational_quadratics((0.25, 0.5, 0.9, 2.0, 25.0), 2.0),
}
# A new discriminator's gradient can underflow to 0, where the root has no slope.
_TINY = 1e-20


def squared_gradient_norms(values: Tensor, x: Tensor) -> Tensor:
    """Give the squared norm of the gradient of the sum of `values`, for each example of x."""
    return tf.reduce_sum(tf.square(plain_gradients(values, [x])[0]), list(range(1, len(x.shape))))


def gradient_penalty(score: Scorer, x: Tensor, x_gen: Tensor, shares: Tensor) -> Tensor:
    """How far the gradient's norm is from 1, at points that take `shares` [N] from the real images."""
    shares = tf.reshape(shares, [-1] + [1] * (len(x.shape) - 1))
    between = shares * x + (1 - shares) * x_gen
    return tf.reduce_mean(tf.square(tf.sqrt(squared_gradient_norms(score(between), between) + _TINY) - 1))


def witness(score: Scorer, s_x: Tensor, s_gen: Tensor, mode: str) -> Scorer:
    """The MMD's witness function, whose `gradient_penalty` the kernel losses use."""
    if mode not in _WITNESS_KERNELS:
        raise UnknownLossError(
            f"The penalty's mode must be one of {', '.join(_WITNESS_KERNELS)}, not {mode!r}."
        )

    def at(images: Tensor) -> Tensor:
        scores, kernel = score(images), _WITNESS_KERNELS[mode]
        real, generated = (kernel(kernels.squared_distances(scores, s)) for s in (s_x, s_gen))
        return tf.reduce_mean(real, axis=1) - tf.reduce_mean(generated, axis=1)

    return at


def gradient_scale(x: Tensor, s_x: Tensor, weight: float) -> Tensor:
    rows = (squared_gradient_norms(score, x) for score in tf.unstack(s_x, axis=1))
    return 1 / (1 + weight * tf.reduce_mean(functools.reduce(tf.add, rows)))

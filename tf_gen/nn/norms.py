"""Batch normalisation over every axis but the last, with the numbers of TensorFlow 1's own layer."""

from __future__ import annotations

import functools
from collections.abc import Callable

from tf_gen.compat import Tensor, Variable, tf
from tf_gen.nn.moving import observe
from tf_gen.nn.weights import weight

MOMENTUM = 0.99


def _weights(name: str, channels: int, affine: bool = True) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    with tf.variable_scope(name):
        gamma = weight("gamma", [channels], 1.0) if affine else tf.ones([channels])
        beta = weight("beta", [channels], 0.0) if affine else tf.zeros([channels])
        moving_mean = weight("moving_mean", [channels], 0.0, trainable=False)
        moving_variance = weight("moving_variance", [channels], 1.0, trainable=False)
    return gamma, beta, moving_mean, moving_variance


def fold_batch_norm(
    kernel: Tensor, bias: Tensor, *, name: str, out_axis: int = -1, epsilon: float = 1e-3
) -> tuple[Tensor, Tensor]:
    """The kernel and bias that equal a linear layer and then `batch_norm(training=False)`, at no cost."""
    gamma, beta, moving_mean, moving_variance = _weights(name, bias.shape[0])
    scale = gamma * tf.rsqrt(moving_variance + epsilon)
    later_axes = len(kernel.shape[out_axis:]) - 1
    return kernel * tf.reshape(scale, [-1] + [1] * later_axes), (bias - moving_mean) * scale + beta


def batch_norm(
    x: Tensor,
    *,
    name: str,
    training: bool | Tensor,
    affine: bool = True,
    epsilon: float = 1e-3,
    track: Callable[[Variable, Tensor], None] | None = None,
) -> Tensor:
    """Create `gamma` and `beta` (if `affine`), `moving_mean` and `moving_variance` under `name`.

    `track` replaces the usual moving average. It gets each moving variable, and the batch's plain statistic.
    """
    gamma, beta, moving_mean, moving_variance = _weights(name, x.shape[-1], affine)

    def by_moving_statistics() -> Tensor:
        return tf.nn.batch_normalization(x, moving_mean, moving_variance, beta, gamma, epsilon)

    if not tf.is_tensor(training) and not training:
        return by_moving_statistics()
    images = x if len(x.shape) == 4 else tf.reshape(x, [-1, 1, 1, x.shape[-1]])
    y, mean, variance = tf.nn.fused_batch_norm(images, gamma, beta, epsilon=epsilon, is_training=True)
    if images is not x:
        y = tf.reshape(y, tf.shape(x))
    # The fused kernel reports the unbiased variance. TensorFlow 1's layer used it for images only.
    if track or images is not x:
        count = tf.cast(tf.size(x) // x.shape[-1], tf.float32)
        variance *= (count - 1) / count
    for variable, statistic in ((moving_mean, mean), (moving_variance, variance)):
        (track or functools.partial(observe, decay=MOMENTUM))(variable, statistic)
    return tf.where_v2(training, y, by_moving_statistics()) if tf.is_tensor(training) else y

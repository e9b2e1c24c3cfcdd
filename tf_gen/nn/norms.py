"""Batch normalisation over every axis but the last, with the numbers of TensorFlow 1's own layer."""

from __future__ import annotations

from tf_gen.compat import Tensor, tf
from tf_gen.nn.moving import observe
from tf_gen.nn.weights import weight


def normalise_by_batch(
    x: Tensor, gamma: Tensor, beta: Tensor, epsilon: float
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The normalised x, the batch's mean, its biased variance and its unbiased variance."""
    images = x if len(x.shape) == 4 else tf.reshape(x, [-1, 1, 1, x.shape[-1]])
    y, mean, unbiased = tf.nn.fused_batch_norm(images, gamma, beta, epsilon=epsilon, is_training=True)
    count = tf.cast(tf.size(x) // x.shape[-1], tf.float32)
    if images is not x:
        y = tf.reshape(y, tf.shape(x))
    return y, mean, unbiased * ((count - 1) / count), unbiased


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
    training: bool,
    affine: bool = True,
    epsilon: float = 1e-3,
    momentum: float = 0.99,
) -> Tensor:
    """Creates `gamma` and `beta` (if `affine`), `moving_mean` and `moving_variance` under `name`."""
    gamma, beta, moving_mean, moving_variance = _weights(name, x.shape[-1], affine)
    if not training:
        return tf.nn.batch_normalization(x, moving_mean, moving_variance, beta, gamma, epsilon)
    y, mean, biased, unbiased = normalise_by_batch(x, gamma, beta, epsilon)
    observe(moving_mean, mean, momentum)
    # TensorFlow 1 used its fused kernel, which reports the unbiased variance, for images only.
    observe(moving_variance, unbiased if len(x.shape) == 4 else biased, momentum)
    return y

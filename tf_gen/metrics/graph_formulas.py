"""The Inception score and FID as tensors, with the arithmetic of `tf.contrib.gan`."""

from __future__ import annotations

from numpy.typing import ArrayLike

from tf_gen.compat import Tensor, tf

# The matrix square root leaves smaller singular values as they are.
TINY = 1e-10


def _in_float64(x: Tensor | ArrayLike) -> Tensor:
    return tf.cast(tf.convert_to_tensor(x), tf.float64)


def _in_type_of(x: Tensor | ArrayLike, result: Tensor) -> Tensor:
    return tf.cast(result, getattr(x, "dtype", tf.float32))


def _moments(rows: Tensor) -> tuple[Tensor, Tensor]:
    mean, count = tf.reduce_mean(rows, axis=0), tf.cast(tf.shape(rows)[0], rows.dtype)
    return mean, tf.matmul(rows - mean, rows - mean, transpose_a=True) / (count - 1)


def _square_root(symmetric: Tensor) -> Tensor:
    values, left, right = tf.linalg.svd(symmetric)
    return tf.matmul(left * tf.where_v2(values < TINY, values, tf.sqrt(values)), right, transpose_b=True)


def classifier_score_from_logits(logits: Tensor) -> Tensor:
    """The Inception score over all rows at once, computed in float64."""
    log_p = tf.nn.log_softmax(_in_float64(logits))
    p = tf.exp(log_p)
    divergences = tf.reduce_sum(p * log_p - tf.math.xlogy(p, tf.reduce_mean(p, axis=0)), axis=1)
    return _in_type_of(logits, tf.exp(tf.reduce_mean(divergences)))


def frechet_classifier_distance_from_activations(
    real_activations: Tensor, generated_activations: Tensor
) -> Tensor:
    """The Fréchet distance between Gaussians fitted to two sets of rows, computed in float64."""
    mean, covariance = _moments(_in_float64(real_activations))
    other_mean, other_covariance = _moments(_in_float64(generated_activations))
    root = _square_root(covariance)
    spread = tf.linalg.trace(covariance + other_covariance - 2 * _square_root(root @ other_covariance @ root))
    return _in_type_of(real_activations, spread + tf.reduce_sum(tf.square(mean - other_mean)))

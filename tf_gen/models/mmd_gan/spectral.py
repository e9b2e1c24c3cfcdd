"""Spectral norms by power iteration: one iteration a step, from a stored vector."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from tf_gen.compat import Tensor, tf

EPSILON = 1e-10
LinearMap = Callable[[Tensor], Tensor]


def _norm(x: Tensor, axes: Sequence[int] | None) -> Tensor:
    return tf.sqrt(tf.reduce_sum(tf.square(x), axes, keepdims=axes is not None))


def iterate(
    vector: Tensor, forward: LinearMap, adjoint: LinearMap, axes: Sequence[int] | None = None
) -> tuple[Tensor, Tensor]:
    """The estimate of the norm, and the next vector.

    The estimate takes the vector as it is. That starts unnormalised, as in the original, so the first
    estimate is far too large.
    """
    image = forward(vector)
    sigma = _norm(image, axes)
    back = adjoint(image / (sigma + EPSILON))
    return sigma, back / (_norm(back, axes) + EPSILON)


def of_matrices(matrices: Tensor, vector: Tensor | None) -> tuple[Tensor, Tensor | None]:
    """`iterate` for a matrix or a stack of them. A single row or column needs no vector."""
    if vector is None:
        return _norm(matrices, (-2, -1)), None
    tall = matrices.shape[-2] > matrices.shape[-1]
    sigma, following = iterate(
        tf.reshape(vector, [*matrices.shape[:-2], 1, vector.shape[-1]]),
        lambda x: tf.matmul(x, matrices, transpose_b=tall),
        lambda x: tf.matmul(x, matrices, transpose_b=not tall),
        (-2, -1),
    )
    return sigma, tf.reshape(following, vector.shape)

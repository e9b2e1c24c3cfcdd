"""Gradients that come out the same, bit for bit, in every run."""

from __future__ import annotations

from collections.abc import Sequence

from tf_gen.compat import IN_PAIRS, Tensor, tf


def plain_gradients(
    ys: Tensor | Sequence[Tensor], xs: Sequence[Tensor], grad_ys: Tensor | Sequence[Tensor] | None = None
) -> list[Tensor]:
    """`tf.gradients`, with dense results, and zeros for what the ys do not depend on."""
    return densified(xs, tf.gradients(ys, list(xs), grad_ys, aggregation_method=IN_PAIRS))


def densified(xs: Sequence[Tensor], gradients: Sequence[Tensor | None]) -> list[Tensor]:
    return [tf.zeros_like(x) if g is None else tf.convert_to_tensor(g) for x, g in zip(xs, gradients)]

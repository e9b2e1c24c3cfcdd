"""Gradients that come out the same, bit for bit, in every run."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

from tf_gen.compat import IN_PAIRS, Tensor, tf

_recorded: ContextVar[dict[str, Tensor | None] | None] = ContextVar("gradients", default=None)


@contextmanager
def recording_gradients() -> Iterator[dict[str, Tensor | None]]:
    """Collect each variable's gradient, by its name, as it is built. It is None where there is none."""
    found: dict[str, Tensor | None] = {}
    token = _recorded.set(found)
    try:
        yield found
    finally:
        _recorded.reset(token)


def plain_gradients(
    ys: Tensor | Sequence[Tensor], xs: Sequence[Tensor], grad_ys: Tensor | Sequence[Tensor] | None = None
) -> list[Tensor]:
    """`tf.gradients`, with dense results, and zeros for what the ys do not depend on."""
    return densified(xs, tf.gradients(ys, list(xs), grad_ys, aggregation_method=IN_PAIRS))


def densified(xs: Sequence[Tensor], gradients: Sequence[Tensor | None]) -> list[Tensor]:
    dense = [None if g is None else tf.convert_to_tensor(g) for g in gradients]
    if (recorded := _recorded.get()) is not None:
        recorded.update({x.op.name: g for x, g in zip(xs, dense) if not isinstance(x, tf.Tensor)})
    return [tf.zeros_like(x) if g is None else g for x, g in zip(xs, dense)]

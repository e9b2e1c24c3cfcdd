"""Lets an optimiser tell whoever builds a step its rate and the norm of its gradient."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

from tf_gen.compat import Tensor, tf

_watched: ContextVar[dict[str, Tensor] | None] = ContextVar("watched", default=None)


@contextmanager
def watching() -> Iterator[dict[str, Tensor]]:
    """Collect `learning_rate/<network>` and `gradient_norm/<network>` of each update built in the block."""
    watched: dict[str, Tensor] = {}
    token = _watched.set(watched)
    try:
        yield watched
    finally:
        _watched.reset(token)


def show(network: str, gradients: Sequence[Tensor], rate: Tensor) -> None:
    """The gradients come packed in a few buckets, so their norm costs a few operations."""
    if (watched := _watched.get()) is not None:
        watched[f"learning_rate/{network}"] = rate
        watched[f"gradient_norm/{network}"] = tf.linalg.global_norm(gradients)

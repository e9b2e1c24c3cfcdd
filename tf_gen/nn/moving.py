"""Updates to non-trainable state, such as batch-norm statistics.

A layer only reports what it saw. In a tower the report is recorded, and the update applies those of all
towers afterwards, in global tower order. On any other graph it becomes an op in UPDATE_OPS.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

import numpy as np

from tf_gen.compat import Operation, Tensor, Variable, tf


@dataclass(frozen=True, eq=False)
class Observation:
    """Asks for variable <- decay * variable + (1 - decay) * value. A decay of 0 overwrites."""

    variable: Variable
    value: Tensor
    decay: float


_recorded: ContextVar[list[Observation] | None] = ContextVar("recorded", default=None)


@contextmanager
def recording() -> Iterator[list[Observation]]:
    """Collect the observations made inside the block. Dropping the list drops the updates."""
    observations: list[Observation] = []
    token = _recorded.set(observations)
    try:
        yield observations
    finally:
        _recorded.reset(token)


def observe(variable: Variable, value: Tensor, decay: float) -> None:
    value = tf.stop_gradient(value)
    observations = _recorded.get()
    if observations is None:
        tf.add_to_collection(tf.GraphKeys.UPDATE_OPS, _move_in_order(variable, [value[None]], decay))
    else:
        observations.append(Observation(variable, value, decay))


def apply_observations(
    observations: Sequence[Observation], gathered: Sequence[Tensor] | None = None
) -> Operation:
    """Move each variable by its observations, in order. `gathered` has each one's values as [towers, ...]."""
    by_variable: dict[object, tuple[Observation, list[Tensor]]] = {}
    for observation, values in zip(observations, gathered or [x.value[None] for x in observations]):
        by_variable.setdefault(observation.variable.ref(), (observation, []))[1].append(values)
    return tf.group(*(_move_in_order(x.variable, values, x.decay) for x, values in by_variable.values()))


def _move_in_order(variable: Variable, values: Sequence[Tensor], decay: float) -> Operation:
    """Apply every observation of one variable. Each of `values` is [towers, ...], one per application."""
    ordered = tf.reshape(tf.stack(values, axis=1), [-1, *variable.shape])
    count = ordered.shape[0]
    shares = (1 - decay) * decay ** np.arange(count - 1, -1, -1)
    seen = tf.reduce_sum(ordered * shares.reshape([-1] + [1] * len(variable.shape)), axis=0)
    return tf.group(variable.assign(decay**count * variable + seen))

"""Weights that are numbered in the order of their creation, also inside a traced block.

A traced block runs its code once, and is then called with other weights each time. So a layer never creates a
variable itself. It asks `NumberedWeights`, which inside a trace only notes the request.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from tf_gen.compat import Operation, Tensor, Variable, tf
from tf_gen.nn.fast.blocks import block
from tf_gen.nn.layers import Numbering
from tf_gen.nn.randomness import Randomness
from tf_gen.nn.weights import Initial, weight


class _Request(NamedTuple):
    """A request for a weight or, if it has no initial value, for a random seed."""

    name: str
    shape: tuple[int, ...]
    initial: float | Initial | None
    dtype: Any = tf.float32


class NumberedWeights:
    """The source of the weights and the seeds of one pass through a network."""

    def __init__(self, supply: Callable[[_Request], Tensor]) -> None:
        self._supply = supply
        # For each weight so far, the value that a data-dependent init gives it, or None.
        self.initial_values: list[Tensor | None] = []

    def get(self, name: str, shape: Sequence[int], initial: float | Initial) -> Tensor:
        """The next weight of this name: `scale_0`, `scale_1`, or `dense_0/V`, `dense_1/V`."""
        self.initial_values.append(None)
        return self._supply(_Request(name, tuple(shape), initial))

    def seed(self, name: str) -> Tensor:
        """The seed of the next random draw of this name."""
        return self._supply(_Request(name, (2,), None, tf.int64))

    def initialise_latest(self, *values: Tensor) -> None:
        """Have the data-dependent init give these values to the weights that were created last."""
        self.initial_values[-len(values) :] = values

    def call(self, function: Callable[..., Any], *arguments: Any, differentiable: bool) -> Any:
        """`function(weights, *arguments)`, as a block that is traced once for each shape."""
        result, initial_values = block(
            _with_weights, function, arguments, supply=self._supply, differentiable=differentiable
        )
        self.initial_values += initial_values
        return result


def _with_weights(
    supply: Callable[[_Request], Tensor], function: Callable[..., Any], arguments: Sequence[Any]
) -> tuple[Any, list[Tensor | None]]:
    weights = NumberedWeights(supply)
    return function(weights, *arguments), weights.initial_values


@contextmanager
def numbered_weights(
    read: Callable[[Variable], Tensor], random: Randomness | None, assignments: list[Operation] | None
) -> Iterator[NumberedWeights]:
    """Weights that are variables of the current scope. A data-dependent init adds to `assignments`."""
    numbered, variables = Numbering(), []

    def supply(request: _Request) -> Tensor:
        if request.initial is None:
            assert random is not None
            return random.seed(numbered(request.name))
        variables.append(weight(numbered(request.name), request.shape, request.initial))
        return read(variables[-1])

    weights = NumberedWeights(supply)
    yield weights
    if assignments is not None:
        pairs = zip(variables, weights.initial_values)
        assignments += [x.assign(value, read_value=False) for x, value in pairs if value is not None]

"""A variant's own optimizer, which takes the place of every update rule of its family."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Generic, TypeVar

from tf_gen.compat import Operation, Tensor, Variable, tf
from tf_gen.optim.packing import VariableSlice, state_variable

KEY_PREFIX = "optimizer/"
ConfigT = TypeVar("ConfigT")


class CustomOptimizer(Generic[ConfigT]):
    """The base of an optimizer of your own. One is made for each network that a family trains.

    Every variable that it creates is saved with the run, so a resume is exact.
    """

    def __init__(self, parameters: Sequence[Variable], config: ConfigT) -> None:
        self.parameters, self.config = list(parameters), config
        self._slots: dict[str, Variable] = {}

    def slot(self, name: str, parameter: Variable | None = None, initial: float = 0.0) -> Variable:
        """A float32 variable of the optimizer: a scalar, or one like `parameter`. The first call creates it."""
        key = name if parameter is None else f"{parameter.op.name}/{name}"
        if key not in self._slots:
            with tf.name_scope(""):
                self._slots[key] = state_variable([] if parameter is None else parameter.shape, key, initial)
        return self._slots[key]

    def apply(self, gradients: list[Tensor], rate: Tensor) -> Operation:
        """Build the op that updates `self.parameters` once. `gradients` are in their order, over all towers."""
        raise NotImplementedError


_factory: ContextVar[Callable[[Sequence[Variable]], CustomOptimizer] | None] = ContextVar(
    "factory", default=None
)


def custom_optimizer(parameters: Sequence[Variable]) -> CustomOptimizer | None:
    """The variant's optimizer for these parameters, if the training that is being built has one."""
    factory = _factory.get()
    return factory(parameters) if factory else None


@contextmanager
def replacing_optimizers(
    kind: type[CustomOptimizer[ConfigT]] | None, config: ConfigT
) -> Iterator[dict[str, VariableSlice]]:
    """Build a training with `kind` in place of its optimizers. Gives their variables by checkpoint key."""
    state: dict[str, VariableSlice] = {}
    if kind is None:
        yield state
        return

    @contextmanager
    def saving_new_variables() -> Iterator[None]:
        earlier = len(tf.global_variables())
        yield
        state.update(
            {KEY_PREFIX + x.op.name: VariableSlice.whole(x) for x in tf.global_variables()[earlier:]}
        )

    def factory(parameters: Sequence[Variable]) -> CustomOptimizer:
        optimizer = saving_new_variables()(kind)(parameters, config)
        optimizer.apply = saving_new_variables()(optimizer.apply)  # type: ignore[method-assign]
        return optimizer

    token = _factory.set(factory)
    try:
        yield state
    finally:
        _factory.reset(token)

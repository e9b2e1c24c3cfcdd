"""What the optimizers share: slots in buckets, and the order of reads and writes in an update."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

from tf_gen.compat import Operation, Tensor, Variable, tf
from tf_gen.optim.custom import custom_optimizer
from tf_gen.optim.packing import BUCKET_SIZE, Packing, VariableSlice, state_variable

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


class Optimizer(ABC):
    """An elementwise rule over `parameters`. A family maps `slot(name)` to its original's keys."""

    # Each update first multiplies the parameters by this.
    weight_decay = 1.0

    def __init__(
        self, parameters: Sequence[Variable], slots: dict[str, float], bucket_size: int = BUCKET_SIZE
    ) -> None:
        """`slots` holds each slot's initial value."""
        self.parameters = list(parameters)
        self.packing = Packing(self.parameters, bucket_size)
        # A variant's own optimizer takes the place of the rule, and keeps its own slots.
        self._custom = custom_optimizer(self.parameters)
        slots = {} if self._custom else slots
        # Unnamed and in this order, so that a user's own Saver writes the originals' keys.
        self._slots = [
            {name: self.packing.variable(bucket, None, fill) for name, fill in slots.items()}
            for bucket in range(len(self.packing))
        ]
        self.slot_names = list(slots)

    def slot(self, name: str) -> list[VariableSlice]:
        """One part per parameter."""
        return self.packing.parts([slots[name] for slots in self._slots])

    def slot_keys(self, **suffixes: str) -> dict[str, VariableSlice]:
        """The slots under `<parameter>/<suffix>`, as TensorFlow's own optimizers name them."""
        return {
            f"{parameter.op.name}/{suffix}": part
            for name, suffix in suffixes.items()
            if name in self.slot_names
            for parameter, part in zip(self.parameters, self.slot(name))
        }

    @abstractmethod
    def rule(self, gradient: Tensor, slots: dict[str, Tensor], rate: Tensor) -> Tensor:
        """What to subtract from one bucket of parameters. Puts the new values into `slots`."""

    def apply(self, gradients: Sequence[Tensor], rate: Tensor | float) -> Operation:
        return self.apply_packed(self.packing.pack(gradients), rate)

    def apply_packed(self, buckets: Sequence[Tensor], rate: Tensor | float) -> Operation:
        # No weight may change while the backward pass can still read it.
        with tf.control_dependencies([tf.group(*buckets)]):
            rate = tf.identity(tf.cast(rate, tf.float32))
            # A rule may take further terms after each bucket's gradient.
            gradients = [tf.nest.flatten(bucket)[0] for bucket in buckets]
            show(self.parameters[0].op.name.partition("/")[0], gradients, rate)
            if self._custom:
                return tf.group(self._custom.apply(self.packing.unpack(gradients), rate))
            steps, writes = list[Tensor](), list[Operation]()
            for gradient, variables in zip(buckets, self._slots):
                # One bucket at a time: all at once, the temporaries are several times the size of the model.
                with tf.control_dependencies(steps[-1:] + writes[-len(variables) :]):
                    slots = {name: variable.read_value() for name, variable in variables.items()}
                    steps.append(self.rule(gradient, slots, rate))
                    writes += [assign(variable, slots[name]) for name, variable in variables.items()]
            if self.weight_decay != 1:
                weights = self.packing.pack([parameter.read_value() for parameter in self.parameters])
                steps = [step + (1 - self.weight_decay) * bucket for step, bucket in zip(steps, weights)]
        pairs = zip(self.parameters, self.packing.unpack(steps))
        return tf.group(*writes, *(_subtract(parameter, step) for parameter, step in pairs))


class CountingOptimizer(Optimizer):
    """A rule that also reads `t`, a float that starts at 1 and counts the updates."""

    def __init__(
        self, parameters: Sequence[Variable], slots: dict[str, float], bucket_size: int = BUCKET_SIZE
    ) -> None:
        self.t = state_variable([], None, 1.0)
        super().__init__(parameters, slots, bucket_size)

    def apply_packed(self, buckets: Sequence[Tensor], rate: Tensor | float) -> Operation:
        with tf.control_dependencies([super().apply_packed(buckets, rate)]):
            return tf.group(self.t.assign_add(1.0))

    def unnamed_keys(self, first: int = 0, scope: str = "") -> dict[str, VariableSlice]:
        """The keys that the originals got by not naming their variables: t, then each parameter's slots.

        `first` is the number of other unnamed variables that the original made before these.
        """
        per_parameter = zip(*(self.slot(name) for name in self.slot_names))
        parts = [VariableSlice.whole(self.t), *(part for slots in per_parameter for part in slots)]
        return {scope + unnamed_key(first + index): part for index, part in enumerate(parts)}


def unnamed_key(index: int) -> str:
    return f"Variable_{index}" if index else "Variable"


def unnamed_index(key: str) -> int | None:
    found = re.fullmatch(r"Variable(?:_(\d+))?", key)
    return int(found[1] or 0) if found else None


def assign(variable: Variable, value: Tensor) -> Operation:
    return variable.assign(value, read_value=False)


def _subtract(variable: Variable, step: Tensor) -> Operation:
    return variable.assign_sub(step, read_value=False)

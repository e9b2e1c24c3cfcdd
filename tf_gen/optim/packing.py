"""Many parameters as a few flat buckets, so that an update is a few large operations.

Optimizer state lives in one variable per bucket. `VariableSlice` says where a checkpoint key's values lie in it.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from tf_gen.compat import Tensor, Variable, tf

# Temporaries of this many floats stay in the CPU's cache, and in the allocator's reused memory.
BUCKET_SIZE = 1 << 20


@dataclass(frozen=True, eq=False)
class VariableSlice:
    """A run of a variable's flattened values, and the shape that it has in a checkpoint."""

    variable: Variable
    shape: tuple[int, ...]
    start: int = 0

    @classmethod
    def whole(cls, variable: Variable) -> VariableSlice:
        return cls(variable, tuple(variable.shape))

    @property
    def span(self) -> slice:
        return slice(self.start, self.start + math.prod(self.shape))


def by_name(variables: Iterable[Variable]) -> dict[str, VariableSlice]:
    """Make the state of variables whose checkpoint key is their own name."""
    return {variable.op.name: VariableSlice.whole(variable) for variable in variables}


class Packing:
    """Groups consecutive tensors into buckets. A tensor alone in its bucket keeps its shape."""

    def __init__(self, like: Sequence[Tensor], bucket_size: int = BUCKET_SIZE) -> None:
        self._buckets: list[list[tuple[int, ...]]] = []
        room = -1
        for shape in (tuple(tensor.shape) for tensor in like):
            if math.prod(shape) > room:
                self._buckets.append([])
                room = bucket_size
            self._buckets[-1].append(shape)
            room -= max(math.prod(shape), 1)

    def pack(self, tensors: Sequence[Tensor]) -> list[Tensor]:
        remaining, flat = iter(tensors), tf.constant([-1])
        groups = [[tf.convert_to_tensor(next(remaining)) for _ in shapes] for shapes in self._buckets]
        return [
            tf.concat([_reshaped(x, flat, len(x.shape) == 1) for x in group], 0) if group[1:] else group[0]
            for group in groups
        ]

    def unpack(self, buckets: Sequence[Tensor]) -> list[Tensor]:
        tensors = []
        for bucket, shapes in zip(buckets, self._buckets):
            if len(shapes) == 1:
                tensors.append(bucket)
            else:
                pieces = tf.split(bucket, [math.prod(shape) for shape in shapes])
                tensors += [_reshaped(x, shape, len(shape) == 1) for x, shape in zip(pieces, shapes)]
        return tensors

    def variable(self, bucket: int, name: str | None, fill: float = 0.0, local: bool = False) -> Variable:
        shapes = self._buckets[bucket]
        shape = [sum(math.prod(shape) for shape in shapes)] if shapes[1:] else list(shapes[0])
        return state_variable(shape, name, fill, local)

    def variables(self, name: str | None, fill: float = 0.0, local: bool = False) -> list[Variable]:
        return [self.variable(bucket, name, fill, local) for bucket in range(len(self))]

    def parts(self, variables: Sequence[Variable]) -> list[VariableSlice]:
        """Where each of the original tensors lies in `variables`, which has one per bucket."""
        parts = []
        for variable, shapes in zip(variables, self._buckets):
            start = 0
            for shape in shapes:
                parts.append(VariableSlice(variable, shape, start))
                start += math.prod(shape)
        return parts

    def __len__(self) -> int:
        return len(self._buckets)


def _reshaped(x: Tensor, shape: Tensor, already: bool) -> Tensor:
    return x if already else tf.raw_ops.Reshape(tensor=x, shape=shape)


def state_variable(shape: Sequence[int], name: str | None, fill: float, local: bool = False) -> Variable:
    """A float32 variable that no optimizer trains. A `local` one is scratch space, and never saved."""
    collection = tf.GraphKeys.LOCAL_VARIABLES if local else tf.GraphKeys.GLOBAL_VARIABLES
    return tf.Variable(
        lambda: tf.fill(list(shape), fill),
        trainable=False,
        collections=[collection],
        name=name,
        use_resource=True,
    )

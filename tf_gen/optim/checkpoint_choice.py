"""Which tensors of a forward pass the memory-saving gradients keep."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from tf_gen.compat import Operation, Tensor, tf
from tf_gen.errors import SettingError
from tf_gen.nn.graphs import ancestors, reachable

CHECKPOINTS = "checkpoints"
_SMALL, _UNKNOWN_DIMENSION = 1024, 64
_COSTLY_NAMES = ("conv2d", "Conv", "MatMul")
_UNSUITABLE_NAMES = ("L2Loss", "entropy", "FusedBatchNorm", "Switch", "dropout", "Cast")


def is_large(tensor: Tensor) -> bool:
    if tensor.shape.rank is None:
        return tensor.dtype.is_floating
    return math.prod(_UNKNOWN_DIMENSION if size is None else size for size in tensor.shape) > _SMALL


def _forward_operations(ys: Sequence[Tensor], xs: Sequence[Tensor]) -> list[Operation]:
    """The operations between the xs and the ys, in the order of creation, without the variables and their reads."""
    before = ancestors(ys)
    sources = {x.op for x in xs}
    between = reachable(sources, lambda op: (c for out in op.outputs for c in out.consumers() if c in before))
    reads = {op for op in between if op.type in ("ReadVariableOp", "Identity") and op.inputs[0].op in sources}
    chosen = set(between) - sources - reads
    return [operation for operation in ys[0].graph.get_operations() if operation in chosen]


def _articulation_points(forward: Sequence[Operation]) -> list[Tensor]:
    """The tensors on the longest chain of operations that no other path goes round."""
    depth: dict[Operation, int] = {}
    parents: dict[Operation, list[Operation]] = {}
    for operation in forward:
        parents[operation] = [x.op for x in operation.inputs if x.op in depth and x.dtype.is_floating]
        depth[operation] = 1 + max((depth[parent] for parent in parents[operation]), default=0)
    path = [max(forward, key=depth.__getitem__)] if forward else []
    while path and parents[path[-1]]:
        path.append(max(parents[path[-1]], key=depth.__getitem__))
    place = {operation: index for index, operation in enumerate(reversed(path))}
    bypassed, left_at = np.zeros(len(path), bool), dict[Operation, int]()
    for operation in forward:
        earliest = min((left_at[x] for x in parents[operation] if x in left_at), default=None)
        if operation in place:
            bypassed[(place[operation] if earliest is None else earliest + 1) : place[operation]] = True
            left_at[operation] = place[operation]
        elif earliest is not None:
            left_at[operation] = earliest
    return [op.outputs[0] for op in reversed(path) if not bypassed[place[op]] and len(op.outputs) == 1]


def _for_least_memory(forward: Sequence[Operation], backward: Sequence[Operation]) -> list[Tensor]:
    def suitable(tensor: Tensor) -> bool:
        return is_large(tensor) and not any(word in tensor.name for word in _UNSUITABLE_NAMES)

    inside = set(forward)
    read = {x.ref() for operation in backward for x in operation.inputs if x.op in inside and suitable(x)}
    points = [tensor for tensor in _articulation_points(forward) if suitable(tensor)]
    if not points:
        raise SettingError(
            "checkpoints='memory' found no articulation point: no large tensor that the whole computation "
            "passes through. Use 'speed', or name the tensors to keep."
        )
    count = min(len(points), max(1, math.ceil(math.sqrt(len(read)))))
    return [points[len(points) * (index + 1) // (count + 1)] for index in range(count)]


def choose_checkpoints(
    choice: str | Sequence[Tensor], ys: Sequence[Tensor], xs: Sequence[Tensor], backward: Sequence[Operation]
) -> list[Tensor]:
    """The tensors to keep, the xs among them."""
    forward = _forward_operations(ys, xs)
    chosen: list[Tensor]
    if not isinstance(choice, str):
        chosen = list(choice)
    elif choice == "collection":
        chosen = ys[0].graph.get_collection(CHECKPOINTS)
    elif choice == "speed":
        chosen = [x for op in forward for x in op.outputs if any(word in x.name for word in _COSTLY_NAMES)]
    elif choice == "memory":
        chosen = _for_least_memory(forward, backward)
    else:
        raise SettingError(
            f"checkpoints must be a list of tensors, collection, speed or memory, not {choice!r}."
        )
    if not {tensor.op for tensor in chosen} & set(forward):
        what = f"checkpoints={choice!r}" if isinstance(choice, str) else "The list of checkpoints"
        raise SettingError(f"{what} selects no tensor between the xs and the ys.")
    return [*chosen, *(x for x in xs if not isinstance(x, tf.Variable))]


def last_layers(y: Tensor, xs: Sequence[Tensor]) -> list[Tensor]:
    """Every tensor of the last sixteenth of the collection's stretches, which the backward pass frees first."""
    forward, marked = _forward_operations([y], xs), {x.op for x in y.graph.get_collection(CHECKPOINTS)}
    ends = [index for index, operation in enumerate(forward) if operation in marked]
    count = len(ends) // 16
    return [x for operation in forward[ends[-1 - count] :] for x in operation.outputs] if count else []


def keep(*tensors: object) -> None:
    """Add tensors to the collection. A cached sampler's nodes, which have no gradient, are passed over."""
    for tensor in tensors:
        if tf.is_tensor(tensor):
            tf.add_to_collection(CHECKPOINTS, tensor)

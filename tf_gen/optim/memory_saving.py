"""Gradients that keep only chosen tensors of the forward pass, and recompute the rest when they need it.

The ordinary backward graph is built first. Each forward tensor that it reads is then replaced by a copy,
which waits until the gradient has come that far. So the arithmetic is the same, and an operation with state,
such as a dropout mask's random draw, is never run twice.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias

from tf_gen.compat import IN_PAIRS, Operation, Tensor, tf
from tf_gen.nn.fast.blocks import is_block
from tf_gen.nn.fast.xla import afresh
from tf_gen.nn.graphs import ancestors, in_dependency_order
from tf_gen.optim.checkpoint_choice import CHECKPOINTS, choose_checkpoints, is_large, last_layers
from tf_gen.optim.gradients import densified, plain_gradients

__all__ = ["CHECKPOINTS", "gradients", "gradients_collection", "gradients_memory", "gradients_speed"]

Tensors: TypeAlias = Tensor | Sequence[Tensor]
_NEVER_COPIED = {"Const", "PlaceholderWithDefault", "Switch", "Merge", "Enter", "Exit", "NextIteration"}
# A recomputation may start while this many operations of the backward pass are unfinished: about a layer's.
_OVERLAP = 32


def _can_copy(operation: Operation) -> bool:
    return (
        bool(operation.inputs)
        and operation.type not in _NEVER_COPIED
        and not operation.op_def.is_stateful
        and operation._control_flow_context is None
        and (is_block(operation) or not any(attribute.type == "func" for attribute in operation.op_def.attr))
        and not any(x.dtype._is_ref_dtype for x in operation.inputs)
    )


def _plain_sum(convolved: Tensor, bias: Tensor, channels_first: bool) -> Operation:
    """Replace BiasAdd, since oneDNN merges that with its convolution, and aborts the process if either waits."""
    return tf.add(convolved, bias[:, None, None] if channels_first else bias, name="recomputed").op


class _Copies:
    def __init__(self, kept: set[Tensor]) -> None:
        self._kept = kept
        self._of: dict[Operation, Operation] = {}

    def __len__(self) -> int:
        return len(self._of)

    def _is_recomputed(self, tensor: Tensor) -> bool:
        return tensor.ref() not in self._kept and is_large(tensor) and _can_copy(tensor.op)

    def _current(self, tensor: Tensor) -> Tensor:
        return self._of[tensor.op].outputs[tensor.value_index] if self._is_recomputed(tensor) else tensor

    def _uncopied(self, tensors: Sequence[Tensor]) -> list[Operation]:
        return [x.op for x in tensors if self._is_recomputed(x) and x.op not in self._of]

    def get(self, tensor: Tensor, after: Sequence[Operation]) -> Tensor:
        """The tensor if it is kept; otherwise its copy, which is made if need be and then waits for `after`."""
        for operation in in_dependency_order(self._uncopied([tensor]), lambda x: self._uncopied(x.inputs)):
            self._of[operation] = self._copy(operation, after)
        return self._current(tensor)

    def _copy(self, operation: Operation, after: Sequence[Operation]) -> Operation:
        inputs = [self._current(x) for x in operation.inputs]
        if not any(self._is_recomputed(x) for x in operation.inputs):
            inputs = afresh(inputs)
        # The wait also keeps the graph optimizer from merging the copy with its original.
        with tf.device(operation.device), tf.control_dependencies([*after, *operation.control_inputs]):
            if operation.type == "BiasAdd" and inputs[0].op.type == "Conv2D":
                return _plain_sum(inputs[0], inputs[1], operation.get_attr("data_format") == b"NCHW")
            copy = operation.graph.create_op(
                operation.type,
                inputs,
                [output.dtype for output in operation.outputs],
                name="recomputed",
                attrs=dict(operation.node_def.attr),
            )
        for output, original in zip(copy.outputs, operation.outputs):
            output.set_shape(original.shape)
        return copy


def _as_list(items: Tensors) -> list[Tensor]:
    return list(items) if isinstance(items, list | tuple) else [items]


def _read_copies(
    backward: Sequence[Operation], seeds: Sequence[Tensor], results: Sequence[Tensor], copies: _Copies
) -> None:
    """Make the backward pass read copies, in the order of creation, so that a copy waits only for older work."""
    needed = ancestors(results)
    carriers, unawaited = {seed.op for seed in seeds}, list[Operation]()
    for operation in backward:
        arriving = [x.op for x in operation.inputs if x.op in carriers]
        if not arriving or operation not in needed:
            continue
        carriers.add(operation)
        if any(x._control_flow_context or x.type in _NEVER_COPIED for x in (operation, *arriving)):
            continue
        # Waiting for the older work too keeps the weights' gradients from lagging, with their activations.
        made, after = len(copies), arriving + unawaited[:-_OVERLAP]
        for index, tensor in enumerate(list(operation.inputs)):
            if tensor.op not in carriers and (copy := copies.get(tensor, after)) is not tensor:
                operation._update_input(index, copy)
        unawaited = [*(unawaited[-_OVERLAP:] if len(copies) > made else unawaited), operation]


def gradients(
    ys: Tensors,
    xs: Tensors,
    grad_ys: Tensors | None = None,
    checkpoints: str | Sequence[Tensor] = "collection",
    **kwargs: Any,
) -> list[Tensor | None]:
    """Stands in for `tf.gradients`, on any graph.

    `checkpoints` says what is kept: a list of tensors; `collection`, the graph's collection "checkpoints";
    `speed`, the outputs of convolutions and matrix products; or `memory`, about the square root of the
    tensors, at places that the whole computation passes through.
    """
    ys, xs = [tf.convert_to_tensor(y) for y in _as_list(ys)], _as_list(xs)
    graph = ys[0].graph
    given = [None] * len(ys) if grad_ys is None else _as_list(grad_ys)
    with graph.as_default():
        seeds = [
            tf.identity(tf.ones_like(y) if g is None else tf.cast(g, y.dtype)) for y, g in zip(ys, given)
        ]
        first = len(graph.get_operations())
        found = tf.gradients(ys, xs, seeds, **{"aggregation_method": IN_PAIRS, **kwargs})
        backward = graph.get_operations()[first:]
        copies = _Copies({tensor.ref() for tensor in choose_checkpoints(checkpoints, ys, xs, backward)})
        _read_copies(
            backward,
            seeds,
            [g for g in tf.nest.flatten(found, expand_composites=True) if g is not None],
            copies,
        )
    return found


def gradients_collection(
    ys: Tensors, xs: Tensors, grad_ys: Tensors | None = None, **kwargs: Any
) -> list[Tensor | None]:
    return gradients(ys, xs, grad_ys, "collection", **kwargs)


def gradients_speed(
    ys: Tensors, xs: Tensors, grad_ys: Tensors | None = None, **kwargs: Any
) -> list[Tensor | None]:
    return gradients(ys, xs, grad_ys, "speed", **kwargs)


def gradients_memory(
    ys: Tensors, xs: Tensors, grad_ys: Tensors | None = None, **kwargs: Any
) -> list[Tensor | None]:
    return gradients(ys, xs, grad_ys, "memory", **kwargs)


def dense_gradients(y: Tensor, xs: Sequence[Tensor], save_memory: bool) -> list[Tensor]:
    """Act as `plain_gradients`. With `save_memory`, keep only the collection and the last layers."""
    if not save_memory:
        return plain_gradients(y, xs)
    last = last_layers(y, xs)
    kept = [*y.graph.get_collection(CHECKPOINTS), *last] if last else "collection"
    return densified(xs, gradients(y, xs, checkpoints=kept))

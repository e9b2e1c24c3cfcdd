"""Blocks that recur, traced once: a deep network's graph is then a few calls, and is built in seconds.

`tf.function` would do the same, but its gradient sums with AddN, which rounds differently from run to run,
and it rewrites the call that it differentiates. Here the block and its gradient are traced together, and cut
into two functions at the tensors that the gradient reads.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tf_gen.compat import IN_PAIRS, Operation, RewriterConfig, Tensor, tf
from tf_gen.nn.style import Style, current_style, styled

_GRADIENT = "TfGenBlock"
# By the name of the forward function.
_differentiable: dict[str, _Trace] = {}


@dataclass(frozen=True)
class _Part:
    """The piece of a graph between some of its tensors, as a function."""

    function: Any
    outputs: list[Any]

    @classmethod
    def between(cls, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> _Part:
        cuts = {x.name: f"given_{index}" for index, x in enumerate(inputs)}
        piece = _piece(cuts, inputs, outputs)

        def block(*given: Tensor) -> list[Tensor]:
            mapped = {f"given_{index}:0": value for index, value in enumerate(given)}
            names = [f"{cuts[x.name]}:0" if x.name in cuts else x.name for x in outputs]
            return tf.import_graph_def(piece, mapped, names, name="")

        function = tf.function(block, autograph=False).get_concrete_function(*map(_spec, inputs))
        return cls(function, [_spec(x) for x in outputs])

    def __call__(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        settings = tf.ConfigProto(allow_soft_placement=True)
        settings.graph_options.rewrite_options.arithmetic_optimization = RewriterConfig.OFF
        outputs = tf.raw_ops.PartitionedCall(
            args=list(inputs),
            Tout=[x.dtype for x in self.outputs],
            f=self.function,
            config_proto=settings.SerializeToString(),
        )
        for output, spec in zip(outputs, self.outputs):
            output.set_shape(spec.shape)
        return list(outputs)


def _piece(cuts: Mapping[str, str], inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> Any:
    """The GraphDef of what the outputs need, with a placeholder, named by `cuts`, for each input."""
    piece = tf.GraphDef(versions=outputs[0].graph.graph_def_versions)
    for x in inputs:
        piece.node.add(name=cuts[x.name], op="Placeholder").attr["dtype"].type = x.dtype.as_datatype_enum
    seen, stack = set(), [x.op for x in outputs if x.name not in cuts]
    while stack:
        if (operation := stack.pop()) not in seen:
            seen.add(operation)
            piece.node.append(operation.node_def)
            piece.node[-1].attr.pop("_class", None)  # a colocation, perhaps with what is cut off
            sources = [cuts.get(x.name, x.name) for x in operation.inputs]
            piece.node[-1].input[: len(sources)] = sources
            stack += [*(x.op for x in operation.inputs if x.name not in cuts), *operation.control_inputs]
    return piece


def _spec(tensor: Tensor) -> Any:
    return tf.TensorSpec(tensor.shape, tensor.dtype)


class _Trace:
    def __init__(
        self, run: Callable[[list[Tensor]], Any], specs: Sequence[Any], differentiable: bool
    ) -> None:
        with tf.Graph().as_default():
            inputs = [tf.placeholder(x.dtype, x.shape) for x in specs]
            result = run(inputs)
            outputs = tf.nest.flatten(result)
            self.structure, self.count = tf.nest.map_structure(lambda _: None, result), len(outputs)
            if not differentiable:
                self.forward = _Part.between(inputs, outputs)
                return
            forward = set(tf.get_default_graph().get_operations())
            arriving = [tf.placeholder(x.dtype, x.shape) for x in outputs]
            found = tf.gradients(outputs, inputs, arriving, aggregation_method=IN_PAIRS)
            self.has_gradient = [x is not None for x in found]
            gradients = [tf.convert_to_tensor(x) for x in found if x is not None]
            read = _read_from(forward, gradients)
            given = {x.ref(): index for index, x in enumerate(inputs)}
            self.inputs_read = [given[x.ref()] for x in read if x.ref() in given]
            kept = [x for x in read if x.ref() not in given]
            self.forward = _Part.between(inputs, [*outputs, *kept])
            self.backward = _Part.between(
                [*(inputs[i] for i in self.inputs_read), *kept, *arriving], gradients
            )
        _differentiable[tf.compat.as_str(self.forward.function.name)] = self


def _read_from(forward: set[Operation], gradients: Sequence[Tensor]) -> list[Tensor]:
    """The tensors of the forward pass that the gradients need. Constants are simply repeated."""
    read, seen, stack = {}, set(), list(gradients)
    while stack:
        tensor = stack.pop()
        if tensor.op in forward and tensor.op.type != "Const":
            read[tensor.ref()] = tensor
        elif tensor.op not in seen:
            seen.add(tensor.op)
            stack.extend(tensor.op.inputs)
    return list(read.values())


@tf.RegisterGradient(_GRADIENT)
def _gradient(call: Operation, *arriving: Tensor) -> list[Tensor | None]:
    trace = _differentiable[call.get_attr("f").name]
    read = [*(call.inputs[i] for i in trace.inputs_read), *call.outputs[trace.count :]]
    gradients = iter(trace.backward([*read, *arriving[: trace.count]]))
    return [next(gradients) if has else None for has in trace.has_gradient]


def is_block(operation: Operation) -> bool:
    return operation.type == "PartitionedCall" and operation.get_attr("f").name in _differentiable


@functools.cache
def _trace(function: Callable[..., Any], pattern: _Pattern, style: Style, differentiable: bool) -> _Trace:
    def run(inputs: list[Tensor]) -> Any:
        with styled(style, traced=False):
            return function(*pattern.filled(inputs))

    return _Trace(run, [x for x in pattern.leaves if isinstance(x, tf.TensorSpec)], differentiable)


class _Pattern:
    """Arguments with their tensors left open. Calls with equal patterns share a trace."""

    def __init__(self, arguments: Any) -> None:
        self.leaves = tuple(_spec(x) if tf.is_tensor(x) else x for x in tf.nest.flatten(arguments))
        self._structure = tf.nest.map_structure(lambda _: None, arguments)
        self._key = (self.leaves, repr(self._structure))

    def filled(self, tensors: Sequence[Tensor]) -> Any:
        remaining = iter(tensors)
        leaves = [next(remaining) if isinstance(x, tf.TensorSpec) else x for x in self.leaves]
        return tf.nest.pack_sequence_as(self._structure, leaves)

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Pattern) and self._key == other._key


def block(function: Callable[..., Any], *arguments: Any, differentiable: bool = True) -> Any:
    """`function(*arguments)`; in a `traced` style, as one call.

    The function must be a module's own, stateless, and depend on its arguments alone. Those are nested tensors
    and hashable values; it gives nested float tensors. Only first derivatives are defined.
    """
    style = current_style()
    if not style.traced:
        return function(*arguments)
    trace = _trace(function, _Pattern(arguments), style, differentiable)
    with tf.get_default_graph().gradient_override_map({"PartitionedCall": _GRADIENT}):
        outputs = trace.forward([x for x in tf.nest.flatten(arguments) if tf.is_tensor(x)])
    return tf.nest.pack_sequence_as(trace.structure, outputs[: trace.count])

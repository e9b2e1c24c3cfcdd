"""Blocks that recur, traced once: a deep network's graph is then a few calls, and is built in seconds.

`tf.function` would do the same, but its gradient sums with AddN, which rounds differently from run to run,
and it rewrites the call that it differentiates. Here the block and its gradient are traced together, and cut
into two functions at the tensors that the gradient reads.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from tf_gen.compat import IN_PAIRS, Operation, RewriterConfig, Tensor, tf
from tf_gen.errors import SettingError
from tf_gen.nn.graphs import between, reachable, table
from tf_gen.nn.style import current_style, styled

_GRADIENT = "TfGenBlock"


def _traces(graph: Any) -> dict[Any, _Trace]:
    """A graph's traces: by what was traced, and those with a gradient also by their function's name."""
    return table(graph, "traces")


def _spec(tensor: Tensor) -> Any:
    return tf.TensorSpec(tensor.shape, tensor.dtype)


def _tensors(nested: Any) -> list[Tensor]:
    return [x for x in tf.nest.flatten(nested) if tf.is_tensor(x)]


class _Pattern:
    """A nest of values, with its tensors left open."""

    def __init__(self, nested: Any) -> None:
        self._leaves = tuple(_spec(x) if tf.is_tensor(x) else x for x in tf.nest.flatten(nested))
        self._structure = tf.nest.map_structure(lambda _: None, nested)
        self.specs = [x for x in self._leaves if isinstance(x, tf.TensorSpec)]
        self.key = (self._leaves, repr(self._structure))

    def filled(self, tensors: Sequence[Tensor]) -> Any:
        remaining = iter(tensors)
        leaves = [next(remaining) if isinstance(x, tf.TensorSpec) else x for x in self._leaves]
        return tf.nest.pack_sequence_as(self._structure, leaves)


class _Function:
    def __init__(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        traced = tf.function(between(inputs, outputs), autograph=False)
        self.concrete = traced.get_concrete_function(*map(_spec, inputs))
        self._outputs = [_spec(x) for x in outputs]

    def __call__(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        settings = tf.ConfigProto(allow_soft_placement=True)
        settings.graph_options.rewrite_options.arithmetic_optimization = RewriterConfig.OFF
        outputs = tf.raw_ops.PartitionedCall(
            args=list(inputs),
            Tout=[x.dtype for x in self._outputs],
            f=self.concrete,
            config_proto=settings.SerializeToString(),
        )
        for output, spec in zip(outputs, self._outputs):
            output.set_shape(spec.shape)
        return list(outputs)


class _Trace:
    def __init__(self, function: Callable[..., Any], arguments: _Pattern, asks: bool, gradient: bool) -> None:
        self.needs: list[Any] = []

        def supply(need: Any) -> Tensor:
            self.needs.append(need)
            inputs.append(tf.placeholder(need.dtype, need.shape))
            return inputs[-1]

        with tf.Graph().as_default() as graph, styled(traced=False):
            inputs = [tf.placeholder(x.dtype, x.shape) for x in arguments.specs]
            result = function(*[supply] * asks, *arguments.filled(inputs))
            outputs, self.result = _tensors(result), _Pattern(result)
            if stateful := [x.name for x in graph.get_operations() if x.op_def.is_stateful]:
                raise SettingError(
                    f"A block has state of its own ({stateful[0]}). It must take its weights "
                    "and its dropout from the layers that it is given."
                )
            kept = self._differentiate(inputs, outputs) if gradient else []
            self.forward = _Function(inputs, [*outputs, *kept])

    def _differentiate(self, inputs: list[Tensor], outputs: list[Tensor]) -> list[Tensor]:
        """Make the backward function, and give the inner tensors that it reads."""
        # Constants are simply repeated.
        forward = {x for x in tf.get_default_graph().get_operations() if x.type != "Const"}
        arriving = [tf.placeholder(x.dtype, x.shape) for x in outputs]
        found = tf.gradients(outputs, inputs, arriving, aggregation_method=IN_PAIRS)
        self.has_gradient = [x is not None for x in found]
        gradients = [tf.convert_to_tensor(x) for x in found if x is not None]
        reached = reachable(
            (x.ref() for x in gradients),
            lambda x: () if x.deref().op in forward else (y.ref() for y in x.deref().op.inputs),
        )
        given = {x.ref(): index for index, x in enumerate(inputs)}
        self.inputs_read = [given[x] for x in reached if x in given]
        kept = [x.deref() for x in reached if x not in given and x.deref().op in forward]
        self.backward = _Function([*(inputs[i] for i in self.inputs_read), *kept, *arriving], gradients)
        return kept


@tf.RegisterGradient(_GRADIENT)
def _gradient(call: Operation, *arriving: Tensor) -> list[Tensor | None]:
    trace = _traces(call.graph)[call.get_attr("f").name]
    count = len(trace.result.specs)
    read = [*(call.inputs[i] for i in trace.inputs_read), *call.outputs[count:]]
    gradients = iter(trace.backward([*read, *arriving[:count]]))
    return [next(gradients) if has else None for has in trace.has_gradient]


def is_block(operation: Operation) -> bool:
    return operation.type == "PartitionedCall" and operation.get_attr("f").name in _traces(operation.graph)


def block(
    function: Callable[..., Any],
    *arguments: Any,
    supply: Callable[[Any], Tensor] | None = None,
    differentiable: bool = True,
) -> Any:
    """`function(*arguments)`, or `function(supply, *arguments)`; in a `traced` style, as one call.

    The function must be stateless, and depend on its arguments alone. Those are nested tensors and hashable
    values; it gives nested float tensors. Only first derivatives are defined. It may get further tensors, such
    as new weights, from `supply(need)`, where the need has their `shape` and `dtype`.
    """
    style, graph = current_style(), tf.get_default_graph()
    if not style.traced:
        return function(supply, *arguments) if supply else function(*arguments)
    pattern, traces = _Pattern(arguments), _traces(graph)
    if (key := (function, pattern.key, style, differentiable)) not in traces:
        traces[key] = _Trace(function, pattern, supply is not None, differentiable)
        if differentiable:
            traces[tf.compat.as_str(traces[key].forward.concrete.name)] = traces[key]
    trace = traces[key]
    inputs = [*_tensors(arguments), *(map(supply, trace.needs) if supply else ())]
    with graph.gradient_override_map({"PartitionedCall": _GRADIENT}):
        return trace.result.filled(trace.forward(inputs))

"""Compiling a piece of a finished graph with XLA, as one program.

TensorFlow's own clustering stops at every call and at every operation that it doubts, and leaves hundreds of
pieces. The piece must have been built in a `compiled` style.
"""

from __future__ import annotations

from collections.abc import Sequence

from tf_gen.compat import Operation, Tensor, optimization_barrier, tf
from tf_gen.nn.graphs import between, reachable
from tf_gen.nn.style import current_style

# XLA would draw other numbers than TensorFlow does, so these run before the program.
_DRAWS = {"StatelessRandomNormal", "StatelessTruncatedNormal", "StatelessRandomUniformInt"}


def _is_argument(operation: Operation) -> bool:
    return (
        operation.op_def.is_stateful or operation.type.startswith("Placeholder") or operation.type in _DRAWS
    )


def arguments_of(outputs: Sequence[Tensor]) -> list[Tensor]:
    """What a program for these tensors must be given: inputs, the values of variables, and some random draws."""

    def sources(operation: Operation) -> list[Operation]:
        return [
            x for x in (*(y.op for y in operation.inputs), *operation.control_inputs) if not _is_argument(x)
        ]

    inside = reachable((x.op for x in outputs if not _is_argument(x.op)), sources)
    read = [*outputs, *(x for operation in inside for x in operation.inputs)]
    return list({x.name: x for x in read if _is_argument(x.op)}.values())


def compiled(outputs: Sequence[Tensor]) -> list[Tensor]:
    """The same values from one program on the current device. The operations that it replaces never run."""
    outputs = [tf.convert_to_tensor(x) for x in outputs]
    arguments = arguments_of(outputs)
    results = tf.function(between(arguments, outputs), jit_compile=True, autograph=False)(*arguments)
    for result, output in zip(results, outputs):
        result.set_shape(output.shape)
    return results


def afresh(tensors: Sequence[Tensor]) -> list[Tensor]:
    """The same tensors, for a recomputation that XLA must not merge with the first computation."""
    # Integers may be axes or sizes, which XLA must be able to see.
    floats = [x for x in tensors if x.dtype.is_floating]
    if not (floats and current_style().compiled):
        return list(tensors)
    hidden = iter(optimization_barrier(floats))
    return [tf.ensure_shape(next(hidden), x.shape) if x.dtype.is_floating else x for x in tensors]

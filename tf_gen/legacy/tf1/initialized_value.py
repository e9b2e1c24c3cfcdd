"""`initialized_value()` in linear time.

TensorFlow guards an initial value that reads other variables, by copying all operations between them. It copies the
earlier copies too, so a chain of data-dependent initialisers takes exponential time. Here each is copied at most once.
"""

from __future__ import annotations

from typing import Any

from tensorflow.python.ops import resource_variable_ops, variable_v1, variables

from tf_gen.compat import Operation, Tensor, Variable, tf

# TensorFlow's guard does not look behind these.
_ENDS = ("IsVariableInitialized", "VarIsInitializedOp", "ReadVariableOp", "If")


def _guarded_operations(graph: Any) -> dict[str, Operation]:
    if not hasattr(graph, "_tf_gen_guarded"):
        graph._tf_gen_guarded = {}
    return graph._tf_gen_guarded


def _guard(name: str, value: Tensor) -> Tensor:
    guarded, stack, waiting = _guarded_operations(value.graph), [value.op], set()
    while stack:
        operation = stack.pop()
        if operation.type == "NextIteration":
            return value  # TensorFlow leaves a value with a loop unguarded too.
        if operation.name not in guarded and operation not in waiting:
            waiting.add(operation)
            stack += [] if operation.type in _ENDS else [x.op for x in operation.inputs]
    # In the order of creation, so that TensorFlow's function finds the inputs done and hardly recurses.
    for operation in sorted(waiting, key=lambda x: x._id):
        copy = guarded.get(operation.name) or variables._safe_initial_value_from_op(name, operation, guarded)
        guarded[operation.name] = guarded[copy.name] = copy
    return guarded[value.op.name].outputs[value.value_index]


def _initialized_value(variable: Variable) -> Tensor:
    if tf.executing_eagerly():
        return variable.read_value()
    with tf.init_scope():
        initial = _guard(variable.op.name, variable.initial_value)
        value = tf.cond(tf.is_variable_initialized(variable), variable.read_value, lambda: initial)
    _guarded_operations(value.graph)[value.op.name] = value.op
    return value


def amend() -> None:
    variables._try_guard_against_uninitialized_dependencies = _guard
    for kind in (variable_v1.VariableV1, resource_variable_ops.BaseResourceVariable):
        kind.initialized_value = _initialized_value

"""Operations that TensorFlow still has, but that now behave differently, are refused or take far longer."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
from tensorflow.python.framework import ops
from tensorflow.python.framework.tensor_util import constant_value_as_shape
from tensorflow.python.ops import (
    gen_array_ops,
    gen_math_ops,
    gen_nn_ops,
    resource_variable_ops,
    variable_v1,
    variables,
)

from tf_gen.compat import Operation, Tensor, Variable, tf
from tf_gen.parallel import driver

# The old kernels converted to these types, and kept the low bits.
_BY_WAY_OF = {**dict.fromkeys((tf.int8, tf.uint8, tf.int16, tf.uint16), tf.int32), tf.uint32: tf.int64}


def amend_casts() -> None:
    """Casts from floats to narrow integers wrap around. Today's kernels saturate in some elements."""
    cast = gen_math_ops.cast

    @functools.wraps(cast)
    def wrapping_cast(x: Tensor, DstT: tf.DType, Truncate: bool = False, name: str | None = None) -> Tensor:
        wide = _BY_WAY_OF.get(tf.as_dtype(DstT))
        if wide is not None and (x := tf.convert_to_tensor(x)).dtype.is_floating:
            x = cast(x, wide, name="widened")
        return cast(x, DstT, Truncate, name)

    gen_math_ops.cast = wrapping_cast


def _accepting_whole_numbers(construct: Callable[[object, object], None]) -> Callable[[object, object], None]:
    """Let a size be anything that equals an integer, such as `8 / 2` or `True`."""

    @functools.wraps(construct)
    def construct_whole(dimension: object, value: object) -> None:
        if isinstance(value, bool | float | np.bool_ | np.floating) and float(value).is_integer():
            value = int(value)
        construct(dimension, value)

    return construct_whole


def _shaped_as_asked(transposed_convolution: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """Give the result the shape `input_sizes`. Today its batch size is the input's, which is often unknown."""

    @functools.wraps(transposed_convolution)
    def build(
        input_sizes: Tensor, filter: Tensor, out_backprop: Tensor, *arguments: object, **keywords: object
    ) -> Tensor:
        result = transposed_convolution(input_sizes, filter, out_backprop, *arguments, **keywords)
        asked = constant_value_as_shape(tf.convert_to_tensor(input_sizes))
        if asked.ndims == result.shape.ndims:
            result.set_shape(asked)
        return result

    return build


def amend_shapes() -> None:
    """Restore TensorFlow 1's rules for static shapes."""
    tf.Dimension.__init__ = _accepting_whole_numbers(tf.Dimension.__init__)
    gen_nn_ops.conv2d_backprop_input = _shaped_as_asked(gen_nn_ops.conv2d_backprop_input)
    # This hides the base class's property, so a tensor keeps its shape in `__dict__` again. FID's code sets it there.
    ops.SymbolicTensor._shape_val = None


_TO_LAST, _TO_FIRST = [0, 2, 3, 1], [0, 3, 1, 2]
# Their gradients are built from the converted operations, and need nothing more.
_OPERATIONS = {
    gen_nn_ops: ("avg_pool", "conv2d", "conv2d_backprop_input", "depthwise_conv2d_native", "max_pool"),
    gen_array_ops: ("depth_to_space", "space_to_depth"),
}


def _channels_last(parameter: str, value: Any) -> Any:
    if parameter in ("input", "value", "out_backprop"):
        return tf.transpose(value, _TO_LAST)
    if parameter == "input_sizes":
        return tf.gather(value, _TO_LAST)
    if parameter in ("strides", "ksize", "dilations") and value is not None:
        return [value[axis] for axis in _TO_LAST]
    if parameter == "explicit_paddings" and value:
        return [value[2 * axis + side] for axis in _TO_LAST for side in (0, 1)]
    return "NHWC" if parameter == "data_format" else value


def _transposing(operation: Callable[..., Tensor]) -> Callable[..., Tensor]:
    signature = inspect.signature(operation)

    @functools.wraps(operation)
    def build(*arguments: object, **keywords: object) -> Tensor:
        given = dict(signature.bind(*arguments, **keywords).arguments)
        may_use_gpu = tf.test.is_built_with_cuda() and driver.expects_gpus()
        if given.get("data_format") not in ("NCHW", b"NCHW") or may_use_gpu:
            return operation(*arguments, **keywords)
        name = given.pop("name", None)
        converted = operation(**{key: _channels_last(key, value) for key, value in given.items()})
        return tf.transpose(converted, _TO_FIRST, name=name)

    return build


def amend_channels_first() -> None:
    """Transpose channels-first images on a host without a GPU, whose kernels mostly take channels-last only."""
    for module, names in _OPERATIONS.items():
        for name in names:
            setattr(module, name, _transposing(getattr(module, name)))


# TensorFlow's guard does not look behind these.
_ENDS = ("IsVariableInitialized", "VarIsInitializedOp", "ReadVariableOp", "If")


def _guarded_operations(graph: tf.Graph) -> dict[str, Operation]:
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


def amend_initialized_value() -> None:
    """Make `initialized_value()` take linear time.

    TensorFlow guards an initial value that reads other variables by copying all operations between them, earlier
    copies too. So a chain of data-dependent initialisers takes exponential time. Here each is copied at most once.
    """
    variables._try_guard_against_uninitialized_dependencies = _guard
    for kind in (variable_v1.VariableV1, resource_variable_ops.BaseResourceVariable):
        kind.initialized_value = _initialized_value

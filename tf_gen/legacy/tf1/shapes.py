"""TensorFlow 1's rules for static shapes."""

from __future__ import annotations

import functools
from collections.abc import Callable

import numpy as np
from tensorflow.python.framework import ops
from tensorflow.python.framework.tensor_util import constant_value_as_shape
from tensorflow.python.ops import gen_nn_ops

from tf_gen.compat import Tensor, tf


def _accepting_whole_numbers(construct: Callable[[object, object], None]) -> Callable[[object, object], None]:
    """A size could be anything that equals an integer, such as `8 / 2` or `True`."""

    @functools.wraps(construct)
    def construct_whole(dimension: object, value: object) -> None:
        if isinstance(value, bool | float | np.bool_ | np.floating) and float(value).is_integer():
            value = int(value)
        construct(dimension, value)

    return construct_whole


def _shaped_as_asked(transposed_convolution: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """The result had the shape `input_sizes`. Today its batch size is the input's, which is often unknown."""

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


def amend() -> None:
    tf.Dimension.__init__ = _accepting_whole_numbers(tf.Dimension.__init__)
    gen_nn_ops.conv2d_backprop_input = _shaped_as_asked(gen_nn_ops.conv2d_backprop_input)
    # This hides the base class's property, so a tensor keeps its shape in `__dict__` again. FID's code sets it there.
    ops.SymbolicTensor._shape_val = None

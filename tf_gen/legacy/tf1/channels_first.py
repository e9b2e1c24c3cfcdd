"""Channels-first images on a host without a GPU, where most of TensorFlow's kernels take channels-last only."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any

from tensorflow.python.ops import gen_array_ops, gen_nn_ops

from tf_gen.compat import Tensor, tf
from tf_gen.parallel import driver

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
    def build(*arguments: Any, **keywords: Any) -> Tensor:
        given = dict(signature.bind(*arguments, **keywords).arguments)
        may_use_gpu = tf.test.is_built_with_cuda() and driver.expects_gpus()
        if given.get("data_format") not in ("NCHW", b"NCHW") or may_use_gpu:
            return operation(*arguments, **keywords)
        name = given.pop("name", None)
        converted = operation(**{key: _channels_last(key, value) for key, value in given.items()})
        return tf.transpose(converted, _TO_FIRST, name=name)

    return build


def amend() -> None:
    for module, names in _OPERATIONS.items():
        for name in names:
            setattr(module, name, _transposing(getattr(module, name)))

"""The one import of TensorFlow. `tf` is its v1 face; eager execution is left as the caller has it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

import tensorflow
from tensorflow.compiler.tf2xla.ops.gen_xla_ops import xla_optimization_barrier as optimization_barrier
from tensorflow.core.protobuf.rewriter_config_pb2 import RewriterConfig
from tensorflow.python.client import timeline
from tensorflow.python.eager.context import eager_mode
from tensorflow.python.eager.context import get_config as process_config
from tensorflow.python.framework.ops import _gradient_registry
from tensorflow.python.lib.io.tf_record import tf_record_random_reader
from tensorflow.python.util.deprecation import silence as no_deprecation_warnings

tf: Any = tensorflow.compat.v1

# TensorFlow ships no type information: these names only tell the reader what is meant.
Tensor: TypeAlias = Any
Variable: TypeAlias = Any
Operation: TypeAlias = Any
Session: TypeAlias = Any

# For `tf.gradients`. An AddN of three or more terms sums into whichever input is free, so its rounding depends
# on thread timing.
IN_PAIRS = tf.AggregationMethod.EXPERIMENTAL_TREE


def use_precision(precision: str) -> None:
    """TensorFlow turns TF32 on unasked on recent GPUs, which would change the models' numbers."""
    tf.config.experimental.enable_tensor_float_32_execution(precision == "tf32")


@contextmanager
def exact_products() -> Iterator[None]:
    """Turn TF32 off for a while."""
    was_on = tf.config.experimental.tensor_float_32_execution_enabled()
    use_precision("float32")
    try:
        yield
    finally:
        tf.config.experimental.enable_tensor_float_32_execution(was_on)


@contextmanager
def dataflow_loops() -> Iterator[None]:
    """Build TensorFlow 1's own loops. Today's pass every weight that they read through each iteration."""
    was_enabled = tf.control_flow_v2_enabled()
    tf.disable_control_flow_v2()
    try:
        yield
    finally:
        if was_enabled:
            tf.enable_control_flow_v2()


class CustomGradients:
    """The entries that a graph's `tf.custom_gradient` calls add to TensorFlow's registry.

    Each holds on to its graph for as long as the process lives, unless it is released.
    """

    def __init__(self) -> None:
        self._names: set[str] = set()

    @contextmanager
    def collecting(self) -> Iterator[None]:
        earlier = set(_gradient_registry.list())
        try:
            yield
        finally:
            self._names |= {x for x in _gradient_registry.list() - earlier if x.startswith("CustomGradient-")}

    def release(self) -> None:
        while self._names:
            _gradient_registry._registry.pop(self._names.pop(), None)


def keep_on_host(predicate: Tensor) -> None:
    """Call it after `tf.cond`, whose copies of a predicate would otherwise go to the GPU and be fetched back."""
    for copy in set(predicate.consumers()):
        if copy.type in ("Identity", "Switch") and copy.inputs[0] is predicate:
            for name, ends in (("_input_hostmem", copy.inputs), ("_output_hostmem", copy.outputs)):
                copy._set_attr(name, tf.AttrValue(list=tf.AttrValue.ListValue(i=range(len(ends)))))
            for output in copy.outputs:
                keep_on_host(output)


__all__ = [
    "IN_PAIRS",
    "CustomGradients",
    "Operation",
    "RewriterConfig",
    "Session",
    "Tensor",
    "Variable",
    "dataflow_loops",
    "eager_mode",
    "exact_products",
    "keep_on_host",
    "no_deprecation_warnings",
    "optimization_barrier",
    "process_config",
    "tf",
    "tf_record_random_reader",
    "timeline",
    "use_precision",
]

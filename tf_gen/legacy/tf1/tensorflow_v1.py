"""`tensorflow` itself: `compat.v1` in graph mode, with TensorFlow 0.12's names beside it."""

from __future__ import annotations

import inspect
import sys
import warnings
from collections.abc import Iterator
from types import ModuleType

import tensorflow as today
from tensorflow.python import pywrap_tensorflow
from tensorflow.python.client import _pywrap_events_writer
from tensorflow.python.framework import dtypes, ops
from tensorflow.python.ops import array_ops, control_flow_ops, variable_scope, variables
from tensorflow.python.training import py_checkpoint_reader
from tensorflow.python.util import deprecation, nest

from tf_gen.compat import tf, use_precision
from tf_gen.legacy.tf1 import operations, sessions, summaries_0_12, tensorflow_0_12
from tf_gen.legacy.tf1.importer import Namespace


class _Pairs(dict):
    """A table that iterates as a set of pairs, which it was until TensorFlow 1.12."""

    def __iter__(self) -> Iterator[tuple[object, object]]:
        return iter(self.items())


def _public(*names: str) -> dict[str, object]:
    return {name: getattr(tf, name) for name in names}


def _amend_private_names() -> None:
    """Restore the names under `tensorflow.python` that old scripts and tf-slim use, and that have since moved."""
    dtypes._NP_TO_TF = _Pairs(dtypes._NP_TO_TF)
    moved = {
        array_ops: _public("stack", "unstack"),
        control_flow_ops: _public("Assert", "case", "cond", "while_loop"),
        nest: {"is_sequence": nest.is_nested},
        ops: _public("IndexedSlices", "Tensor", "convert_to_tensor_or_indexed_slices"),
        pywrap_tensorflow: {
            "EventsWriter": _pywrap_events_writer.EventsWriter,
            "CheckpointReader": py_checkpoint_reader.CheckpointReader,
            "NewCheckpointReader": tf.train.NewCheckpointReader,
        },
        variable_scope: {"variable": tf.Variable},
        variables: {"VariableV1": tf.Variable},
    }
    for module, names in moved.items():
        for name, value in names.items():
            vars(module).setdefault(name, value)


__all__ = ["assert_variables_initialized", "compat"]

compat = today.compat
# Data-dependent initialisers call this and drop the result, for which TensorFlow logs a stack trace each time.
assert_variables_initialized = inspect.unwrap(tf.assert_variables_initialized)


def replace(real: ModuleType) -> None:
    """Replace `tensorflow`. Libraries get the replacement too, so it falls back on today's names."""
    deprecation._PRINT_DEPRECATION_WARNINGS = False
    warnings.filterwarnings("ignore", r"`(tf|layer)\.[\w.]+` is deprecated", UserWarning)
    tf.disable_v2_behavior()
    use_precision("float32")
    sessions.amend()
    operations.amend_channels_first()
    operations.amend_shapes()
    operations.amend_casts()
    operations.amend_initialized_value()
    tensorflow_0_12.amend_submodules()
    _amend_private_names()
    ours = (__name__, tensorflow_0_12.__name__, summaries_0_12.__name__)
    replacement = Namespace("tensorflow", (*ours, "tf_gen.compat:tf", f"{__name__}:today"))
    vars(replacement).update(__file__=real.__file__, __spec__=real.__spec__, __path__=real.__path__)
    sys.modules["tensorflow"] = replacement

"""Private names under `tensorflow.python` that old scripts and tf-slim use, and that have since moved."""

from __future__ import annotations

from typing import Any

from tensorflow.python import pywrap_tensorflow
from tensorflow.python.client import _pywrap_events_writer
from tensorflow.python.framework import dtypes, ops
from tensorflow.python.ops import array_ops, control_flow_ops, variable_scope, variables
from tensorflow.python.training import py_checkpoint_reader
from tensorflow.python.util import nest

from tf_gen.compat import tf


class _Pairs(dict):
    """Until TensorFlow 1.12 this table was a set of pairs."""

    def __iter__(self) -> Any:
        return iter(self.items())


def _public(*names: str) -> dict[str, Any]:
    return {name: getattr(tf, name) for name in names}


def amend() -> None:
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

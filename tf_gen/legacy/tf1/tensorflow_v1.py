"""`tensorflow` itself: `compat.v1` in graph mode, with TensorFlow 0.12's names beside it."""

from __future__ import annotations

import inspect
import sys
import warnings
from typing import Any

import tensorflow as today
from tensorflow.python.util import deprecation

from tf_gen.compat import tf, use_precision
from tf_gen.legacy.tf1 import (
    casts,
    channels_first,
    initialized_value,
    sessions,
    shapes,
    summaries_0_12,
    tensorflow_0_12,
    tensorflow_python,
)
from tf_gen.legacy.tf1.importer import Namespace

__all__ = ["assert_variables_initialized", "compat"]

compat = today.compat
# Data-dependent initialisers call this and drop the result, for which TensorFlow logs a stack trace each time.
assert_variables_initialized = inspect.unwrap(tf.assert_variables_initialized)


def replace(real: Any) -> None:
    """Libraries that import `tensorflow` get the replacement too, so it falls back on today's names."""
    deprecation._PRINT_DEPRECATION_WARNINGS = False
    warnings.filterwarnings("ignore", r"`(tf|layer)\.[\w.]+` is deprecated", UserWarning)
    tf.disable_v2_behavior()
    use_precision("float32")
    sessions.amend()
    channels_first.amend()
    shapes.amend()
    casts.amend()
    initialized_value.amend()
    tensorflow_0_12.amend_submodules()
    tensorflow_python.amend()
    ours = (__name__, tensorflow_0_12.__name__, summaries_0_12.__name__)
    replacement = Namespace("tensorflow", (*ours, "tf_gen.compat:tf", f"{__name__}:today"))
    vars(replacement).update(__file__=real.__file__, __spec__=real.__spec__, __path__=real.__path__)
    sys.modules["tensorflow"] = replacement

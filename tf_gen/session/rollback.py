"""Evaluating tensors of the default graph at a checkpoint."""

from __future__ import annotations

import os
from typing import Any

from tf_gen.compat import Variable, tf
from tf_gen.session.my_session import MySession


def global_step_config(name: str = "global_step") -> Variable:
    """An int32 step counter, as in MMD-GAN's checkpoints; TensorFlow's own is int64 and cannot load them."""
    with tf.device("/cpu:0"):  # a GPU has no int32 variables
        return tf.get_variable(name, [], tf.int32, tf.zeros_initializer(), trainable=False)


def rollback(
    var_list: Any, ckpt_folder: str | os.PathLike[str], ckpt_file: str | None = None
) -> tuple[Any, int]:
    """Restore every global variable, and evaluate `var_list` once. Returns the values and the step."""
    counters = [variable for variable in tf.global_variables() if variable.op.name == "global_step"]
    counter = counters[0] if counters else global_step_config()
    with MySession(load_ckpt=True) as session:
        values, step = session.run_once([var_list, counter], ckpt_folder, ckpt_file)
    return values, step

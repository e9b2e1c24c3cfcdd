"""Every session of a script: soft placement, and the rank's own GPU."""

from __future__ import annotations

import functools
import sys
from unittest import mock

from tensorflow.python.client.session import BaseSession
from tensorflow.python.eager import context

from tf_gen.compat import tf

# The sessions of a process must agree on its GPUs, so any one's settings tell them.
latest_config = tf.ConfigProto()


def _take_own_gpu(options: tf.GPUOptions, gpu_count: int) -> None:
    horovod = sys.modules.get("horovod.tensorflow")
    if horovod is None or not horovod.is_initialized() or horovod.size() == 1:
        return
    # A script's own choice stands. But a scheduler may show each rank fewer GPUs than its local rank counts on.
    if options.visible_device_list in ("", str(horovod.local_rank())):
        options.visible_device_list = str(horovod.local_rank() % gpu_count)


def _adapted(given: tf.ConfigProto | None) -> tf.ConfigProto:
    config = tf.ConfigProto()
    if given is not None:
        config.CopyFrom(given)
    config.allow_soft_placement = True
    gpus = tf.config.list_physical_devices("GPU")
    if gpus and config.device_count.get("GPU") != 0:
        _take_own_gpu(config.gpu_options, len(gpus))
    return config


def amend() -> None:
    start_session, start_context = BaseSession.__init__, context.Context.ensure_initialized

    @functools.wraps(start_session)
    def start_adapted(
        self: BaseSession,
        target: str = "",
        graph: tf.Graph | None = None,
        config: tf.ConfigProto | None = None,
    ) -> None:
        config = _adapted(config)
        latest_config.CopyFrom(config)
        start_session(self, target, graph, config)

    def start_without_gpus(self: context.Context) -> None:
        """Start the eager context, as `Dataset.map` does, without taking all the memory of every GPU."""
        is_eager = context.default_execution_mode == context.EAGER_MODE
        if self._initialized or is_eager or self is not context.context_safe():
            return start_context(self)
        with mock.patch.object(context.Context, "config", tf.ConfigProto(device_count={"GPU": 0})):
            return start_context(self)

    BaseSession.__init__ = start_adapted
    context.Context.ensure_initialized = start_without_gpus

"""Which GPUs and how many cores a process uses, and the session settings that follow."""

from __future__ import annotations

import contextlib
import os
from dataclasses import dataclass

from tf_gen.compat import RewriterConfig, process_config, tf
from tf_gen.parallel import driver


@dataclass(frozen=True)
class Devices:
    """The devices of one process. The first of `names` holds the variables and sums the gradients."""

    names: tuple[str, ...]
    # Indices among the physical GPUs; they become /gpu:0, /gpu:1, ...
    gpus: tuple[int, ...] = ()
    # 0 leaves the choice to TensorFlow.
    threads: int = 0
    # The ranks that share this host's memory, this one included.
    neighbours: int = 1

    @classmethod
    def find(cls, local_rank: int = 0, local_size: int = 1) -> Devices:
        """This process's devices. Call it before any graph is built, since it first claims the rank's GPUs."""
        _claim_gpus(local_rank, local_size)
        config = process_config()
        gpus = tuple(int(index) for index in config.gpu_options.visible_device_list.split(",") if index)
        names = tuple(f"/gpu:{index}" for index in range(config.device_count["GPU"])) or ("/cpu:0",)
        return cls(names, gpus, _threads_of_rank(local_size), local_size)

    @classmethod
    def logical_cpus(cls, count: int) -> Devices:
        """One CPU as several devices, to try multi-device placement without GPUs."""
        return cls(tuple(f"/cpu:{index}" for index in range(count)))

    @property
    def cores(self) -> int:
        """How many threads this process should keep busy."""
        return self.threads or int(os.environ.get("TF_NUM_INTRAOP_THREADS") or 0) or _allowed_cores()

    def session_config(self, for_training: bool = False) -> tf.ConfigProto:
        config = gpu_config() if self.gpus else tf.ConfigProto(device_count={"GPU": 0})
        config.allow_soft_placement = True
        config.device_count["CPU"] = max(1, sum(name.startswith("/cpu") for name in self.names))
        config.intra_op_parallelism_threads = self.threads
        config.inter_op_parallelism_threads = self.threads
        config.graph_options.place_pruned_graph = True
        rewrites = config.graph_options.rewrite_options
        # This pass fuses sums into AddN, whose rounding depends on thread timing.
        rewrites.arithmetic_optimization = RewriterConfig.OFF
        if for_training and not self.gpus:
            # On a CPU the passes over a whole training graph take seconds, and make no step faster.
            # Traced blocks are still optimised, once each.
            rewrites.disable_meta_optimizer = True
            config.graph_options.optimizer_options.opt_level = tf.OptimizerOptions.L0
        return config


def gpu_config(**settings: object) -> tf.ConfigProto:
    """A `ConfigProto` with these settings, for the GPUs of this process. All its sessions must agree on those."""
    _claim_gpus()
    process = process_config()
    return tf.ConfigProto(
        gpu_options=process.gpu_options, device_count={"GPU": process.device_count["GPU"]}, **settings
    )


def _claim_gpus(local_rank: int = 0, local_size: int = 1) -> None:
    """Choose the visible GPUs, and let their memory grow on demand. Whatever the caller has chosen stays.

    A session's own settings come too late: tracing a function opens every visible GPU, and fills its memory.
    """
    gpus, visible = tf.config.list_physical_devices("GPU"), tf.config.get_visible_devices("GPU")
    memory_is_chosen = any(
        tf.config.experimental.get_memory_growth(x) is not None
        or tf.config.get_logical_device_configuration(x)
        for x in visible
    )
    # Once TensorFlow has started its devices, it refuses any change.
    with contextlib.suppress(RuntimeError):
        if gpus and visible == gpus:
            # A caller's session with a `visible_device_list` shows only in the GPUs that it has opened.
            in_use = [] if memory_is_chosen else driver.opened()
            own = in_use or gpus_of_rank(len(gpus), local_rank, local_size)
            tf.config.set_visible_devices([gpus[index] for index in own], "GPU")
        if not memory_is_chosen:
            for gpu in visible:
                tf.config.experimental.set_memory_growth(gpu, True)


def gpus_of_rank(visible: int, local_rank: int, local_size: int) -> tuple[int, ...]:
    """A rank's share of the GPUs that `local_size` ranks see."""
    share = visible // local_size
    return tuple(range(local_rank * share, (local_rank + 1) * share)) or (local_rank % visible,)


def _allowed_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _threads_of_rank(local_size: int) -> int:
    if local_size == 1 or "TF_NUM_INTRAOP_THREADS" in os.environ:
        return 0
    # A launcher that pins ranks has already shared the cores out.
    return max(1, min(_allowed_cores(), (os.cpu_count() or 1) // local_size))

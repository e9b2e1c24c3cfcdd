"""Which GPUs and how many cores a process uses, and the session settings that follow."""

from __future__ import annotations

import os
from dataclasses import dataclass
from typing import Any

from tf_gen.compat import RewriterConfig, tf


@dataclass(frozen=True)
class Devices:
    """The first of `names` holds the variables and sums the gradients."""

    names: tuple[str, ...]
    # Indices among the visible GPUs; they become /gpu:0, /gpu:1, ...
    gpus: tuple[int, ...] = ()
    # 0 leaves the choice to TensorFlow.
    threads: int = 0

    @classmethod
    def find(cls, local_rank: int = 0, local_size: int = 1) -> Devices:
        gpus = gpus_of_rank(len(tf.config.get_visible_devices("GPU")), local_rank, local_size)
        names = tuple(f"/gpu:{index}" for index in range(len(gpus))) or ("/cpu:0",)
        return cls(names, gpus, _threads_of_rank(local_size))

    @classmethod
    def logical_cpus(cls, count: int) -> Devices:
        """One CPU as several devices, to try multi-device placement without GPUs."""
        return cls(tuple(f"/cpu:{index}" for index in range(count)))

    @property
    def prefers_whole_operations(self) -> bool:
        """Whether small operations should run side by side, each on one thread.

        Two cores are then both kept busy, and faster than by halving each operation. More would lie idle.
        """
        return not self.gpus and (self.threads or _allowed_cores()) == 2

    def session_config(self, for_training: bool = False, whole_operations: bool = False) -> Any:
        config = tf.ConfigProto(
            allow_soft_placement=True,
            device_count={"CPU": max(1, sum(name.startswith("/cpu") for name in self.names))},
            intra_op_parallelism_threads=1 if whole_operations else self.threads,
            inter_op_parallelism_threads=self.threads,
        )
        config.gpu_options.visible_device_list = ",".join(map(str, self.gpus))
        config.gpu_options.allow_growth = True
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


def gpus_of_rank(visible: int, local_rank: int, local_size: int) -> tuple[int, ...]:
    """Ranks on one host share its GPUs out evenly, unless Slurm has given each task its own."""
    per_task = os.environ.get("SLURM_TRES_PER_TASK", "")
    if not visible or "SLURM_GPUS_PER_TASK" in os.environ or "gpu" in per_task:
        return tuple(range(visible))
    share = visible // local_size
    return tuple(range(local_rank * share, (local_rank + 1) * share)) or (local_rank % visible,)


def _allowed_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _threads_of_rank(local_size: int) -> int:
    if local_size == 1 or "TF_NUM_INTRAOP_THREADS" in os.environ:
        return 0
    # A launcher that pins ranks has already shared the cores out.
    return max(1, min(_allowed_cores(), (os.cpu_count() or 1) // local_size))

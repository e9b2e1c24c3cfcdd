"""`horovod.tensorflow` for one rank, where Horovod is not installed."""

from __future__ import annotations

from types import SimpleNamespace

from tf_gen.compat import Operation, Tensor, tf
from tf_gen.errors import SettingError
from tf_gen.legacy.tf1.importer import Namespace
from tf_gen.parallel.launcher import find_launch

__all__ = [
    *("Average", "BroadcastGlobalVariablesHook", "Compression", "DistributedOptimizer", "Sum", "allgather"),
    *(
        "allreduce",
        "broadcast",
        "broadcast_global_variables",
        "broadcast_variables",
        "cross_rank",
        "cross_size",
    ),
    *("init", "is_initialized", "local_rank", "local_size", "mpi_ops", "mpi_threads_supported", "rank"),
    *("shutdown", "size"),
]

Average, Sum = "Average", "Sum"
Compression = SimpleNamespace(none=None, fp16=None)


def module(name: str) -> Namespace:
    return Namespace(name, [__name__ if "." in name else {"tensorflow": "horovod.tensorflow"}])


def init(*_: object, **__: object) -> None:
    launch = find_launch()
    if launch and launch.size > 1:
        raise SettingError(
            f"{launch.launcher} started {launch.size} processes, but Horovod is not installed, so each would train "
            "alone. Run `install_horovod`."
        )


def shutdown() -> None:
    """There is nothing to end."""


def rank() -> int:
    return 0


def size() -> int:
    return 1


def is_initialized() -> bool:
    return True


def allreduce(tensor: Tensor, *_: object, **__: object) -> Tensor:
    return tensor if isinstance(tensor, tf.IndexedSlices) else tf.identity(tensor)


def broadcast_variables(*_: object, **__: object) -> Operation:
    return tf.no_op()


def DistributedOptimizer(
    optimizer: tf.train.Optimizer, *_: object, backward_passes_per_step: int = 1, **__: object
) -> tf.train.Optimizer:
    if backward_passes_per_step != 1:
        raise SettingError("backward_passes_per_step needs the real Horovod. Run `install_horovod`.")
    return optimizer


def BroadcastGlobalVariablesHook(*_: object, **__: object) -> tf.train.SessionRunHook:
    return tf.train.SessionRunHook()


local_rank = cross_rank = rank
local_size = cross_size = size
mpi_threads_supported = is_initialized
allgather = broadcast = allreduce
broadcast_global_variables = broadcast_variables
mpi_ops = SimpleNamespace(_allreduce=allreduce)

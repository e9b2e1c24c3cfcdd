"""`tf.contrib.memory_stats`: the allocator's figures for a GPU, and the process's own for the CPU."""

from __future__ import annotations

import functools
import resource
from pathlib import Path

import numpy as np
from tensorflow.python.client import device_lib
from tensorflow.python.eager import context

from tf_gen.compat import Tensor, tf
from tf_gen.legacy.tf1 import sessions

__all__ = ["BytesInUse", "BytesLimit", "MaxBytesInUse"]


@functools.cache
def _gpus() -> tuple[context.Context, list[int]]:
    """A context on the sessions' GPUs, whose allocators it shares, and their limits in bytes."""
    devices = device_lib.list_local_devices(sessions.latest_config)
    limits = [device.memory_limit for device in devices if device.device_type == "GPU"]
    shared = context.Context(config=sessions.latest_config)
    return shared, limits


def _of_process() -> dict[str, int]:
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    peak = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return {"current": pages * resource.getpagesize(), "peak": peak, "limit": -1}


def _figure(key: str, name: str) -> Tensor:
    def read() -> np.int64:
        shared, limits = _gpus()
        device = tf.DeviceSpec.from_string(figure.device)
        if device.device_type == "CPU" or not limits:
            return np.int64(_of_process()[key])
        index = (device.device_index or 0) % len(limits)
        return np.int64({**shared.get_memory_info(f"GPU:{index}"), "limit": limits[index]}[key])

    figure = tf.py_func(read, [], tf.int64, name=name)
    figure.set_shape([])
    return figure


def BytesInUse() -> Tensor:
    return _figure("current", "BytesInUse")


def MaxBytesInUse() -> Tensor:
    return _figure("peak", "MaxBytesInUse")


def BytesLimit() -> Tensor:
    return _figure("limit", "BytesLimit")

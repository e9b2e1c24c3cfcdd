"""What NVIDIA's driver knows and TensorFlow does not tell. No call here opens a GPU."""

from __future__ import annotations

import ctypes
import functools
import glob
import os
from typing import Any


@functools.cache
def _library() -> Any:
    try:
        return ctypes.CDLL("libcuda.so.1")
    except OSError:
        return None


def _count() -> int:
    count = ctypes.c_int()
    if _library() and not _library().cuInit(0):
        _library().cuDeviceGetCount(ctypes.byref(count))
    return count.value


def expects_gpus() -> bool:
    """Whether this host has a driver, and the user has not hidden every GPU on purpose."""
    hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    return not hidden and bool(_library() or glob.glob("/dev/nvidia[0-9]*"))


def advice() -> str:
    """What to do when there is a driver, but TensorFlow finds no GPU."""
    if _count():
        return "TensorFlow lacks CUDA's libraries; in the checkout, run: pip install '.[cuda]'"
    return "the driver offers this process no GPU; check nvidia-smi, CUDA_VISIBLE_DEVICES and the job's GPUs"


def identities() -> list[bytes]:
    """The UUID of each visible GPU. Indices would not do, since Slurm numbers every task's GPUs from 0."""
    uuids = [ctypes.create_string_buffer(16) for _ in range(_count())]
    for index, uuid in enumerate(uuids):
        _library().cuDeviceGetUuid_v2(uuid, index)
    return [uuid.raw for uuid in uuids]


def opened() -> list[int]:
    """The visible GPUs that this process already works on."""
    states = [ctypes.c_int() for _ in range(_count())]
    for index, active in enumerate(states):
        _library().cuDevicePrimaryCtxGetState(index, ctypes.byref(ctypes.c_uint()), ctypes.byref(active))
    return [index for index, active in enumerate(states) if active.value]

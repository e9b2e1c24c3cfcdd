"""Queries to NVIDIA's driver that TensorFlow does not offer. No call here opens a GPU."""

from __future__ import annotations

import ctypes
import functools
import glob
import os

_CAPABILITY_ATTRIBUTES = (75, 76)  # CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR and _MINOR
TURING = (7, 5)
# As cudnnGetVersion counts: 9.11.0.
_FIRST_CUDNN_FROM_TURING_ON = 91100


@functools.cache
def _library() -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL("libcuda.so.1")
    except OSError:
        return None


def _call(function: str, *arguments: object) -> int:
    return getattr(_library(), function)(*arguments)


def _ask(function: str, *arguments: int) -> int:
    answer = ctypes.c_int()
    _call(function, ctypes.byref(answer), *arguments)
    return answer.value


def _count() -> int:
    return _ask("cuDeviceGetCount") if _library() and not _call("cuInit", 0) else 0


def cuda_version() -> int | None:
    """The newest major version of CUDA that the driver runs, or None without a driver."""
    return _ask("cuDriverGetVersion") // 1000 if _library() else None


def capabilities() -> list[tuple[int, ...]]:
    """The compute capability of each visible GPU."""
    return [
        tuple(_ask("cuDeviceGetAttribute", attribute, gpu) for attribute in _CAPABILITY_ATTRIBUTES)
        for gpu in range(_count())
    ]


def cudnn_mismatch() -> str | None:
    """What to do if the cuDNN that TensorFlow has loaded holds no code for one of the GPUs."""
    oldest = min(capabilities(), default=TURING)
    try:
        version = ctypes.CDLL("libcudnn.so.9", os.RTLD_NOLOAD).cudnnGetVersion()
    except OSError:
        return None
    if oldest >= TURING or version < _FIRST_CUDNN_FROM_TURING_ON:
        return None
    return (
        f"cuDNN 9.{version // 100 % 100} has no code for a GPU of compute capability {oldest[0]}.{oldest[1]}, "
        "so convolutions will fail; run: pip install 'nvidia-cudnn-cu12<9.11'"
    )


def expects_gpus() -> bool:
    """Whether this host has a driver, and the user has not hidden every GPU on purpose."""
    hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    return not hidden and bool(_library() or glob.glob("/dev/nvidia[0-9]*"))


def advice(built_with_cuda: bool) -> str:
    """What to do when there is a driver, but TensorFlow finds no GPU."""
    if not built_with_cuda:
        return "this TensorFlow was built without CUDA, as its wheels for ARM are; a GPU needs another build"
    if _count():
        return "TensorFlow lacks CUDA's libraries; in the checkout, run: pip install '.[cuda]'"
    return "the driver offers this process no GPU; check nvidia-smi, CUDA_VISIBLE_DEVICES and the job's GPUs"


def identities() -> list[bytes]:
    """The UUID of each visible GPU. Indices would not do, since Slurm numbers every task's GPUs from 0."""
    uuids = [ctypes.create_string_buffer(16) for _ in range(_count())]
    for index, uuid in enumerate(uuids):
        _call("cuDeviceGetUuid_v2", uuid, index)
    return [uuid.raw for uuid in uuids]


def opened() -> list[int]:
    """The visible GPUs that this process already works on."""
    states = [ctypes.c_int() for _ in range(_count())]
    for index, active in enumerate(states):
        _call("cuDevicePrimaryCtxGetState", index, ctypes.byref(ctypes.c_uint()), ctypes.byref(active))
    return [index for index, active in enumerate(states) if active.value]

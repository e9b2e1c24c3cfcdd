"""The C allocator's part in --save_memory."""

from __future__ import annotations

import ctypes
import platform

_M_ARENA_MAX = -8


def share_one_heap() -> None:
    """glibc gives each thread a heap, in which the holes of freed activations serve no other thread.

    Call it before TensorFlow starts its threads.
    """
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)

"""Tunes glibc's allocator, from which TensorFlow takes every tensor on a CPU."""

from __future__ import annotations

import ctypes
import os
import platform

_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8


def keep_one_heap() -> None:
    """One heap for all threads and all sizes, which never shrinks. Call it before TensorFlow starts its threads.

    Otherwise large tensors go back to the system when they are freed, and each step faults them in again; and
    the holes in one thread's heap serve no other. A user who tunes the allocator gets what they ask for.
    """
    tuned = any(name.startswith("MALLOC_") for name in os.environ) or "malloc" in os.environ.get(
        "GLIBC_TUNABLES", ""
    )
    if platform.libc_ver()[0] == "glibc" and not tuned:
        for option, value in ((_M_ARENA_MAX, 1), (_M_MMAP_MAX, 0), (_M_TRIM_THRESHOLD, -1)):
            ctypes.CDLL(None).mallopt(option, value)

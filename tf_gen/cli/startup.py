"""Starts TensorFlow quickly and quietly, with glibc's allocator tuned for it."""

from __future__ import annotations

import ctypes
import gc
import os
import platform
import sys
from typing import Any

from tf_gen.api.quiet import without_chatter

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


# Building a graph makes millions of objects that all stay alive.
_ALLOCATIONS_BETWEEN_COLLECTIONS = 100_000


def _import_quickly() -> None:
    """TensorFlow imports Keras if it can, and the collector keeps rescanning both: half of the start-up."""
    modules: dict[str, Any] = sys.modules
    modules["keras"] = None
    gc.disable()
    try:
        import tf_gen.compat  # noqa: F401
    finally:
        del modules["keras"]
        gc.freeze()
        gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
        gc.enable()


def start_tensorflow(find_gpus: bool = True) -> None:
    """Finding the GPUs fixes which are visible. Put that off if a flag that chooses them has yet to be read."""
    # Otherwise the first session of a process decides how many threads an operation gets in every later one.
    os.environ.setdefault("TF_OVERRIDE_GLOBAL_THREADPOOL", "1")
    if "tensorflow" in sys.modules:
        return
    keep_one_heap()
    quiet = "TF_CPP_MIN_LOG_LEVEL" not in os.environ
    with without_chatter():
        _import_quickly()
        from tf_gen.compat import tf
        from tf_gen.parallel.devices import Devices

        if find_gpus:
            Devices.find()  # looking for GPUs is noisy too
        if quiet:
            tf.logging.set_verbosity(tf.logging.ERROR)

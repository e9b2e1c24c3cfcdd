"""Starts TensorFlow quickly and quietly, with glibc's allocator tuned for it."""

from __future__ import annotations

import ctypes
import gc
import os
import platform
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

from tf_gen.parallel import driver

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


_GPU_WARNING = re.compile(r"^(\S+ \S+ )?[WEF][\d ].*(gpu|cuda|cudnn)", re.IGNORECASE)
# Building a graph makes millions of objects that all stay alive.
_ALLOCATIONS_BETWEEN_COLLECTIONS = 100_000
# A process of its own, since an abort runs no Python. Unless it is dismissed, it prints what was diverted.
_WITNESS = "import os, sys; os.read(0, 1) or sys.stderr.buffer.write(os.pread(1, 1 << 20, 0))"


def gpu_warnings(chatter: str, has_gpu: bool) -> list[str]:
    return [line for line in chatter.splitlines() if has_gpu and _GPU_WARNING.match(line)]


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


@contextmanager
def _only_gpu_warnings(has_gpu: bool) -> Iterator[None]:
    """Some chatter comes before any log level applies, so the file descriptor itself is diverted."""
    sys.stderr.flush()
    terminal, witness_line = os.dup(2), [sys.executable, "-IS", "-c", _WITNESS]
    with (
        tempfile.TemporaryFile() as diverted,
        subprocess.Popen(
            witness_line, stdin=subprocess.PIPE, stdout=diverted, start_new_session=True
        ) as witness,
    ):
        os.dup2(diverted.fileno(), 2)
        try:
            yield
        finally:
            sys.stderr.flush()
            os.dup2(terminal, 2)
            os.close(terminal)
        witness.communicate(b".")
        diverted.seek(0)
        for line in gpu_warnings(diverted.read().decode(errors="replace"), has_gpu):
            print(line, file=sys.stderr)


def without_chatter() -> AbstractContextManager[None]:
    """Silence the import of TensorFlow. A user who sets TF_CPP_MIN_LOG_LEVEL gets what they ask for."""
    if "TF_CPP_MIN_LOG_LEVEL" in os.environ:
        return nullcontext()
    has_gpu = driver.expects_gpus()
    os.environ["TF_CPP_MIN_LOG_LEVEL"] = "1" if has_gpu else "2"
    return _only_gpu_warnings(has_gpu)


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

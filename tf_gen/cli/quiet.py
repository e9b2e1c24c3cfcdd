"""Starts TensorFlow quickly and without its chatter, but with its warnings about a GPU that it found."""

from __future__ import annotations

import gc
import glob
import os
import re
import sys
import tempfile
from typing import Any

from tf_gen.cli.allocator import keep_one_heap

_GPU_WARNING = re.compile(r"^(\S+ \S+ )?[WEF][\d ].*(gpu|cuda|cudnn)", re.IGNORECASE)
# Building a graph makes millions of objects that all stay alive.
_ALLOCATIONS_BETWEEN_COLLECTIONS = 100_000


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


def start_tensorflow() -> None:
    """A user who sets TF_CPP_MIN_LOG_LEVEL gets what they ask for."""
    if "tensorflow" in sys.modules:
        return
    keep_one_heap()
    if "TF_CPP_MIN_LOG_LEVEL" in os.environ:
        _import_quickly()
        return
    has_gpu = bool(glob.glob("/dev/nvidia[0-9]*") or glob.glob("/dev/dxg"))
    os.environ["TF_CPP_MIN_LOG_LEVEL"] = "1" if has_gpu else "2"
    # Some of it is written before any log level applies, so the file descriptor itself is diverted.
    sys.stderr.flush()
    terminal = os.dup(2)
    with tempfile.TemporaryFile() as diverted:
        os.dup2(diverted.fileno(), 2)
        try:
            _import_quickly()
            from tf_gen.compat import tf

            tf.config.list_physical_devices()
            tf.logging.set_verbosity(tf.logging.ERROR)
        finally:
            sys.stderr.flush()
            os.dup2(terminal, 2)
            os.close(terminal)
        diverted.seek(0)
        for line in gpu_warnings(diverted.read().decode(errors="replace"), has_gpu):
            print(line, file=sys.stderr)

"""Imports TensorFlow without its start-up messages, but with its warnings about a GPU that it found."""

from __future__ import annotations

import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from tf_gen.parallel import driver

_GPU_WARNING = re.compile(r"^(\S+ \S+ )?[WEF][\d ].*(gpu|cuda|cudnn)", re.IGNORECASE)
# If TensorFlow aborts in its import, no Python runs here. This second process then prints the diverted text.
_WITNESS = "import os, sys; os.read(0, 1) or sys.stderr.buffer.write(os.pread(1, 1 << 20, 0))"


def gpu_warnings(chatter: str, has_gpu: bool) -> list[str]:
    return [line for line in chatter.splitlines() if has_gpu and _GPU_WARNING.match(line)]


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


def import_tensorflow() -> None:
    """Import it quietly for a Python program. The environment and the choice of GPUs stay the program's own."""
    if "tensorflow" in sys.modules or "TF_CPP_MIN_LOG_LEVEL" in os.environ:
        return
    try:
        with without_chatter():
            from tf_gen.compat import tf

            if not driver.expects_gpus():
                tf.config.list_physical_devices()  # The first search for GPUs reports that there is no driver.
    finally:
        del os.environ["TF_CPP_MIN_LOG_LEVEL"]

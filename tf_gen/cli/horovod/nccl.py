"""What Horovod's build must be told in order to sum gradients with NCCL."""

from __future__ import annotations

import importlib.metadata
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tf_gen.cli.horovod.toolkit import Driver, find_toolkit
from tf_gen.cli.horovod.tools import run_pip, search_path

_WHEEL = "nvidia-nccl-cu12"


def find_nccl() -> Path | None:
    """The NCCL that TensorFlow itself loads, installed if need be; or None if the user has named another."""
    if "HOROVOD_NCCL_HOME" in os.environ or "HOROVOD_NCCL_LIB" in os.environ:
        return None
    run_pip("Installing NCCL", "install", _WHEEL)
    return Path(str(importlib.metadata.distribution(_WHEEL).locate_file("nvidia/nccl")))


@contextmanager
def nccl_variables(home: Path | None, driver: Driver | None, scratch: Path) -> Iterator[dict[str, str]]:
    toolkit = find_toolkit(driver, scratch)
    variables = {
        "HOROVOD_GPU_OPERATIONS": "NCCL",
        "HOROVOD_CUDA_HOME": str(toolkit),
        # Horovod asks the nvcc on PATH which GPUs to compile for.
        "PATH": os.pathsep.join([str(toolkit / "bin"), search_path()]),
    }
    if home is None:
        yield variables
        return
    # CMake looks for the library under a name that the wheel lacks, and records the folder in which it finds it.
    link = home / "lib/libnccl.so"
    link.unlink(missing_ok=True)
    link.symlink_to("libnccl.so.2")
    try:
        yield {**variables, "HOROVOD_NCCL_HOME": str(home), "HOROVOD_NCCL_LINK": "SHARED"}
    finally:
        link.unlink()

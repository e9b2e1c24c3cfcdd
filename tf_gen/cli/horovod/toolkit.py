"""Finds or fetches a CUDA compiler whose code this host can run. Horovod has a few kernels of its own.

NVIDIA's wheels hold a whole compiler only from CUDA 13 on. Its code needs driver 580 and a GPU from Turing on,
whereas TensorFlow's CUDA 12 also runs on older ones.
"""

from __future__ import annotations

import logging
import os
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from tf_gen.cli.horovod.tools import find_tool, run_pip, run_tool
from tf_gen.errors import UserError
from tf_gen.parallel.driver import TURING, capabilities, cuda_version

log = logging.getLogger(__name__)

_WHEELS = "cuda-toolkit[nvcc,nvvm,crt,cudart,cccl]==13.0.*"
_CONDA_PACKAGES = ("cuda-version=12", "cuda-nvcc-impl", "cuda-cudart-dev", "cuda-cudart-static")


@dataclass(frozen=True)
class Driver:
    # The newest major version of CUDA that the driver and all its GPUs run.
    newest_cuda: int

    @classmethod
    def find(cls) -> Driver | None:
        if (version := cuda_version()) is None:
            return None
        return cls(min(version, 12) if min(capabilities(), default=TURING) < TURING else version)


def _installed_toolkits() -> list[Path]:
    nvcc = find_tool("nvcc")
    homes = [os.environ.get("CUDA_HOME"), nvcc and Path(nvcc).resolve().parents[1], "/usr/local/cuda"]
    # A folder such as /usr/local may hold only a script that calls the real compiler.
    parts = ("bin/nvcc", "nvvm", "include/cuda_runtime.h")
    return [Path(home) for home in homes if home and all(Path(home, part).exists() for part in parts)]


def _major_version(home: Path) -> int:
    found = re.search(r"release (\d+)", run_tool("nvcc --version", [str(home / "bin/nvcc"), "--version"]))
    return int(found[1]) if found else 0


def _from_wheels(folder: Path) -> Path:
    log.info("Fetching the compiler of CUDA 13 from NVIDIA's wheels.")
    run_pip("Fetching the CUDA compiler", "install", "--target", str(folder), _WHEELS)
    home = folder / "nvidia/cu13"
    # A wheel cannot hold the links under which nvcc and CMake look for the runtime.
    (home / "lib64").symlink_to("lib")
    (home / "lib/libcudart.so").symlink_to("libcudart.so.13")
    return home


def _from_conda_forge(folder: Path) -> Path:
    conda = next(filter(None, map(find_tool, ("micromamba", "mamba", "conda"))), None)
    if conda is None:
        raise UserError(
            "Horovod's NCCL build needs the nvcc of CUDA 12 on this host. Put it on PATH (`module load cuda`), or "
            "install micromamba or conda, with which it is fetched. With --no_nccl, gradients go through the host."
        )
    log.info("Fetching the compiler of CUDA 12 from conda-forge.")
    options = ("--yes", "--prefix", str(folder), "--override-channels", "--channel", "conda-forge")
    run_tool("Fetching the CUDA compiler", [conda, "create", *options, *_CONDA_PACKAGES])
    # CMake looks for the headers and the runtime beside bin/.
    (target,) = folder.glob("targets/*")
    shutil.copytree(target / "include", folder / "include", dirs_exist_ok=True)
    (folder / "lib64").symlink_to(target / "lib")
    return folder


def find_toolkit(driver: Driver | None, scratch: Path) -> Path:
    """The folder that holds bin/nvcc. What must be fetched goes into `scratch`, since only the build needs it."""
    if "HOROVOD_CUDA_HOME" in os.environ:
        return Path(os.environ["HOROVOD_CUDA_HOME"])
    for home in _installed_toolkits():
        if driver is None or _major_version(home) <= driver.newest_cuda:
            return home
    return _from_wheels(scratch) if driver is None or driver.newest_cuda >= 13 else _from_conda_forge(scratch)

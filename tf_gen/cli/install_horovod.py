"""`install_horovod`: build Horovod into the active environment, for its TensorFlow, its MPI and the host's GPUs.

Horovod cannot be an ordinary dependency: pip's isolated build finds no TensorFlow.
"""

from __future__ import annotations

import argparse
import hashlib
import importlib.metadata
import logging
import os
import re
import runpy
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from tf_gen.cli.command import run_command
from tf_gen.errors import UserError
from tf_gen.parallel.driver import TURING, capabilities, cuda_version

log = logging.getLogger(__name__)


def search_path() -> str:
    """PATH with this environment first, so that its own MPI wins over the system's."""
    return os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", "")])


def find_tool(name: str) -> str | None:
    return shutil.which(name, path=search_path())


def missing_prerequisites() -> list[str]:
    missing = [tool for tool in ("g++", "make", "cmake") if not find_tool(tool)]
    if not Path(sysconfig.get_path("include"), "Python.h").exists():
        missing.append("python3-dev")
    return missing


def run_tool(what: str, command: Sequence[str], timeout: float | None = None, **variables: str) -> str:
    """Return the program's standard output. After a failure, all that it wrote is left in a file."""
    environment = {**os.environ, "PATH": search_path(), **variables}
    try:
        done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=timeout)
    except subprocess.TimeoutExpired as error:
        raise UserError(f"{what} did not end within {timeout} seconds.") from error
    if done.returncode:
        with tempfile.NamedTemporaryFile("w", prefix="install_horovod-", suffix=".log", delete=False) as file:
            file.write(done.stdout + done.stderr)
        raise UserError(f"{what} failed with status {done.returncode}. Its output is in {file.name}.")
    return done.stdout


def run_pip(what: str, *arguments: str, **variables: str) -> None:
    run_tool(what, [sys.executable, "-m", "pip", *arguments], None, **variables)


# Only Horovod's XLA file includes these, which have moved or no longer compile. All its code stands under
# `#if HAVE_GPU`, and serves an all-reduce inside a compiled function. Ours are outside.
_XLA_HEADERS = (
    "tf2xla/xla_op_kernel.h",
    "tf2xla/xla_op_registry.h",
    "xla/client/xla_builder.h",
    "xla/shape.h",
    "xla/xla_data.pb.h",
    "xla/service/custom_call_target_registry.h",
    "xla/service/hlo.pb.h",
)
_WITHOUT_XLA_OPERATIONS = "#undef HAVE_GPU\n"

# Horovod declares AsGpuStreamValue, then includes this header, and expects TensorFlow's library to export the
# function. Since 2.16 a stream gives its CUDA handle itself.
_STREAM_HEADER = "xla/stream_executor/stream.h"
_STREAM = """\
#if TENSORFLOW_VERSION < 2016000000
#include_next "tensorflow/compiler/xla/stream_executor/stream.h"
#else
#include <xla/stream_executor/stream.h>

namespace stream_executor::gpu {
inline GpuStreamHandle AsGpuStreamValue(Stream* stream) {
  return static_cast<GpuStreamHandle>(stream->platform_specific_handle().stream);
}
}
#endif
"""


def write_headers(folder: Path) -> None:
    for name, text in {
        **dict.fromkeys(_XLA_HEADERS, _WITHOUT_XLA_OPERATIONS),
        _STREAM_HEADER: _STREAM,
    }.items():
        path = folder / "tensorflow/compiler" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)


# NVIDIA's wheels hold a whole compiler only from CUDA 13 on. Its code needs driver 580 and a GPU from Turing on,
# whereas TensorFlow's CUDA 12 also runs on older ones.
_CUDA_WHEELS = "cuda-toolkit[nvcc,nvvm,crt,cudart,cccl]==13.0.*"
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
    run_pip("Fetching the CUDA compiler", "install", "--target", str(folder), _CUDA_WHEELS)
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


_NCCL_WHEEL = "nvidia-nccl-cu12"


def find_nccl() -> Path | None:
    """The NCCL that TensorFlow itself loads, installed if need be; or None if the user has named another."""
    if "HOROVOD_NCCL_HOME" in os.environ or "HOROVOD_NCCL_LIB" in os.environ:
        return None
    run_pip("Installing NCCL", "install", _NCCL_WHEEL)
    return Path(str(importlib.metadata.distribution(_NCCL_WHEEL).locate_file("nvidia/nccl")))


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


HOROVOD = "horovod==0.28.1"
# horovodrun imports distutils, which only setuptools supplies from Python 3.12 on.
HOROVOD_NEEDS = ("setuptools", "wheel", "packaging", "cloudpickle", "psutil", "pyyaml", "cffi")
NCCL_TEST = "import horovod.tensorflow as hvd; assert hvd.nccl_built()"
SELF_TEST = """
from tf_gen.parallel.cluster import join_cluster
cluster = join_cluster("horovod")
assert cluster.collect(cluster.rank) == [0, 1]
assert cluster.broadcast(cluster.rank + 7) == 7
"""
SELF_TEST_SECONDS = 300


@dataclass(frozen=True)
class Target:
    """What a wheel is built for, beside this Python and this TensorFlow. It holds the libraries' absolute paths."""

    mpi_compiler: str | None
    with_nccl: bool
    nccl_home: Path | None
    driver: Driver | None

    def __str__(self) -> str:
        backend = (
            f"the MPI of {self.mpi_compiler}" if self.mpi_compiler else "Gloo only (no mpicxx was found)"
        )
        return f"{backend}, {'with' if self.with_nccl else 'without'} NCCL"


def _tensorflow() -> importlib.metadata.Distribution:
    return importlib.metadata.distribution(importlib.metadata.packages_distributions()["tensorflow"][0])


def _tensorflow_has_cuda() -> bool:
    path = _tensorflow().locate_file("tensorflow/python/platform/build_info.py")
    return runpy.run_path(str(path))["build_info"]["is_cuda_build"]


def find_target(nccl: bool | None) -> Target:
    """Choose what to build for. Unless `nccl` decides, NCCL is used where there is an NVIDIA driver."""
    driver = Driver.find()
    if nccl is None:
        # A user who sets Horovod's own variable has chosen already.
        chosen = os.environ.get("HOROVOD_GPU_OPERATIONS")
        nccl = chosen == "NCCL" if chosen else driver is not None and _tensorflow_has_cuda()
    if nccl and not _tensorflow_has_cuda():
        raise UserError(f"NCCL needs a TensorFlow with CUDA, and this {_tensorflow().name} has none.")
    return Target(find_tool("mpicxx"), nccl, find_nccl() if nccl else None, driver if nccl else None)


def _wheel_folder(cache: Path, target: Target) -> Path:
    mpirun = target.mpi_compiler and find_tool("mpirun")
    mpi_version = run_tool("mpirun --version", [mpirun, "--version"]) if mpirun else ""
    options = sorted(item for item in os.environ.items() if item[0].startswith("HOROVOD_"))
    identity: tuple = (HOROVOD, sysconfig.get_config_var("SOABI"), target.mpi_compiler, mpi_version, options)
    if target.with_nccl:
        identity += (target,)
    digest = hashlib.sha256(repr(identity).encode()).hexdigest()
    return cache / f"tensorflow-{_tensorflow().version}-{digest[:12]}"


def _build(folder: Path, target: Target) -> None:
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        write_headers(scratch / "headers")
        variables = {
            "CXXFLAGS": f"-iquote {scratch / 'headers'} {os.environ.get('CXXFLAGS', '')}",
            "MAKEFLAGS": f"-j{min(os.cpu_count() or 1, 8)}",
            "CMAKE_POLICY_VERSION_MINIMUM": "3.5",  # CMake 4 rejects the bundled Gloo otherwise
            "HOROVOD_WITH_TENSORFLOW": "1",
            "HOROVOD_WITHOUT_PYTORCH": "1",
            "HOROVOD_WITHOUT_MXNET": "1",
            "HOROVOD_WITH_GLOO": "1",
            "HOROVOD_WITH_MPI" if target.mpi_compiler else "HOROVOD_WITHOUT_MPI": "1",
        }
        if target.with_nccl:
            variables |= stack.enter_context(
                nccl_variables(target.nccl_home, target.driver, scratch / "cuda")
            )
        minutes = 10 if target.with_nccl else 5
        log.info("Building %s for %s. This takes about %d minutes on 2 cores.", HOROVOD, target, minutes)
        options = ("--no-cache-dir", "--no-deps", "--no-build-isolation")
        run_pip("Building Horovod", "wheel", *options, HOROVOD, "-w", str(folder), **variables)


def install(cache: Path, rebuild: bool, self_test: bool, nccl: bool | None = None) -> None:
    target = find_target(nccl)
    folder = _wheel_folder(cache, target)
    must_build = rebuild or not any(folder.glob("horovod-*.whl"))
    if must_build and (missing := missing_prerequisites()):
        raise UserError(f"Building Horovod needs more tools. On Debian: apt-get install {' '.join(missing)}")
    run_pip("Installing Horovod's own requirements", "install", *HOROVOD_NEEDS)
    if must_build:
        _build(folder, target)
    wheel = next(folder.glob("horovod-*.whl"))
    log.info("Installing %s", wheel)
    run_pip("Installing Horovod", "install", "--force-reinstall", "--no-deps", str(wheel))
    if target.with_nccl:
        run_tool("Loading Horovod with NCCL", [sys.executable, "-c", NCCL_TEST], SELF_TEST_SECONDS)
        log.info("Horovod's library loads, with NCCL.")
    if self_test:
        horovodrun = str(Path(sysconfig.get_path("scripts"), "horovodrun"))
        command = [horovodrun, "-np", "2", sys.executable, "-c", SELF_TEST]
        # A host may have one GPU, or busy ones, and these values stay on the host anyway.
        run_tool("The test with two ranks", command, SELF_TEST_SECONDS, CUDA_VISIBLE_DEVICES="")
        log.info("Horovod works: two ranks exchanged values.")


def main(argv: Sequence[str] | None = None) -> int:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tf_gen" / "horovod"
    parser = argparse.ArgumentParser(
        prog="install_horovod",
        description="Build Horovod for this environment's TensorFlow and MPI, with NCCL if there is an NVIDIA driver.",
    )
    parser.add_argument("--cache", type=Path, default=cache, help=f"where wheels are kept (default: {cache})")
    parser.add_argument("--rebuild", action="store_true", help="build even if a fitting wheel was kept")
    parser.add_argument("--no_test", action="store_true", help="skip the test with two ranks")
    nccl = parser.add_mutually_exclusive_group()
    nccl.add_argument(
        "--nccl", action="store_true", default=None, help="use NCCL even with no driver, as on a login node"
    )
    nccl.add_argument("--no_nccl", dest="nccl", action="store_false", help="sum gradients on the host")
    arguments = parser.parse_args(argv)
    return run_command(
        parser.prog,
        lambda: install(arguments.cache, arguments.rebuild, not arguments.no_test, arguments.nccl),
    )

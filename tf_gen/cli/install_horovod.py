"""`install_horovod`: build Horovod into the active environment, for its TensorFlow and its MPI.

Horovod cannot be an ordinary dependency: pip's isolated build finds no TensorFlow.
"""

from __future__ import annotations

import argparse
import hashlib
import importlib.metadata
import logging
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Sequence
from pathlib import Path

from tf_gen.cli.command import run_command
from tf_gen.errors import UserError

log = logging.getLogger(__name__)

HOROVOD = "horovod==0.28.1"
# horovodrun imports distutils, which only setuptools supplies from Python 3.12 on.
HOROVOD_NEEDS = ("setuptools", "wheel", "packaging", "cloudpickle", "psutil", "pyyaml", "cffi")
# Horovod's XLA file includes these, but uses them only in a GPU build. They have moved or no
# longer compile in recent TensorFlow releases, so a CPU build finds empty ones first.
XLA_HEADERS = (
    "tf2xla/xla_op_kernel.h",
    "tf2xla/xla_op_registry.h",
    "xla/client/xla_builder.h",
    "xla/shape.h",
    "xla/xla_data.pb.h",
    "xla/service/custom_call_target_registry.h",
    "xla/service/hlo.pb.h",
)
SELF_TEST = """
from tf_gen.parallel.cluster import join_cluster
cluster = join_cluster("horovod")
assert cluster.collect(cluster.rank) == [0, 1]
assert cluster.broadcast(cluster.rank + 7) == 7
"""
SELF_TEST_SECONDS = 300


def search_path() -> str:
    """PATH with this environment first, so that its own MPI wins over the system's."""
    return os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", "")])


def missing_prerequisites() -> list[str]:
    missing = [tool for tool in ("g++", "make", "cmake") if not shutil.which(tool, path=search_path())]
    if not Path(sysconfig.get_path("include"), "Python.h").exists():
        missing.append("python3-dev")
    return missing


def _run(what: str, command: Sequence[str], timeout: float | None = None, **variables: str) -> str:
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


def _pip(what: str, *arguments: str, **variables: str) -> None:
    _run(what, [sys.executable, "-m", "pip", *arguments], None, **variables)


def _wheel_folder(cache: Path, mpi_compiler: str | None) -> Path:
    """A wheel belongs to one Python, one TensorFlow and one MPI, whose absolute path it holds."""
    tensorflow = importlib.metadata.version(importlib.metadata.packages_distributions()["tensorflow"][0])
    mpirun = mpi_compiler and shutil.which("mpirun", path=search_path())
    mpi_version = _run("mpirun --version", [mpirun, "--version"]) if mpirun else ""
    options = sorted(item for item in os.environ.items() if item[0].startswith("HOROVOD_"))
    identity = repr((HOROVOD, sysconfig.get_config_var("SOABI"), mpi_compiler, mpi_version, options))
    return cache / f"tensorflow-{tensorflow}-{hashlib.sha256(identity.encode()).hexdigest()[:12]}"


def _build(folder: Path, with_mpi: bool) -> None:
    with tempfile.TemporaryDirectory() as shim:
        if "HOROVOD_GPU_OPERATIONS" not in os.environ:
            for header in XLA_HEADERS:
                path = Path(shim, "tensorflow/compiler", header)
                path.parent.mkdir(parents=True, exist_ok=True)
                path.touch()
        variables = {
            "CXXFLAGS": f"-iquote {shim} {os.environ.get('CXXFLAGS', '')}",
            "MAKEFLAGS": f"-j{min(os.cpu_count() or 1, 8)}",
            "CMAKE_POLICY_VERSION_MINIMUM": "3.5",  # CMake 4 rejects the bundled Gloo otherwise
            "HOROVOD_WITH_TENSORFLOW": "1",
            "HOROVOD_WITHOUT_PYTORCH": "1",
            "HOROVOD_WITHOUT_MXNET": "1",
            "HOROVOD_WITH_GLOO": "1",
            "HOROVOD_WITH_MPI" if with_mpi else "HOROVOD_WITHOUT_MPI": "1",
        }
        options = ("--no-cache-dir", "--no-deps", "--no-build-isolation")
        _pip("Building Horovod", "wheel", *options, HOROVOD, "-w", str(folder), **variables)


def install(cache: Path, rebuild: bool, self_test: bool) -> None:
    mpi_compiler = shutil.which("mpicxx", path=search_path())
    folder = _wheel_folder(cache, mpi_compiler)
    must_build = rebuild or not any(folder.glob("horovod-*.whl"))
    if must_build and (missing := missing_prerequisites()):
        raise UserError(f"Building Horovod needs more tools. On Debian: apt-get install {' '.join(missing)}")
    _pip("Installing Horovod's own requirements", "install", *HOROVOD_NEEDS)
    if must_build:
        backend = f"the MPI of {mpi_compiler}" if mpi_compiler else "Gloo only (no mpicxx was found)"
        log.info("Building %s for %s. This takes about 5 minutes on 2 cores.", HOROVOD, backend)
        _build(folder, with_mpi=mpi_compiler is not None)
    wheel = next(folder.glob("horovod-*.whl"))
    log.info("Installing %s", wheel)
    _pip("Installing Horovod", "install", "--force-reinstall", "--no-deps", str(wheel))
    if self_test:
        horovodrun = str(Path(sysconfig.get_path("scripts"), "horovodrun"))
        command = [horovodrun, "-np", "2", sys.executable, "-c", SELF_TEST]
        _run("The test with two ranks", command, SELF_TEST_SECONDS)
        log.info("Horovod works: two ranks exchanged values.")


def main(argv: Sequence[str] | None = None) -> int:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tf_gen" / "horovod"
    parser = argparse.ArgumentParser(
        prog="install_horovod", description="Build Horovod for this environment's TensorFlow and MPI."
    )
    parser.add_argument("--cache", type=Path, default=cache, help=f"where wheels are kept (default: {cache})")
    parser.add_argument("--rebuild", action="store_true", help="build even if a fitting wheel was kept")
    parser.add_argument("--no_test", action="store_true", help="skip the test with two ranks")
    arguments = parser.parse_args(argv)
    return run_command(
        parser.prog, lambda: install(arguments.cache, arguments.rebuild, not arguments.no_test)
    )

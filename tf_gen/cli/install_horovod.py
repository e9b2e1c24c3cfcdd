"""`install_horovod`: build Horovod into the active environment, for its TensorFlow, its MPI and the host's GPUs.

Horovod cannot be an ordinary dependency: pip's isolated build finds no TensorFlow.
"""

from __future__ import annotations

import argparse
import hashlib
import importlib.metadata
import logging
import os
import runpy
import sys
import sysconfig
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from tf_gen.cli.command import run_command
from tf_gen.cli.horovod_build import (
    Driver,
    find_nccl,
    find_tool,
    missing_prerequisites,
    nccl_variables,
    run_pip,
    run_tool,
    write_headers,
)
from tf_gen.errors import UserError

log = logging.getLogger(__name__)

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
    """Unless `nccl` decides, NCCL is used where there is an NVIDIA driver."""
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

"""Check versions, devices, MPI and Horovod, and say what to do about each gap."""

from __future__ import annotations

import argparse
import importlib.metadata
import json
import os
import platform
import shutil
import subprocess
import sys
from collections.abc import Iterator

from tf_gen import __version__
from tf_gen.cli.flags import Parser
from tf_gen.cli.horovod.tools import missing_prerequisites, search_path
from tf_gen.cli.quiet import start_tensorflow
from tf_gen.parallel import driver

# What was checked, what was found, and what to do if that is a gap.
Finding = tuple[str, str, str | None]
_PROBE_SECONDS = 120
_MPI4PY = (
    "import mpi4py; mpi4py.rc.initialize = False; from mpi4py import MPI; print(MPI.Get_library_version())"
)
_HOROVOD = (
    "import horovod, horovod.tensorflow as h; built = dict(MPI=h.mpi_built(), Gloo=h.gloo_built(), "
    "NCCL=h.nccl_built()); print(horovod.__version__, 'with', ', '.join(k for k in built if built[k]))"
)


def add_arguments(parser: Parser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def _version(package: str) -> str | None:
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        return None


def _first_line(*command: str) -> str | None:
    """In a process of its own, since a clash of MPI libraries can end the one that loads them."""
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=_PROBE_SECONDS)
    except (OSError, subprocess.TimeoutExpired):
        return None
    return (
        None if done.returncode else done.stdout.strip("\0 \n").partition("\n")[0].partition(", package")[0]
    )


def _devices() -> Iterator[Finding]:
    start_tensorflow()
    from tf_gen.compat import tf

    yield "tensorflow", tf.__version__, None
    yield "cores", str(os.cpu_count()), None
    gpus = len(tf.config.list_physical_devices("GPU"))
    if gpus or not driver.expects_gpus():
        yield "gpus", str(gpus) if gpus else "none; towers run one after another on the CPU", None
    else:
        yield "gpus", "none, although there is an NVIDIA driver", driver.advice()


def _mpi() -> Iterator[Finding]:
    install = "for several processes, in the checkout: pip install '.[mpi]'"
    path = shutil.which("mpirun", path=search_path())
    launcher = path and _first_line(path, "--version")
    yield "mpirun", f"{launcher} at {path}" if path else "not found", None if path else install
    library = _first_line(sys.executable, "-c", _MPI4PY)
    if library is None:
        yield "mpi4py", "finds no MPI library", install
    else:
        clash = launcher and ("Open" in launcher) != ("Open MPI" in library)
        advice = "mpirun belongs to another MPI; keep one MPI in this environment" if clash else None
        yield "mpi4py", f"{_version('mpi4py')} on {library}", advice


def _horovod() -> Finding:
    if _version("horovod") is None:
        tools = "".join(f", after installing {tool}" for tool in missing_prerequisites())
        return "horovod", "not installed", f"for horovodrun: install_horovod{tools}"
    found = _first_line(sys.executable, "-c", _HOROVOD)
    return (
        "horovod",
        found or "installed, but it does not load",
        None if found else "install_horovod --rebuild",
    )


def _findings() -> Iterator[Finding]:
    yield "tf_gen", __version__, None
    yield "python", f"{platform.python_version()} at {sys.executable}", None
    yield "numpy", _version("numpy") or "unknown", None
    yield from _devices()
    yield from _mpi()
    yield _horovod()
    board = _version("tensorboard")
    yield (
        "tensorboard",
        board or "not installed",
        None if board else "to view the events: pip install tensorboard",
    )


def run(arguments: argparse.Namespace) -> None:
    if arguments.json:
        print(json.dumps({name: {"found": found, "advice": advice} for name, found, advice in _findings()}))
        return
    for name, found, advice in _findings():
        print(f"{name:12} {found}" + (f"\n{'':12} -> {advice}" if advice else ""))

"""Check versions, devices, MPI and Horovod, and say what to do about each gap. --check also tries them out."""

from __future__ import annotations

import argparse
import functools
import importlib.metadata
import itertools
import json
import logging
import os
import platform
import shutil
import subprocess
import sys
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from tf_gen import __version__
from tf_gen.cli.flags import Parser
from tf_gen.cli.install_horovod import missing_prerequisites, search_path
from tf_gen.cli.startup import start_tensorflow
from tf_gen.cli.train import joined
from tf_gen.errors import SettingError
from tf_gen.models import FAMILIES
from tf_gen.parallel import driver
from tf_gen.settings.config import RunConfig

if TYPE_CHECKING:
    from tf_gen.parallel.cluster import Cluster

# What was checked, what was found, and what to do if that is a gap.
Finding = tuple[str, str, str | None]
_PROBE_SECONDS = 120
# Rounding gives about 1e-6, and a ReLU that it tips over can give a thousand times that. A fault gives about 1.
TOLERANCE = 5e-3
_DISAGREES = (
    "the numbers are not the CPU's. Try one GPU at a time (CUDA_VISIBLE_DEVICES) without a launcher; if each "
    "passes, the copies between GPUs or ranks are at fault"
)
_MPI4PY = (
    "import mpi4py; mpi4py.rc.initialize = False; from mpi4py import MPI; print(MPI.Get_library_version())"
)
_HOROVOD = (
    "import horovod, horovod.tensorflow as h; built = dict(MPI=h.mpi_built(), Gloo=h.gloo_built(), "
    "NCCL=h.nccl_built()); print(horovod.__version__, 'with', ', '.join(k for k in built if built[k]))"
)


def add_arguments(parser: Parser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.add_argument(
        "--check",
        nargs="*",
        metavar="FAMILY",
        choices=[family.name for family in FAMILIES],
        help="step a small network of each family (or of these) on every GPU and rank, and compare with the CPU",
    )
    parser.add_argument("--jit", action="store_true", help="with --check: compile the towers with XLA")


def _version(package: str) -> str | None:
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        return None


def _first_line(*command: str) -> str | None:
    """Run the code in a process of its own, since a clash of MPI libraries can end the one that loads them."""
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
    if gpus := tf.config.list_physical_devices("GPU"):
        names = {tf.config.experimental.get_device_details(gpu).get("device_name", "unnamed") for gpu in gpus}
        yield "gpus", f"{len(gpus)} ({', '.join(sorted(names))})", driver.cudnn_mismatch()
    elif not driver.expects_gpus():
        yield "gpus", "none; towers run one after another on the CPU", None
    else:
        yield "gpus", "none, although there is an NVIDIA driver", driver.advice(tf.test.is_built_with_cuda())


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


def _checks(names: list[str], jit: bool, cluster: Cluster) -> Iterator[Finding]:
    """Every rank takes part, and gets the same findings."""
    from tf_gen.parallel.cluster import Cluster
    from tf_gen.parallel.devices import Devices
    from tf_gen.parallel.towers import Towers
    from tf_gen.training.check import try_steps

    devices = Devices.find(cluster.local_rank, cluster.local_size)
    towers = Towers(max(cluster.collect(len(devices.names))), devices.names, cluster, seed=0)
    is_reference = towers.total == 1 and not devices.gpus and not jit
    yield "check", towers.describe() + (", compiled with XLA" if jit else ""), None
    for family in (family for family in FAMILIES if family.name in names or not names):
        trial = try_steps(family.training, {"nr_gpu": towers.count, "jit": jit}, cluster, devices)
        on_cpu = functools.partial(
            try_steps, family.training, {"nr_gpu": towers.total}, Cluster(), Devices(("/cpu:0",))
        )
        reference = trial if is_reference else cluster.from_chief(on_cpu)
        distances = cluster.collect(trial.distance(reference))
        agrees, found = all(x <= TOLERANCE for x in distances), f"{trial.images_per_second:7.0f} images/s"
        if not is_reference:
            found += f", CPU {reference.images_per_second:7.0f}, difference {max(distances):.0e}"
        advice = "the numbers are not finite" if is_reference else _DISAGREES
        yield family.name, f"{'ok' if agrees else 'FAILED':6} {found}", None if agrees else advice


def _show(findings: Iterable[Finding], as_json: bool) -> None:
    if as_json:
        print(json.dumps({name: {"found": found, "advice": advice} for name, found, advice in findings}))
        return
    for name, found, advice in findings:
        print(f"{name:12} {found}" + (f"\n{'':12} -> {advice}" if advice else ""), flush=True)


def run(arguments: argparse.Namespace) -> int:
    if arguments.check is None:
        if arguments.jit:
            raise SettingError("--jit goes with --check.")
        _show(_findings(), arguments.json)
        return 0
    with joined("tf_gen doctor", RunConfig()) as cluster:
        logging.getLogger("tf_gen").setLevel(logging.ERROR)  # each family would describe its data
        shown, checks = itertools.tee(_checks(arguments.check, arguments.jit, cluster))
        if cluster.is_chief:
            _show(itertools.chain(_findings(), shown), arguments.json)
        failed = [name for name, _, advice in checks if advice]
        cluster.collect(None)  # a launcher would end rank 0 in mid-line when another rank fails
    return 1 if failed else 0

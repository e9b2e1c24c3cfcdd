"""What the launcher (horovodrun, mpirun or srun) says about this process, and whether it still runs."""

from __future__ import annotations

import importlib.util
import os
import signal
import sys
import threading
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from tf_gen.errors import SettingError

_WATCH_SECONDS = 0.5


@dataclass(frozen=True)
class Launch:
    launcher: str
    rank: int
    size: int

    @property
    def by_horovodrun(self) -> bool:
        return self.launcher.startswith("horovodrun")

    @property
    def by_srun(self) -> bool:
        return self.launcher == "srun"


# Inner launchers first: mpirun inside a Slurm job sets both sets of variables. SLURM_NTASKS is no sign of
# a launcher, since a batch script has it too; SLURM_STEP_NUM_TASKS is set by srun alone. Both srun and MPICH's
# mpirun set PMI_RANK, but only the latter sets MPI_LOCALNRANKS.
_SIGNS = (
    ("horovodrun --gloo", "HOROVOD_RANK", "HOROVOD_SIZE"),
    ("mpirun (Open MPI)", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("mpirun (MPICH)", "PMI_RANK", "PMI_SIZE", "MPI_LOCALNRANKS"),
    ("srun", "SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
    ("the launcher", "PMI_RANK", "PMI_SIZE"),
)
# horovodrun becomes an mpirun, and leaves no trace but these arguments. If they are missed, mpi4py serves.
_HOROVODRUN_SIGNS = {"OMPI_MCA_orte_tag_output": "1", "OMPI_MCA_hwloc_base_binding_policy": "none"}


def _is_in_terminal_of_srun(environment: Mapping[str, str]) -> bool:
    """Whether this command was typed into `srun --pty bash`, and has only inherited the variables of task 0.

    An interactive shell puts each command in a process group of its own. A task stays in the task's group.
    """
    return (
        "SLURM_PTY_PORT" in environment
        and environment["SLURM_PROCID"] == "0"
        and environment.get("SLURM_TASK_PID") != str(os.getpgrp())
    )


def find_launch(environment: Mapping[str, str] = os.environ) -> Launch | None:
    for launcher, rank, size, *others in _SIGNS:
        if all(name in environment for name in (rank, size, *others)):
            if launcher == "srun" and _is_in_terminal_of_srun(environment):
                return None
            if _HOROVODRUN_SIGNS.items() <= environment.items() and importlib.util.find_spec("horovod"):
                launcher = "horovodrun"
            return Launch(launcher, int(environment[rank]), int(environment[size]))
    return None


def _parent_of(pid: int) -> int | None:
    try:
        return int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[1])
    except OSError:
        return None


def end_with_horovodrun() -> None:
    """Send this rank SIGTERM when horovodrun ends.

    horovodrun becomes a shell that runs mpirun. A SIGTERM ends that shell alone, and the job would train on.
    """
    mpirun = os.getppid()
    shell = _parent_of(mpirun)
    try:
        if not Path(f"/proc/{shell}/cmdline").read_bytes().startswith(b"/bin/sh\0-c\0mpirun "):
            return
    except OSError:
        return

    def watch() -> None:
        while _parent_of(mpirun) == shell:
            time.sleep(_WATCH_SECONDS)
        os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=watch, daemon=True).start()


def _has_own_open_mpi() -> bool:
    return os.path.isdir(os.path.join(sys.prefix, "share", "openmpi"))


def _check_srun_connects_its_tasks(launch: Launch) -> None:
    # The Open MPI of the `mpi` extra speaks PMIx only.
    if "PMIX_RANK" in os.environ or ("PMI_RANK" in os.environ and not _has_own_open_mpi()):
        return
    raise SettingError(
        f"srun started {launch.size} tasks without PMIx, so MPI cannot connect them. Use `srun --mpi=pmix` "
        "(`--mpi=pmi2` needs the site's own MPI), or one task, or --cluster alone."
    )


def prepare_mpi() -> None:
    """Prepare the environment for MPI's start. Under a foreign launcher, Open MPI would abort or wait for ever."""
    launch = find_launch()
    if "OMPI_COMM_WORLD_SIZE" in os.environ:
        return
    if launch is None or (launch.by_srun and launch.size == 1):
        if "SLURM_STEP_ID" in os.environ:
            # By these, MPI would take a lone process for one of srun's tasks.
            for name in [name for name in os.environ if name.startswith(("SLURM_STEP_ID", "PMI_", "PMIX_"))]:
                del os.environ[name]
    elif launch.by_srun:
        _check_srun_connects_its_tasks(launch)
    os.environ.setdefault("OMPI_MCA_ess_singleton_isolated", "1")
    if _has_own_open_mpi():  # the wheel's mpirun sets this
        os.environ.setdefault("OPAL_PREFIX", sys.prefix)

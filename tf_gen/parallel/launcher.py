"""What the launcher (horovodrun, mpirun or srun) says about this process, through its environment."""

from __future__ import annotations

import importlib.util
import os
from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Launch:
    launcher: str
    rank: int
    size: int

    @property
    def by_horovodrun(self) -> bool:
        return self.launcher.startswith("horovodrun")


# Inner launchers first: mpirun inside a Slurm job sets both sets of variables. SLURM_NTASKS is no sign of
# a launcher, since a batch script has it too; SLURM_STEP_NUM_TASKS is set by srun alone.
_SIGNS = (
    ("horovodrun --gloo", "HOROVOD_RANK", "HOROVOD_SIZE"),
    ("mpirun (Open MPI)", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("mpirun (MPICH) or srun", "PMI_RANK", "PMI_SIZE"),
    ("srun", "SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
)
# horovodrun becomes an mpirun, and leaves no trace but these arguments. If they are missed, mpi4py serves.
_HOROVODRUN_SIGNS = {"OMPI_MCA_orte_tag_output": "1", "OMPI_MCA_hwloc_base_binding_policy": "none"}


def find_launch(environment: Mapping[str, str] = os.environ) -> Launch | None:
    for launcher, rank, size in _SIGNS:
        if rank in environment and size in environment:
            if _HOROVODRUN_SIGNS.items() <= environment.items() and importlib.util.find_spec("horovod"):
                launcher = "horovodrun"
            return Launch(launcher, int(environment[rank]), int(environment[size]))
    return None

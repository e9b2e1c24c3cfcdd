import json

import numpy as np
import pytest

from tests.support import assert_same_arrays, finish, spawn

MPIRUN = ("mpirun", "--bind-to", "none", "-np", "2")
HOROVODRUN = ("horovodrun", "-np", "2")
LAUNCHERS = [
    pytest.param(MPIRUN, id="mpi4py"),
    pytest.param(HOROVODRUN, id="horovod", marks=pytest.mark.horovod),
]


def on_two_ranks(launcher, *jobs, seconds=900):
    """Each job is (family, settings). Returns the launcher's status and output."""
    return finish(spawn("tests.parallel.rank", json.dumps(jobs, default=str), launcher=launcher), seconds)


def assert_ranks_agree(folder):
    assert_same_arrays(*(dict(np.load(f"{folder}.rank{rank}.npz")) for rank in (0, 1)))

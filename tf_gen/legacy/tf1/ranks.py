"""The real Horovod and mpi4py. `sessions.py` gives each Horovod rank its GPU."""

from __future__ import annotations

import functools
from typing import Any

from tf_gen.errors import SettingError
from tf_gen.parallel.launcher import find_launch, prepare_mpi


def amend_mpi4py(_: object) -> None:
    """Prepare for MPI, which starts as the script imports `mpi4py.MPI`."""
    launch = find_launch()
    # Under another MPI's launcher, Open MPI must abort, or each process would train alone.
    if launch is None or launch.by_srun:
        prepare_mpi()


def amend_horovod(horovod: Any) -> None:
    """Check that Horovod sees all the ranks that the launcher started, or each would train alone."""
    init = horovod.init

    @functools.wraps(init)
    def checked_init(*arguments: object, **keywords: object) -> None:
        prepare_mpi()
        init(*arguments, **keywords)
        launch = find_launch()
        # With arguments, the script chooses its ranks itself.
        if launch and launch.size != horovod.size() and not arguments and not keywords:
            raise SettingError(
                f"{launch.launcher} started {launch.size} processes, but Horovod sees {horovod.size()}. "
                "Start the script with horovodrun, or run `install_horovod` again for this MPI."
            )

    horovod.init = checked_init

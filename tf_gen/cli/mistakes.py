"""Prints a user's mistake once, however many ranks meet it."""

from __future__ import annotations

import contextlib
import hashlib
import os
import sys
import tempfile
import time
from pathlib import Path

from tf_gen.parallel.launcher import find_launch

# How much later than another rank may rank 0 meet the same mistake.
_SECONDS_FOR_CHIEF = 10


def _is_first_on_host(line: str) -> bool:
    """srun lets its other tasks run on when one fails, so they learn from a mark that the line is out."""
    step = [os.environ.get(f"SLURM_{name}") for name in ("JOB_ID", "RESTART_COUNT", "STEP_ID")]
    mark = Path(tempfile.gettempdir(), f"tf_gen-{hashlib.sha256(repr([step, line]).encode()).hexdigest()}")
    with contextlib.suppress(OSError):
        try:
            mark.touch(exist_ok=False)
        except FileExistsError:
            return False
    return True


def report_mistake(program: str, mistake: Exception | str) -> None:
    """Rank 0 prints at once, and its failure ends the job. Another rank prints only if it outlives that."""
    line, launch = f"{program}: error: {mistake}", find_launch()
    if launch and launch.size > 1:
        if launch.rank:
            time.sleep(_SECONDS_FOR_CHIEF)
        if launch.by_srun and not _is_first_on_host(line) and launch.rank:
            return
    print(line, file=sys.stderr, flush=True)

"""What every command shares: messages on standard error, and a user's mistake as status 2."""

from __future__ import annotations

import contextlib
import hashlib
import logging
import os
import signal
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from tf_gen.errors import DamagedPicturesError, UserError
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


MISTAKE = 2
INTERRUPTED = 130
# EX_TEMPFAIL: the run resumes from its last checkpoint, so a scheduler may queue it again.
STOPPED_BY_SIGNAL = 75


class _AboveProgressBar(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        from tqdm import tqdm

        prefix = "warning: " if record.levelno >= logging.WARNING else ""
        tqdm.write(prefix + record.getMessage(), file=sys.stderr)


@contextmanager
def unwinding_on_sigterm() -> Iterator[None]:
    """SIGTERM would end the process on the spot, and leave a half-written output behind."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)


def run_command(name: str, action: Callable[[], int | None]) -> int:
    """Run `action` as the command `name`, and return its exit status."""
    logger = logging.getLogger("tf_gen")
    handler, level, propagate = _AboveProgressBar(), logger.level, logger.propagate
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    logger.propagate = False
    try:
        try:
            return action() or 0
        except DamagedPicturesError as error:
            raise error.with_all() from None
    except BrokenPipeError:  # as in `| head`; the interpreter must not flush into it again
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (UserError, OSError) as error:
        report_mistake(name, error)
        return MISTAKE
    except KeyboardInterrupt:
        return INTERRUPTED
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
        logger.propagate = propagate

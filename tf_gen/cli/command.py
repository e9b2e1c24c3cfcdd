"""What every command shares: messages on standard error, and a user's mistake as status 2."""

from __future__ import annotations

import logging
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tf_gen.cli.mistakes import report_mistake
from tf_gen.errors import DamagedPicturesError, UserError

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

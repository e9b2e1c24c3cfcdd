"""What every command shares: messages on standard error, and a user's mistake as status 2."""

from __future__ import annotations

import argparse
import logging
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from tf_gen.api.ranks import INTERRUPTED, MISTAKE, in_cluster, report_mistake
from tf_gen.cli.startup import start_tensorflow
from tf_gen.errors import DamagedPicturesError, UserError
from tf_gen.parallel.launcher import end_with_horovodrun, find_launch
from tf_gen.settings.config import RunConfig

if TYPE_CHECKING:
    from tf_gen.parallel.cluster import Cluster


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


@contextmanager
def ranks(
    program: str, kind: str, settings: type[RunConfig] | None = None, or_alone: bool = False
) -> Iterator[Cluster]:
    """Start TensorFlow, and give this process's cluster. The arguments are those of `in_cluster`."""
    if (launch := find_launch()) and launch.by_horovodrun:
        end_with_horovodrun()
    start_tensorflow()
    with in_cluster(program, kind, settings, or_alone) as cluster:
        yield cluster


def team(cluster: Cluster, arguments: argparse.Namespace) -> Cluster:
    """Ranks that were given different commands, such as a seed and an output each, work apart."""
    commands = cluster.collect((os.getcwd(), repr(arguments)))
    return cluster if len(set(commands)) == 1 else cluster.apart()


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

"""Working as one of several ranks: joining the others, reporting a mistake once, and watching for a hang.

Python runs a signal's handler between two lines of the main thread, so never while that is in a collective.
"""

from __future__ import annotations

import contextlib
import hashlib
import logging
import os
import select
import signal
import socket
import sys
import tempfile
import threading
import time
import traceback
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from tf_gen.errors import SettingError, UserError
from tf_gen.parallel.launcher import find_launch
from tf_gen.settings.config import RunConfig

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


def _exhausted(error: Exception) -> str | None:
    if isinstance(error, MemoryError):
        return "The machine"
    # Only a command that has started TensorFlow can get its errors.
    compat = sys.modules.get("tf_gen.compat")
    if compat and isinstance(error, compat.tf.errors.ResourceExhaustedError):
        return "A GPU" if "GPU" in error.message else "The machine"
    return None


def _is_a_size(flag: str) -> bool:
    """A batch comes first in the advice, since lowering a size changes the model."""
    return "batch" not in flag


@contextmanager
def explaining_memory(kind: type[RunConfig] | None = None, flags: Collection[str] = ()) -> Iterator[None]:
    """A trainer gives its `kind` of settings, and any other command the `flags` that lower its use of memory."""
    try:
        yield
    except Exception as error:
        if (what := _exhausted(error)) is None:
            raise
        settings = kind.options() if kind else {}
        flags = flags or sorted((f"--{k}" for k, x in settings.items() if x.uses_memory), key=_is_a_size)
        advice = f" Lower {' or '.join(flags)}." if flags else ""
        if "nr_gpu" in settings:
            advice += " A smaller batch with a larger --nr_gpu keeps the global batch, even on one device."
        if "save_memory" in settings:
            advice += " --save_memory recomputes activations instead of keeping them."
        raise UserError(f"{what} ran out of memory.{advice}") from error


if TYPE_CHECKING:
    from tf_gen.parallel.cluster import Cluster

log = logging.getLogger(__name__)

REPORT_SECONDS = 300
# After a signal, a wait may last this long, so that a healthy job can end its step and save.
GRACE_SECONDS = 60
_POLL_SECONDS = 0.5


def _watch(cluster: Cluster, signals: socket.socket) -> None:
    signalled, reported = False, None
    while True:
        if select.select([signals], [], [], _POLL_SECONDS)[0]:
            if not (numbers := signals.recv(64)):
                return
            signalled |= signal.SIGTERM in numbers or signal.SIGINT in numbers
        if (since := cluster.waiting_since) is None:
            continue
        waited = time.monotonic() - since
        silence = f"Rank {cluster.rank} has waited {waited:.0f} s for a rank that has not answered"
        if signalled and waited > GRACE_SECONDS:
            log.error("%s. Stopping on the signal, without saving.", silence)
            cluster.abort(STOPPED_BY_SIGNAL)
        if waited > REPORT_SECONDS and since != reported:
            log.error(
                "%s. Unless rank 0 is busy with data or samples, the job hangs; SIGTERM ends it.", silence
            )
            reported = since


@contextmanager
def watching_for_hangs(cluster: Cluster) -> Iterator[None]:
    if cluster.size == 1:
        yield
        return
    signals, wakeup = socket.socketpair()
    wakeup.setblocking(False)
    watchdog = threading.Thread(target=_watch, args=(cluster, signals), daemon=True)
    watchdog.start()
    before = signal.set_wakeup_fd(wakeup.fileno())
    try:
        yield
    finally:
        signal.set_wakeup_fd(before)
        wakeup.close()
        watchdog.join()
        signals.close()


def rank_count(typed: Mapping[str, object]) -> int:
    """The number of ranks that a trainer with these settings will have."""
    launch = find_launch()
    return launch.size if launch and typed.get("cluster") != "alone" else 1


@contextmanager
def in_cluster(
    program: str, kind: str, settings: type[RunConfig] | None = None, or_alone: bool = False
) -> Iterator[Cluster]:
    """Give this process's cluster. An exception within ends all of its ranks.

    `kind` is the value of --cluster, and `settings` are a trainer's. With
    `or_alone`, processes that cannot find one another go on singly.
    """
    from tf_gen.parallel.cluster import join_cluster
    from tf_gen.parallel.devices import Devices

    Devices.find()  # a user's own family has started TensorFlow without claiming this rank's GPUs
    try:
        cluster = join_cluster(kind)
    except SettingError as error:
        if not (or_alone and kind == "auto"):
            raise
        logging.getLogger(__name__).warning("%s", error)
        cluster = join_cluster("alone")
    if not cluster.is_chief:
        logging.getLogger("tf_gen").setLevel(logging.ERROR)
    try:
        with watching_for_hangs(cluster), explaining_memory(settings, () if settings else ["--batch_size"]):
            yield cluster
    except BaseException as error:
        if cluster.size == 1:
            raise
        # The other ranks may be waiting in a collective, so returning would hang the job.
        if isinstance(error, UserError | OSError):
            report_mistake(program, error)
            cluster.abort(MISTAKE)
        if isinstance(error, KeyboardInterrupt):
            cluster.abort(INTERRUPTED)
        traceback.print_exc()
        cluster.abort(1)

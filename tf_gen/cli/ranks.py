"""Starts TensorFlow in a command that may be one of several ranks, and watches for a rank that hangs.

Python runs a signal's handler between two lines of the main thread, so never while that is in a collective.
"""

from __future__ import annotations

import logging
import select
import signal
import socket
import threading
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from tf_gen.cli.command import INTERRUPTED, MISTAKE, STOPPED_BY_SIGNAL, report_mistake
from tf_gen.cli.memory import explaining_memory
from tf_gen.cli.startup import start_tensorflow
from tf_gen.errors import SettingError, UserError
from tf_gen.parallel.launcher import end_with_horovodrun, find_launch
from tf_gen.settings.config import RunConfig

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


@contextmanager
def ranks(
    program: str, kind: str, settings: type[RunConfig] | None = None, or_alone: bool = False
) -> Iterator[Cluster]:
    """Give this process's cluster. An exception within ends all of its ranks.

    `kind` is the value of --cluster, and `settings` are a trainer's. With
    `or_alone`, processes that cannot find one another go on singly.
    """
    if (launch := find_launch()) and launch.by_horovodrun:
        end_with_horovodrun()
    start_tensorflow()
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

"""A thread that reports a rank's long wait for the others, and lets a signal end it.

Python runs a signal's handler between two lines of the main thread, so never while that is in a collective.
"""

from __future__ import annotations

import logging
import select
import signal
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from tf_gen.cli.command import STOPPED_BY_SIGNAL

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

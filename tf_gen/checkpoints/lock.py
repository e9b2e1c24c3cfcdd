"""One job to a run folder, on any file system. A dead job's lock is never in the way."""

from __future__ import annotations

import errno
import os
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import filelock

from tf_gen.errors import UserError

LOCK_NAME = ".lock"
_NO_FLOCK = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)
# A launcher can return while a rank that it killed is still dying.
WAIT_SECONDS = 5.0
# Without flock the lock is a marker file, which its owner keeps touching. One that is left alone for longer
# than NFS caches its times is a dead job's, on whichever host.
BEAT_SECONDS, DEAD_SECONDS = 2.0, 90.0


def _has_died(marker: Path) -> bool:
    """Watch for a change, since the clocks of two hosts need not agree."""
    deadline = time.monotonic() + DEAD_SECONDS
    with suppress(FileNotFoundError):
        first = marker.stat().st_mtime_ns
        while time.monotonic() < deadline:
            time.sleep(BEAT_SECONDS / 2)
            if marker.stat().st_mtime_ns != first:
                return False
        marker.unlink()
    return True


@contextmanager
def _marked(marker: Path) -> Iterator[None]:
    lock, released = filelock.SoftFileLock(marker, timeout=WAIT_SECONDS), threading.Event()

    def beat() -> None:
        while not released.wait(BEAT_SECONDS):
            with suppress(OSError):
                os.utime(marker)

    try:
        lock.acquire()  # which itself removes the marker of a dead process of this host
    except filelock.Timeout:
        if not _has_died(marker):
            raise
        lock.acquire()
    threading.Thread(target=beat, daemon=True).start()
    try:
        yield
    finally:
        released.set()
        lock.release()


@contextmanager
def exclusive(folder: Path, remedy: str = "use another --run_dir") -> Iterator[None]:
    with ExitStack() as held:
        try:
            try:
                held.enter_context(
                    filelock.FileLock(folder / LOCK_NAME, WAIT_SECONDS, fallback_to_soft=False)
                )
            except OSError as error:
                if error.errno not in _NO_FLOCK:
                    raise
                held.enter_context(_marked(folder / ".lock.marker"))
        except filelock.Timeout as error:
            raise UserError(f"Another job is running in {folder}. Stop it, or {remedy}.") from error
        yield

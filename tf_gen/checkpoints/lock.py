"""The lock that keeps a second job out of a folder, on any file system."""

from __future__ import annotations

import errno
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import filelock

from tf_gen.errors import UserError

LOCK_NAME = ".lock"
_NO_FLOCK = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)
# A launcher can return while a rank that it killed is still dying.
WAIT_SECONDS = 5.0
# Without flock the lock is a lease. It must outlast NFS's cache of a file's times, which is up to a minute.
LEASE_SECONDS = 90.0


def _lease(folder: Path) -> filelock.SoftFileLease:
    """A lock that is free at once after a job of this host has died, and on other hosts when it expires."""
    return filelock.SoftFileLease(
        folder / ".lock.lease",
        lease_duration=LEASE_SECONDS,
        heartbeat_interval=LEASE_SECONDS / 10,
        timeout=LEASE_SECONDS + WAIT_SECONDS,
    )


@contextmanager
def exclusive(folder: Path, remedy: str = "use another --run_dir") -> Iterator[None]:
    """Hold the folder's lock, or raise an error that suggests `remedy`."""
    with ExitStack() as held:
        try:
            try:
                held.enter_context(
                    filelock.FileLock(folder / LOCK_NAME, WAIT_SECONDS, fallback_to_soft=False)
                )
            except OSError as error:
                if error.errno not in _NO_FLOCK:
                    raise
                held.enter_context(_lease(folder))
        except filelock.Timeout as error:
            raise UserError(f"Another job is running in {folder}. Stop it, or {remedy}.") from error
        yield

import errno
import os
import subprocess
import sys
import time

import pytest

from tests import toy
from tests.support import ROOT
from tf_gen.checkpoints import lock
from tf_gen.checkpoints.folder import RunFolder
from tf_gen.errors import UserError


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(lock, "WAIT_SECONDS", 0.1)
    monkeypatch.setattr(lock, "LEASE_SECONDS", 1.0)


@pytest.fixture(params=[None, errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP], ids=errno.errorcode.get)
def any_file_system(request, monkeypatch):
    def no_flock(*_):
        raise OSError(request.param, os.strerror(request.param))

    if request.param:
        monkeypatch.setattr("fcntl.flock", no_flock)


def test_a_second_job_is_refused_while_the_first_runs(any_file_system, data, tmp_path):
    with RunFolder(tmp_path).locked(), pytest.raises(UserError, match="Another job"):
        toy.run(tmp_path, data)
    assert toy.run(tmp_path, data, max_steps=1).step == 1


def leave_a_dead_jobs_lease(folder, host):
    job = f"""
import os, pathlib, socket
if {host!r}:
    socket.gethostname = lambda: {host!r}
from tf_gen.checkpoints import lock
lock.LEASE_SECONDS = {lock.LEASE_SECONDS}
with lock._lease(pathlib.Path({str(folder)!r})):
    os._exit(0)
"""
    subprocess.run([sys.executable, "-c", job], check=True, cwd=ROOT)


@pytest.mark.parametrize("any_file_system", [errno.ENOLCK], indirect=True)
@pytest.mark.parametrize(("host", "seconds"), [(None, 60.0), ("another-host", 0.5)])
def test_a_dead_jobs_lease_ends_at_once_on_its_own_host(
    any_file_system, tmp_path, monkeypatch, host, seconds
):
    monkeypatch.setattr(lock, "LEASE_SECONDS", seconds)
    monkeypatch.setattr(lock, "WAIT_SECONDS", 5)
    leave_a_dead_jobs_lease(tmp_path, host)
    assert (tmp_path / ".lock.lease").exists()
    began = time.monotonic()
    with RunFolder(tmp_path).locked():
        has_expired = time.monotonic() - began >= seconds
    assert has_expired == bool(host)

import errno
import os

import pytest

from tests.core import toy
from tf_gen.checkpoints import lock
from tf_gen.checkpoints.folder import RunFolder
from tf_gen.errors import UserError


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(lock, "WAIT_SECONDS", 0.1)
    monkeypatch.setattr(lock, "BEAT_SECONDS", 0.05)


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


def test_the_lock_of_a_job_that_died_on_another_host(any_file_system, tmp_path, monkeypatch):
    monkeypatch.setattr(lock, "DEAD_SECONDS", 0.2)
    for name in (".lock", ".lock.marker"):
        (tmp_path / name).write_text(f"{os.getpid()}\nanother-host\n")
    with RunFolder(tmp_path).locked():
        monkeypatch.setattr(lock, "DEAD_SECONDS", 90)
        with pytest.raises(UserError, match="Another job"), RunFolder(tmp_path).locked():
            pass

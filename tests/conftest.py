import importlib.util
import os

import pytest

from tf_gen.cli.startup import start_tensorflow

os.environ["TF_GEN_OFFLINE"] = "1"
# The workers fill the cores already, and threads that wait for one another only slow small networks down.
for threads in ("TF_NUM_INTRAOP_THREADS", "TF_NUM_INTEROP_THREADS", "OMP_NUM_THREADS"):
    os.environ.setdefault(threads, "1")
start_tensorflow()
pytest.register_assert_rewrite("tests.support", "tests.autoregressive")
pytest_plugins = ["tests.repeatable", "tests.trained"]

from tests.support import Command, write_small_data  # noqa: E402


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    """Runs a command in this process, in the test's own folder."""
    monkeypatch.chdir(tmp_path)
    return Command(capsys)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_small_data(tmp_path_factory.mktemp("data") / "small.npz")


def pytest_runtest_setup(item):
    if item.get_closest_marker("horovod") and importlib.util.find_spec("horovod") is None:
        refuse = pytest.fail if os.environ.get("TF_GEN_REQUIRE_HOROVOD") else pytest.skip
        refuse("Horovod is not installed; `make horovod` builds it")

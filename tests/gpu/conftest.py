import json
import shutil

import pytest

from tests.gpu import stand_in
from tests.support import finish, spawn, subprocess_environment
from tf_gen.compat import tf


class Host:
    """A machine whose GPUs are those of the stand-in driver."""

    def __init__(self, driver):
        self.driver = driver

    def run(self, program, *arguments, gpus=2, launcher=(), cwd=None, **variables):
        """The status and the output."""
        environment = {k: v for k, v in subprocess_environment().items() if k != "CUDA_VISIBLE_DEVICES"}
        environment |= {"LD_LIBRARY_PATH": str(self.driver), "STAND_IN_GPUS": str(gpus), **variables}
        return finish(spawn(program, *arguments, launcher=launcher, env=environment, cwd=cwd), 1200)

    def watch(self, folder, *commands, **keywords):
        """The output; and by rank, what `watch` saw of each command."""
        status, output = self.run("tests.gpu.watch", folder / "seen", *commands, cwd=folder, **keywords)
        assert status == 0, output
        ranks = [json.loads(path.read_text()) for path in sorted(folder.glob("seen.*.json"))]
        assert {entry["status"] for entries in ranks for entry in entries} == {0}, output
        return output, ranks


@pytest.fixture(scope="session")
def host(tmp_path_factory):
    if not (tf.test.is_built_with_cuda() and shutil.which("gcc") and stand_in.names_that_tensorflow_loads()):
        pytest.skip("The stand-in driver needs gcc, and a recent TensorFlow that was built for CUDA")
    return Host(stand_in.build(tmp_path_factory.mktemp("driver")))

"""What each rank runs: `python -m tests.parallel.rank JOBS`, with JOBS a JSON list of [family, settings].

It trains as the commands do, and each rank leaves its own last variables in `<run_dir>.rank<r>.npz`.
"""

import json
import sys
from types import SimpleNamespace

import numpy as np

from tf_gen.cli.command import run_command
from tf_gen.cli.startup import start_tensorflow
from tf_gen.cli.train import run_family


def leaving_its_variables(kind):
    class Training(kind):
        def evaluate(self, session, images):
            name = f"{self.config.folder}.rank{self.towers.cluster.rank}.npz"
            np.savez(name, **self.checkpoint_arrays(session), memory=json.dumps(self.host_state))
            return super().evaluate(session, images)

    return Training


def main():
    start_tensorflow()
    from tests import toy
    from tests.support import FAMILY

    for name, typed in json.loads(sys.argv[1]):
        config, training = (
            (toy.Config, toy.Training) if name == "toy" else (FAMILY[name].config, FAMILY[name].training)
        )
        family = SimpleNamespace(trainer=name, config=config, training=leaving_its_variables(training))
        if status := run_family(family, typed):
            return status
    return 0


if __name__ == "__main__":
    sys.exit(run_command("rank", main))

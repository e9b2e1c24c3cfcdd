"""The suite's other processes. The argument is a JSON list of jobs: [family, settings, the step to die at]."""

from __future__ import annotations

import json
import sys
from typing import Any

import numpy as np

from tf_gen.cli.command import run_command
from tf_gen.cli.train import joined
from tf_gen.conformance.faults import kill, with_fault, without_samples
from tf_gen.finding import find_family
from tf_gen.training.trainer import train


def leaving_its_state(kind: Any) -> Any:
    """Make a `Training` in which each rank writes its own last variables to `<run_dir>.rank<r>.npz`."""

    class Training(kind):
        def step(self, session: Any, step: int) -> Any:
            values = super().step(session, step)
            if step + 1 == self.last_step:
                name = f"{self.config.folder}.rank{self.towers.cluster.rank}.npz"
                np.savez(name, **self.checkpoint_arrays(session), host_state=json.dumps(self.host_state))
            return values

    return Training


def main() -> None:
    for named, settings, dies_at in json.loads(sys.argv[1]):
        family = find_family(named)
        kind = with_fault(family.training, dies_at, kill) if dies_at else leaving_its_state(family.training)
        with joined(family.trainer, family.config.of(settings)) as cluster:
            train(family.config, without_samples(kind), settings, cluster)


if __name__ == "__main__":
    sys.exit(run_command("tf_gen.conformance", main))

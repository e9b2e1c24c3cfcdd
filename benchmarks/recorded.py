"""Run an original's training script, record its variables, and end it. This is for Python 3.7 and TensorFlow 1.15.

python recorded.py 100,200 SCRIPT [ARGUMENT ...]    saves checkpoints/step-<8 digits> after those updates
python recorded.py initial SCRIPT [ARGUMENT ...]    writes initial.json, just before the first update
"""

from __future__ import annotations

import json
import os
import sys
from typing import Any

import numpy as np
import tensorflow as tf
from intercepting import Call, intercept, run_script

INITIALISATIONS = 8


class Checkpoints:
    def __init__(self, steps: list[int]) -> None:
        self.steps, self.step = steps, 0
        tf.Graph.finalize = lambda graph: None  # A saver adds operations.

    def __call__(self, call: Call) -> Any:
        result = call.run()
        if call.is_update:
            self.step += 1
            if self.step in self.steps:
                with call.session.graph.as_default(), tf.device("/cpu:0"):
                    tf.train.Saver().save(call.session, f"checkpoints/step-{self.step:08d}")
            if self.step == max(self.steps):
                os._exit(0)  # Queue runners would keep the process alive.
        return result


class InitialMoments:
    """Each variable's mean and standard deviation, over several repeats of all that precedes the first update."""

    def __init__(self) -> None:
        self.calls: list[Call] = []

    def __call__(self, call: Call) -> Any:
        if not call.is_update:
            self.calls.append(call)
            return call.run()
        calls, draws = self.calls[:], []
        variables = {x.op.name: x for x in call.session.graph.get_collection(tf.GraphKeys.GLOBAL_VARIABLES)}
        for _ in range(INITIALISATIONS):
            draws.append(call.session.run(variables))
            for earlier in calls:
                earlier.run()
        pooled = {name: np.float64([draw[name] for draw in draws]) for name in variables}
        with open("initial.json", "w") as file:
            json.dump(
                {name: [float(f"{x:.5g}") for x in (v.mean(), v.std())] for name, v in pooled.items()}, file
            )
        os._exit(0)


if __name__ == "__main__":
    what, *sys.argv = sys.argv[1:]
    intercept(InitialMoments() if what == "initial" else Checkpoints([int(x) for x in what.split(",")]))
    run_script()

"""Run a training script, and stop its process after each step until it is told to go on.

    python paced.py REPORT UPDATES SCRIPT [ARGUMENT ...]

An update is a `Session.run` that depends on a gradient, and a step is UPDATES different ones. Each step adds a
line to the file REPORT. This file also runs on Python 3.7 with TensorFlow 1.15, for the original programs.
"""

from __future__ import annotations

import json
import os
import resource
import signal
import sys
import time
from typing import Any

from intercepting import Call, intercept, run_script


class Pacer:
    def __init__(self, report: str, updates: int) -> None:
        self.report, self.updates = report, updates
        self.seconds: list[float] = []

    def timed(self, work: Any, *arguments: Any, **keywords: Any) -> Any:
        began = time.perf_counter()
        result = work(*arguments, **keywords)
        self.seconds.append(time.perf_counter() - began)
        if len(self.seconds) == self.updates:
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
            with open(self.report, "a") as file:
                print(json.dumps({"step": sum(self.seconds), "memory": peak}), file=file)
            self.seconds = []
            os.kill(os.getpid(), signal.SIGSTOP)
        return result


def pace_an_original(pacer: Pacer) -> None:
    last = {}

    def paced(call: Call) -> Any:
        if not call.is_update:
            return call.run()
        # GeneGAN and DNA-GAN open with a hundred critic updates, of which one is enough here.
        if pacer.updates == 1 or last.get("key") != call.key:
            last.update(key=call.key, result=pacer.timed(call.run))
        return last["result"]

    intercept(paced)


def pace_ours(pacer: Pacer) -> None:
    from tf_gen.cli.startup import start_tensorflow

    start_tensorflow()
    from tf_gen.parallel.towers import Update

    run = Update.run
    Update.run = lambda *arguments, **keywords: pacer.timed(run, *arguments, **keywords)


if __name__ == "__main__":
    report, updates, *sys.argv = sys.argv[1:]
    is_ours = os.path.basename(sys.argv[0]).startswith("train_")
    (pace_ours if is_ours else pace_an_original)(Pacer(report, int(updates)))
    run_script()

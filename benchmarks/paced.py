"""Run a training script, and stop its process after each step until it is told to go on.

    python paced.py REPORT UPDATES SCRIPT [ARGUMENT ...]

An update is a `Session.run` that depends on a gradient, and a step is UPDATES different ones. Each step adds a
line to the file REPORT. This file also runs on Python 3.7 with TensorFlow 1.15, for the original programs.
"""

from __future__ import annotations

import json
import os
import resource
import runpy
import signal
import sys
import time
from types import ModuleType, SimpleNamespace
from typing import Any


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


def _needs_a_gradient(operations: list[Any]) -> bool:
    seen = set()
    while operations:
        operation = operations.pop()
        if operation not in seen:
            if "gradients" in operation.name:
                return True
            seen.add(operation)
            operations += [*(tensor.op for tensor in operation.inputs), *operation.control_inputs]
    return False


def _one_rank(tf: Any) -> None:
    """Horovod and MPI have nothing to do in one process, so the originals' Python need not have them."""
    world = SimpleNamespace(Get_size=lambda: 1, Get_rank=lambda: 0, allgather=lambda x: [x])
    world.Allreduce = lambda given, into, op: into.__setitem__(..., given)
    horovod = {"init": lambda: None, "rank": lambda: 0, "local_rank": lambda: 0, "size": lambda: 1}
    modules = {
        "mpi4py": {"MPI": SimpleNamespace(COMM_WORLD=world, SUM=None)},
        "horovod.tensorflow": {**horovod, "broadcast_global_variables": lambda root: tf.no_op()},
        "horovod": {},
    }
    for name, members in modules.items():
        sys.modules[name] = ModuleType(name)
        vars(sys.modules[name]).update(members)


def pace_an_original(pacer: Pacer) -> None:
    import tensorflow as tf

    _one_rank(tf)
    start, run, is_update, last = tf.Session.__init__, tf.Session.run, {}, {}

    def started(session: Any, target: str = "", graph: Any = None, config: Any = None) -> None:
        config = config or tf.ConfigProto()
        config.allow_soft_placement = True  # The originals name GPUs.
        start(session, target, graph, config)

    def paced(session: Any, fetches: Any, *arguments: Any, **keywords: Any) -> Any:
        key = tuple(getattr(x, "op", x) for x in tf.nest.flatten(fetches))
        if key not in is_update:
            is_update[key] = _needs_a_gradient([x for x in key if isinstance(x, tf.Operation)])
        if not is_update[key]:
            return run(session, fetches, *arguments, **keywords)
        # GeneGAN and DNA-GAN open with a hundred critic updates, of which one is enough here.
        if pacer.updates == 1 or last.get("key") != key:
            last.update(key=key, result=pacer.timed(run, session, fetches, *arguments, **keywords))
        return last["result"]

    tf.Session.__init__, tf.Session.run = started, paced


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
    sys.path[0] = os.path.dirname(os.path.abspath(sys.argv[0]))
    runpy.run_path(sys.argv[0], run_name="__main__")

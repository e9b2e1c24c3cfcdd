"""Run an original on a CPU, and see each `Session.run` of its main thread. This is for Python 3.7."""

from __future__ import annotations

import functools
import os
import runpy
import sys
import threading
from types import ModuleType, SimpleNamespace
from typing import Any, Callable, NamedTuple  # noqa: UP035


class Call(NamedTuple):
    session: Any
    # The operations that are fetched.
    key: tuple[Any, ...]
    # Whether they depend on a gradient.
    is_update: bool
    run: Callable[[], Any]


@functools.lru_cache(maxsize=None)  # noqa: UP033
def _needs_a_gradient(fetches: tuple[Any, ...]) -> bool:
    seen, operations = set(), [x for x in fetches if hasattr(x, "control_inputs")]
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
    world.gather = world.allgather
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


def intercept(handle: Callable[[Call], Any]) -> None:
    """Let `handle` make each call, and give its result."""
    import tensorflow as tf

    _one_rank(tf)
    start, run = tf.Session.__init__, tf.Session.run

    def started(session: Any, target: str = "", graph: Any = None, config: Any = None) -> None:
        config = config or tf.ConfigProto()
        config.allow_soft_placement = True  # The originals name GPUs.
        start(session, target, graph, config)

    def intercepted(session: Any, fetches: Any, *arguments: Any, **keywords: Any) -> Any:
        work = functools.partial(run, session, fetches, *arguments, **keywords)
        if threading.current_thread() is not threading.main_thread():
            return work()
        key = tuple(getattr(x, "op", x) for x in tf.nest.flatten(fetches))
        return handle(Call(session, key, _needs_a_gradient(key), work))

    tf.Session.__init__, tf.Session.run = started, intercepted


def run_script() -> None:
    """Run the script that `sys.argv` names, as Python would."""
    sys.path[0] = os.path.dirname(os.path.abspath(sys.argv[0]))
    runpy.run_path(sys.argv[0], run_name="__main__")

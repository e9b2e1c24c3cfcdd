"""What the benchmarks share. Every figure is a ratio within one run, so machines can be compared."""

from __future__ import annotations

import contextlib
import inspect
import json
import resource
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tf_gen.cli.startup import start_tensorflow
from tf_gen.models import FAMILIES

FAMILY = {family.name: family for family in FAMILIES}
_RESULT = "result: "


def seconds(work: Callable[[], object], repeats: int = 1) -> float:
    """The best of `repeats`."""
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return min(times)


def peak_gigabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def yardstick_gflops() -> float:
    """The machine's float32 rate: 4096x1920 by 1920x320, best of 8."""
    start_tensorflow()
    from tf_gen.compat import tf

    with tf.Graph().as_default(), tf.Session() as session:
        a, b = tf.Variable(tf.ones([4096, 1920])), tf.Variable(tf.ones([1920, 320]))
        product = tf.matmul(a, b)[0, 0]
        session.run([a.initializer, b.initializer])
        return 2 * 4096 * 1920 * 320 / seconds(lambda: session.run(product), 8) / 1e9


def apart(
    function: Callable[..., Any], *arguments: Any, launcher: Sequence[str] = (), python: str = ""
) -> Any:
    """`function(*arguments)` in a process of its own, which alone shows a start-up or a peak. Values are JSON."""
    name = f"{Path(inspect.getfile(function)).stem}.{function.__name__}"
    interpreter = (*launcher, python or sys.executable)
    call = f"{name}(*json.loads({json.dumps(arguments)!r}))"
    script = f"import json, {name.partition('.')[0]}; print({_RESULT!r} + json.dumps({call}))"
    done = subprocess.run(
        [*interpreter, "-c", script], cwd=Path(__file__).parent, capture_output=True, text=True
    )
    if done.returncode:
        raise RuntimeError(f"{name} failed:\n{done.stderr[-3000:]}")
    return json.loads(done.stdout.partition(_RESULT)[2].partition("\n")[0])


def in_turn(*measurements: Callable[[], dict[str, float]]) -> list[dict[str, float]]:
    """Each one's lowest figures over two rounds. A shared machine can be slow for the whole of one process."""
    rounds = [[measure() for measure in measurements] for _ in range(2)]
    return [{name: min(first[name], second[name]) for name in first} for first, second in zip(*rounds)]


@contextlib.contextmanager
def initialised(family: str, **typed: Any) -> Iterator[tuple[Any, Any]]:
    """A family's training, ready for its first step, and its session.

    Without `data` it has the built-in images at CIFAR-10's size.
    """
    start_tensorflow()
    from tf_gen.compat import tf
    from tf_gen.data.options import ReadOptions
    from tf_gen.data.reading import open_dataset
    from tf_gen.data.splits import TrainingData
    from tf_gen.parallel.cluster import join_cluster
    from tf_gen.parallel.devices import Devices
    from tf_gen.training.trainer import TrainingSession, build_training

    kind, cluster = FAMILY[family].config, join_cluster()
    config, devices = (
        kind.of(kind.explicit({"nr_gpu": 1, **typed})),
        Devices.find(cluster.local_rank, cluster.local_size),
    )
    if config.data:
        data = FAMILY[family].model.DATA(config).for_training()
    else:
        images = (
            open_dataset("sample", ReadOptions((32, 32), 3))
            .split("train")
            .subset(np.arange(512))
            .held_if_small()
        )
        data = TrainingData(images, images)
    with tf.Graph().as_default():
        training = build_training(
            FAMILY[family].training,
            FAMILY[family].model.DATA(config).fitted_config(data),
            data,
            cluster,
            devices,
        )
        with TrainingSession(devices) as session, contextlib.closing(training):
            training.initialise(session)
            training.start_averages(session)
            session.start_queues()
            yield training, session

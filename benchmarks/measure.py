"""What the benchmarks share. Every figure is a ratio within one run, so machines can be compared."""

from __future__ import annotations

import contextlib
import resource
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from tf_gen.cli.quiet import start_tensorflow
from tf_gen.models import FAMILIES

FAMILY = {family.name: family for family in FAMILIES}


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


@contextlib.contextmanager
def initialised(family: str, **settings: Any) -> Iterator[tuple[Any, Any]]:
    """A family's training on the built-in images at CIFAR-10's size, ready for its first step; and its session."""
    start_tensorflow()
    from tf_gen.compat import tf
    from tf_gen.data.formats.common import ReadOptions
    from tf_gen.data.reading import open_dataset
    from tf_gen.data.splits import TrainingData
    from tf_gen.parallel.cluster import Cluster
    from tf_gen.parallel.devices import Devices
    from tf_gen.run.trainer import TrainingSession, build_training

    images = (
        open_dataset("sample", ReadOptions((32, 32), 3)).split("train").subset(np.arange(512)).held_if_small()
    )
    data, devices = TrainingData(images, images), Devices.find()
    config = FAMILY[family].config.of({"nr_gpu": 1, **settings}).for_data(data)
    with tf.Graph().as_default():
        training = build_training(FAMILY[family].training, config, data, Cluster(), devices)
        with TrainingSession(devices) as session, contextlib.closing(training):
            training.initialise(session)
            training.start_averages(session)
            session.start_queues()
            yield training, session

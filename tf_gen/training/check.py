"""A few steps of a family's smallest preset, to compare one set of devices with another."""

from __future__ import annotations

import contextlib
import math
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from tf_gen.checkpoints.state import read_state, write_state
from tf_gen.compat import tf, use_precision
from tf_gen.optim.packing import by_name
from tf_gen.parallel.cluster import Cluster
from tf_gen.parallel.devices import Devices
from tf_gen.session.my_session import MySession
from tf_gen.training.base import Training
from tf_gen.training.trainer import TrainingSession, build_training

# Some layers start at zero, which would leave the layers before them without a gradient.
_JITTER = 0.02
_TIMED_STEPS = 3


@dataclass(frozen=True)
class Trial:
    # Of one step: the losses, and all the gradients once they are summed over towers and ranks.
    values: np.ndarray
    gradients: np.ndarray
    images_per_second: float

    def distance(self, reference: Trial) -> float:
        """The larger of the two relative differences. It is NaN if any number is not finite."""
        pairs = ((self.values, reference.values), (self.gradients, reference.gradients))
        with np.errstate(invalid="ignore"):
            return float(np.max([np.linalg.norm(a - b) / np.linalg.norm(b) for a, b in pairs]))


def _warm_up(training: Training[Any], session: MySession) -> None:
    """Take a step, which compiles the graph and gives the spectral norms a start. Then reset the weights."""
    weights, random = by_name(tf.trainable_variables()), np.random.default_rng(0)
    initial = read_state(session.sess, weights)
    training.step(session, 0)
    write_state(session.sess, weights, {key: random.normal(initial[key], _JITTER) for key in weights})


def _flat(arrays: Any) -> np.ndarray:
    return np.concatenate([np.ravel(x) for x in tf.nest.flatten(arrays)]).astype(np.float64)


def try_steps(
    kind: type[Training[Any]], settings: Mapping[str, Any], cluster: Cluster, devices: Devices
) -> Trial:
    """Nothing is written. The weights depend on the seed alone, and so the result on the towers' total alone."""
    config_kind = kind.MODEL.CONFIG
    reader = kind.MODEL.DATA(config_kind.of(config_kind.explicit({"preset": "tiny", **settings})))
    data = reader.for_training()
    config = reader.config_for(data)
    use_precision(config.precision)
    with tf.Graph().as_default():
        training = build_training(kind, config, data, cluster, devices)
        towers = training.towers
        towers.record = []
        with TrainingSession(devices) as session, contextlib.closing(training):
            session.start_queues()
            _warm_up(training, session)
            towers.record, first_draw, began = [], towers.draw, time.perf_counter()
            training.step(session, 1)
            values, gradients = zip(*towers.record)
            for step in range(2, 1 + _TIMED_STEPS):
                training.step(session, step)
            towers_per_second = (towers.draw - first_draw) * towers.total / (time.perf_counter() - began)
    images = max(math.prod(x.shape[:-3]) for x in towers.inputs.values())
    return Trial(_flat(values), _flat(gradients), towers_per_second * images)

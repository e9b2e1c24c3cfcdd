"""What the model objects of Glow and joint Glow share, on a user's own session."""

from __future__ import annotations

import functools
from argparse import Namespace
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from tf_gen.checkpoints.checkpoint import name_newest, open_checkpoint, write_checkpoint
from tf_gen.checkpoints.state import broadcast_variables, read_state, restore
from tf_gen.compat import Operation, Session, Tensor, Variable, tf
from tf_gen.models.glow.config import FlowConfig
from tf_gen.models.glow.loss import dequantise, quantise
from tf_gen.models.glow.network import Flow
from tf_gen.models.glow.optimizer import GlowOptimizer
from tf_gen.optim.packing import Packing, VariableSlice
from tf_gen.optim.polyak import shadow_key
from tf_gen.parallel.cluster import Cluster, join_cluster
from tf_gen.settings.options import filled

_OPTIMIZER_DEFAULTS = {"optimizer": "adamax", "beta1": 0.9, "polyak_epochs": 1.0, "weight_decay": 1.0}


@functools.cache
def the_cluster() -> Cluster:
    return join_cluster()


def mean_over_ranks(tensors: Sequence[Tensor]) -> list[Tensor]:
    cluster, packing = the_cluster(), Packing(tensors)
    if cluster.size == 1:
        return list(tensors)
    return packing.unpack([total / cluster.size for total in cluster.sum(packing.pack(tensors))])


def host_mean(values: np.ndarray) -> np.ndarray:
    return np.mean(the_cluster().collect(values), axis=0)


def optimizer_for(parameters: Sequence[Variable], hps: Namespace, **overrides: object) -> GlowOptimizer:
    settings = {name: getattr(hps, name, default) for name, default in _OPTIMIZER_DEFAULTS.items()}
    return GlowOptimizer(parameters, SimpleNamespace(**{**settings, **overrides}), hps.train_its)


def config_from(kind: type[FlowConfig], hps: Namespace, images: np.ndarray) -> Any:
    """A family's settings from the original's namespace, which holds other things too."""
    flags = {
        name: x for name, x in vars(hps).items() if name in kind.options() and kind.options()[name].is_flag
    }
    classes = hps.n_y if flags.get("ycond") else None
    config = kind.of(
        {**flags, "image_shape": images.shape[1:], "channels": images.shape[-1], "classes": classes}
    )
    config.check_size(*images.shape[1:3])
    return config


class Checkpoints:
    """Saving, restoring and broadcasting a graph's state under the original's keys."""

    def __init__(self, sess: Session, state: Mapping[str, VariableSlice]) -> None:
        self._sess, self._state = sess, state

    def save(self, path: str) -> str:
        write_checkpoint(Path(path), read_state(self._sess, self._state))
        name_newest(Path(path))
        return path

    def save_ema(self, path: str) -> str:
        """Save the averages under the shadows' keys, and the variables that have none. No optimizer state."""
        arrays = read_state(self._sess, self._state)
        plain = {key: key.removeprefix("optim_A/").removeprefix("optim_B/") for key in arrays}
        replaced = {key for key in arrays if shadow_key(key) in set(plain.values())}
        kept = {
            key: x
            for key, x in arrays.items()
            if key not in replaced and not plain[key].startswith("Variable")
        }
        write_checkpoint(Path(path), kept)
        return path

    def restore(self, path: str) -> None:
        restore(self._sess, self._state, open_checkpoint(path))

    def start(self, path: str, initialise: Callable[[], None], optimizers: Sequence[GlowOptimizer]) -> None:
        """Rank 0 restores `path`, or else initialises; then every rank gets its variables."""
        self._sess.run(tf.global_variables_initializer())

        def on_chief() -> None:
            if path:
                self.restore(path)
            else:
                initialise()
                self._sess.run([optimizer.polyak.start() for optimizer in optimizers])

        the_cluster().from_chief(on_chief)
        broadcast_variables(self._sess, self._state, the_cluster())


class FlowFunctions:
    """One flow's `sample`, `encode` and `decode`, with the original's order of arguments."""

    def __init__(self, sess: Session, flow: Flow) -> None:
        self._sess, self._flow, shape = sess, flow, filled(flow.config.image_shape)
        self._labels = tf.placeholder(tf.int32, [None])
        self._images = tf.placeholder(tf.uint8, [None, *shape])
        self._codes = tf.placeholder(tf.float32, [None, int(np.prod(shape))])

    @functools.cached_property
    def _encoded(self) -> Tensor:
        with self._sess.graph.as_default():
            values = dequantise(self._flow.config, self._images, tf.random_uniform(tf.shape(self._images)))
            return self._flow.encode(values, self._labels).code

    @functools.cached_property
    def _decoded(self) -> Tensor:
        with self._sess.graph.as_default():
            config = self._flow.config
            return quantise(
                config, self._flow.decode(self._codes, filled(config.image_shape)[:2], self._labels)
            )

    @functools.cached_property
    def _normal(self) -> Tensor:
        with self._sess.graph.as_default():
            return tf.random_normal([tf.size(self._labels), self._codes.shape[1]])

    def encode(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        return self._sess.run(self._encoded, {self._images: x, self._labels: y})

    def decode(self, y: np.ndarray, feps: np.ndarray) -> np.ndarray:
        return self._sess.run(self._decoded, {self._codes: feps, self._labels: y})

    def sample(self, y: np.ndarray, eps_std: float | np.ndarray) -> np.ndarray:
        """Draw an image for each label. `eps_std` is one temperature, or one for each label."""
        return self.decode(y, self._sess.run(self._normal, {self._labels: y}) * np.reshape(eps_std, (-1, 1)))


def running(sess: Session, operation: Operation) -> Callable[[], None]:
    return lambda: sess.run(operation)

"""The model object of openai/glow, round Glow itself or round a user's own loss."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Callable, Mapping
from types import SimpleNamespace
from typing import Any

import numpy as np

from tf_gen.compat import Operation, Session, Tensor, tf
from tf_gen.legacy import flow_objects
from tf_gen.legacy.flow_objects import Checkpoints, FlowFunctions, host_mean, mean_over_ranks
from tf_gen.models.glow.commands import Editor, find_directions, read_directions
from tf_gen.models.glow.config import Config
from tf_gen.models.glow.loss import STATISTICS, statistics
from tf_gen.models.glow.network import Flow
from tf_gen.optim.memory_saving import CHECKPOINTS, dense_gradients
from tf_gen.optim.optimizer import unnamed_index
from tf_gen.optim.packing import by_name

__all__ = ["Editor", "abstract_model_xy", "find_directions", "model", "read_directions"]


def abstract_model_xy(
    sess: Session,
    hps: Namespace,
    feeds: Mapping[str, Tensor],
    train_iterator: Any,
    test_iterator: Any,
    data_init: Mapping[str, np.ndarray],
    lr: Tensor,
    f_loss: Callable[..., tuple[Tensor, Tensor]],
) -> SimpleNamespace:
    """An object with `train(lr)`, `test()`, `polyak_swap()`, `save`, `save_ema` and `restore`.

    `f_loss(iterator, is_training, reuse=False)` returns (loss, statistics). The placeholders `feeds["x"]` and
    `feeds["y"]` are fed from `train_iterator()`, unless `hps.direct_iterator`. It restores `hps.restore_path`,
    or else evaluates `f_loss(None, True, reuse=True)` once on `data_init`. Under a launcher, gradients and
    statistics are averaged over the ranks, which all start from rank 0's variables.
    """
    loss, train_statistics = f_loss(train_iterator, True)
    parameters, own = tf.trainable_variables(), by_name(tf.global_variables())
    saving_memory = getattr(hps, "gradient_checkpointing", 0) and tf.get_collection(CHECKPOINTS)
    found = dense_gradients(loss, parameters, bool(saving_memory))
    optimizer, train_statistics = (
        flow_objects.optimizer_for(parameters, hps),
        tf.convert_to_tensor(train_statistics),
    )
    with tf.control_dependencies([train_statistics]):
        step = optimizer.update(mean_over_ranks(optimizer.terms(found)), lr)
    test_statistics = tf.convert_to_tensor(f_loss(test_iterator, False, reuse=True)[1])
    unnamed = [index for key in own if (index := unnamed_index(key)) is not None]
    checkpoints = Checkpoints(sess, {**own, **optimizer.keys(first=max(unnamed, default=-1) + 1)})

    def batch(iterator: Any) -> dict[Tensor, np.ndarray]:
        return (
            {} if getattr(hps, "direct_iterator", False) else dict(zip((feeds["x"], feeds["y"]), iterator()))
        )

    def initialise() -> None:
        sess.run(f_loss(None, True, reuse=True), {feeds[name]: data_init[name] for name in ("x", "y")})

    checkpoints.start(getattr(hps, "restore_path", ""), initialise, [optimizer])
    return SimpleNamespace(
        sess=sess,
        feeds=feeds,
        lr=lr,
        train=lambda rate: host_mean(
            sess.run([train_statistics, step], {**batch(train_iterator), lr: rate})[0]
        ),
        test=lambda: host_mean(sess.run(test_statistics, batch(test_iterator))),
        polyak_swap=flow_objects.running(sess, optimizer.polyak.swap()),
        save=checkpoints.save,
        save_ema=checkpoints.save_ema,
        restore=checkpoints.restore,
    )


def model(
    sess: Session,
    hps: Namespace,
    train_iterator: Any,
    test_iterator: Any,
    data_init: Mapping[str, np.ndarray],
) -> SimpleNamespace:
    """Glow's own object. It adds `sample(y, eps_std)`, `encode(x, y)` and `decode(y, feps)`.

    `hps` holds the trainer's flags, with `train_its` and, for --ycond, `n_y`.
    """
    config = flow_objects.config_from(Config, hps, data_init["x"])
    flow = Flow(config)
    feeds = {
        "x": tf.placeholder(tf.uint8, [None, *config.image_shape]),
        "y": tf.placeholder(tf.int32, [None]),
    }

    def f_loss(iterator: Any, is_training: bool, reuse: bool = False) -> tuple[Tensor, Tensor]:
        direct = iterator is not None and getattr(hps, "direct_iterator", False)
        x, y = iterator.get_next() if direct else (feeds["x"], feeds["y"])
        x.set_shape(feeds["x"].shape)
        init: list[Operation] | None = [] if iterator is None else None
        mode = 0 if reuse else config.gradient_checkpointing
        found = statistics(flow, x, tf.cast(y, tf.int32), tf.random_uniform(tf.shape(x)), mode, init)
        with tf.control_dependencies(init or []):
            means = [tf.reduce_mean(found[name]) for name in STATISTICS]
        return means[0], tf.stack(means)

    rate = tf.placeholder(tf.float32, [])
    built = abstract_model_xy(sess, hps, feeds, train_iterator, test_iterator, data_init, rate, f_loss)
    functions = FlowFunctions(sess, flow)
    built.sample, built.encode, built.decode = functions.sample, functions.encode, functions.decode
    return built

"""The model object of pix2pix-flow: two Glows that train on pairs."""

from __future__ import annotations

import functools
from argparse import Namespace
from collections.abc import Callable, Mapping, Sequence
from types import SimpleNamespace

import numpy as np

from tf_gen.compat import Operation, Session, Tensor, tf
from tf_gen.legacy import flow_objects
from tf_gen.legacy.flow_objects import Checkpoints, FlowFunctions, host_mean, mean_over_ranks
from tf_gen.models.glow.network import Flow
from tf_gen.models.glow_joint.config import DOMAINS, Config
from tf_gen.models.glow_joint.loss import GUARD, joint_statistics
from tf_gen.models.glow_joint.training import Training, statistics_of
from tf_gen.optim.gradients import plain_gradients
from tf_gen.optim.packing import by_name

__all__ = ["model"]

NextBatch = Callable[[], tuple[np.ndarray, np.ndarray]]


def model(
    sess: Session,
    hps: Namespace,
    train_iterator_A: NextBatch,
    test_iterator_A: NextBatch,
    data_init_A: Mapping[str, np.ndarray],
    train_iterator_B: NextBatch,
    test_iterator_B: NextBatch,
    data_init_B: Mapping[str, np.ndarray],
) -> SimpleNamespace:
    """An object with `train(lr, x_A, y_A, x_B, y_B)`, `get_train_data()`, `encode` and `decode`.

    For each domain it has `train_`, `test_`, `sample_`, `polyak_swap_`, `save_`, `save_ema_` and `restore_`.
    Every file holds both flows. An iterator is a function that returns a batch (x, y).
    """
    config = flow_objects.config_from(Config, hps, data_init_A["x"])
    flows = [Flow(config, f"model_{domain}", GUARD) for domain in DOMAINS]
    kinds = [(tf.uint8, [None, *config.image_shape]), (tf.int32, [None])] * 2
    inputs, rate = [tf.placeholder(*kind) for kind in kinds], tf.placeholder(tf.float32, [])

    def means(mode: int, init: list[Operation] | None = None) -> dict[str, Tensor]:
        pairs = tf.concat(inputs[0::2], axis=-1)
        found = joint_statistics(flows, pairs, inputs[1::2], tf.random_uniform(tf.shape(pairs)), mode, init)
        return {name: tf.reduce_mean(values) for name, values in found.items()}

    values = means(config.gradient_checkpointing)
    state = by_name(tf.global_variables("model_[AB]/"))
    optimizers = {
        x: flow_objects.optimizer_for(tf.trainable_variables(f"model_{x}/"), hps, optimizer="adamax")
        for x in DOMAINS
    }
    for domain, optimizer in optimizers.items():
        state.update(optimizer.keys(f"optim_{domain}/"))
    checkpoints = Checkpoints(sess, state)

    @functools.cache
    def step_of(domains: Sequence[str]) -> Operation:
        with sess.graph.as_default():
            parameters = [parameter for domain in domains for parameter in optimizers[domain].parameters]
            averaged = mean_over_ranks(plain_gradients(values["total"], parameters))
            share = len(averaged) // len(domains)
            with tf.control_dependencies([*averaged, *values.values()]):
                return tf.group(
                    *(
                        optimizers[x].update(averaged[i * share :][:share], rate)
                        for i, x in enumerate(domains)
                    )
                )

    def figures(found: Mapping[str, float], domain: str) -> np.ndarray:
        return host_mean(np.array(list(statistics_of(domain, found).values()), np.float32))

    def train(domains: Sequence[str], lr: float, *batch: np.ndarray) -> np.ndarray | tuple[np.ndarray, ...]:
        found, _ = sess.run([values, step_of(domains)], {**dict(zip(inputs, batch, strict=True)), rate: lr})
        results = tuple(figures(found, domain) for domain in domains)
        return results if results[1:] else results[0]

    def test(domain: str, *batch: np.ndarray) -> np.ndarray:
        return figures(
            sess.run(values, dict(zip(inputs, batch or (*test_iterator_A(), *test_iterator_B())))), domain
        )

    def initialise() -> None:
        assignments: list[Operation] = []
        means(0, assignments)
        sess.run(
            assignments,
            dict(zip(inputs, (data[name] for data in (data_init_A, data_init_B) for name in "xy"))),
        )

    checkpoints.start(str(Training.seed_checkpoint(config) or ""), initialise, list(optimizers.values()))
    functions = {flow.scope: FlowFunctions(sess, flow) for flow in flows}
    methods: dict[str, object] = {
        "sess": sess,
        "train": functools.partial(train, DOMAINS),
        "get_train_data": lambda: (*train_iterator_A(), *train_iterator_B()),
        "encode": lambda x, y, model_name: functions[model_name].encode(x, y),
        "decode": lambda y, feps, model_name: functions[model_name].decode(y, feps),
    }
    for domain in DOMAINS:
        own = {
            "train": functools.partial(train, (domain,)),
            "test": functools.partial(test, domain),
            "sample": functions[f"model_{domain}"].sample,
            "polyak_swap": flow_objects.running(sess, optimizers[domain].polyak.swap()),
            "save": checkpoints.save,
            "save_ema": checkpoints.save_ema,
            "restore": checkpoints.restore,
        }
        methods.update({f"{name}_{domain}": method for name, method in own.items()})
    return SimpleNamespace(**methods)

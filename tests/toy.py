"""A family of a few weights, with dropout and batch norm, so that the core's own tests take no time."""

import functools
import os
import signal
from dataclasses import dataclass

import numpy as np

from tf_gen.compat import tf
from tf_gen.data.order import BatchOrder
from tf_gen.inference import methods, model
from tf_gen.inference.checkpoint_format import CheckpointFormat
from tf_gen.nn.norms import batch_norm
from tf_gen.nn.weights import normal, weight
from tf_gen.optim.adam import adam_state, adam_updates
from tf_gen.optim.gradients import plain_gradients
from tf_gen.optim.packing import by_name
from tf_gen.parallel.towers import Terms, Update, build_towers, queue_runner_inputs, sum_over_towers
from tf_gen.report.grids import Grid
from tf_gen.settings.config import RunConfig
from tf_gen.settings.options import Role, option
from tf_gen.training import base
from tf_gen.training.trainer import train


@dataclass(frozen=True)
class Config(RunConfig):
    FAMILY = "toy"
    PRESETS = {}

    width: int = option(3, role=Role.WEIGHTS, help="")
    rate: float = option(0.05, help="")
    batch_size: int = option(2, help="")
    poisoned_draws: tuple[int, ...] = option((), role=Role.FREE, help="their loss is not finite")
    failing_draw: int | None = option(None, role=Role.FREE, help="its batch cannot be read")
    signal_at: int | None = option(None, role=Role.FREE, help="SIGTERM arrives during this step")

    kill_at: int | None = option(None, role=Role.FREE, help="SIGKILL arrives during this step")
    victim: int = option(0, role=Role.FREE, help="the rank that meets those three faults")


def network(images, width, random=None):
    x = tf.reduce_mean(tf.cast(images, tf.float32), axis=[1, 2]) / 255
    hidden = batch_norm(x @ weight("w", [3, width], normal(1.0)), name="norm", training=random is not None)
    hidden = random.dropout("hidden", hidden, 0.3) if random else hidden
    return tf.square(tf.reduce_sum(hidden, axis=1) - x[:, 0])


class Format(CheckpointFormat):
    def settings_in(self, shapes, prefix):
        return {"width": shapes["model/w"][1]}


class Methods(methods.Methods):
    @functools.cached_property
    def network(self):
        return tf.make_template("model", network)

    def probe(self):
        return [self.loss(tf.zeros([1, 1, 1, 3]))]

    def loss(self, x):
        return self.network(x, self.config.width)


class Model(model.Model):
    CONFIG, FORMAT, METHODS, NETWORK = Config, Format, Methods, object

    def score(self, images, indices, seed):
        return {"loss": self.run(self.methods.loss, x=images[indices])}


class Training(base.Training):
    MODEL = Model
    CRITERIA = ("loss",)

    def __init__(self, config, data, towers, devices):
        super().__init__(config, data, towers, devices)
        order = BatchOrder(len(data.train), config.batch_size, towers.total, config.seed)
        template = tf.make_template("model", network)

        def batches(draw, tower):
            if draw == config.failing_draw and towers.cluster.rank == config.victim:
                raise ValueError("unreadable batch")
            poison = np.float32(np.nan if draw in config.poisoned_draws else 1)
            return {"images": data.train[order.indices(draw, tower)], "poison": poison}

        def tower(tower):
            loss = (
                tf.reduce_mean(template(tower.inputs["images"], config.width, tower.random))
                * tower.inputs["poison"]
            )
            return Terms(plain_gradients(loss, tf.trainable_variables()), {"loss": loss})

        outputs = build_towers(towers, queue_runner_inputs(self.augmented(batches), towers), tower)
        variables, sums = tf.global_variables(), sum_over_towers(towers, outputs)
        with sums.ready():
            train_op = adam_updates(tf.trainable_variables(), sums.gradients, config.rate)
        self.update = Update(towers, sums, train_op)
        self.state, self.total_steps = by_name(variables) | adam_state(train_op), 12

    def step(self, session, step):
        number = {self.config.signal_at: signal.SIGTERM, self.config.kill_at: signal.SIGKILL}.get(step + 1)
        if number and self.towers.cluster.rank == self.config.victim:
            os.kill(os.getpid(), number)
        self.host_state["steps seen"] = self.host_state.get("steps seen", 0) + 1
        return self.update.run(session)

    def due(self, step):
        return base.Due(report=step % 4 == 0, evaluate=step % 4 == 0)

    def make_pictures(self, run, step):
        return Grid(np.zeros((1, 2, 2, 1), np.uint8), "nothing")

    def legacy_names(self, run, step):
        return ["legacy.ckpt"]


def run(folder, data, devices=None, **settings):
    return train(
        Config, Training, Config.explicit({"run_dir": folder, "data": data, **settings}), devices=devices
    )

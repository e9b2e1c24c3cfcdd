"""Training a new model: Adam on the mean loss of all towers."""

from __future__ import annotations

from collections.abc import Mapping
from typing import ClassVar

import numpy as np

from tf_gen.compat import tf
from tf_gen.data.order import BatchOrder
from tf_gen.data.splits import TrainingData
from tf_gen.models.new.config import Config
from tf_gen.models.new.model import Model
from tf_gen.models.new.network import Definition, scores_of
from tf_gen.optim.adam import adam_state, adam_updates
from tf_gen.optim.gradients import plain_gradients
from tf_gen.optim.packing import by_name
from tf_gen.parallel.devices import Devices
from tf_gen.parallel.towers import (
    Arrays,
    Terms,
    Tower,
    Towers,
    Update,
    build_towers,
    queue_runner_inputs,
    sum_over_towers,
)
from tf_gen.report.grids import Grid
from tf_gen.session.my_session import MySession
from tf_gen.training import base
from tf_gen.training.context import Run

GRID_SAMPLES = 36


class Training(base.EpochTraining[Config]):
    MODEL: ClassVar[type[Model]] = Model
    CRITERIA: ClassVar[tuple[str, ...]] = ("loss",)
    RECALIBRATES: ClassVar[bool] = True

    def __init__(self, config: Config, data: TrainingData, towers: Towers, devices: Devices) -> None:
        super().__init__(config, data, towers, devices)
        self.order = BatchOrder(len(data.train), config.batch_size, towers.total, config.seed)
        self.steps_per_epoch, self.save_interval = self.order.draws_per_pass, config.save_interval
        self.total_steps = config.max_epochs * self.steps_per_epoch
        self.definition = self.MODEL.NETWORK(config, training=True)
        outputs = build_towers(towers, queue_runner_inputs(self.augmented(self.examples), towers), self.tower)
        weights = by_name(tf.global_variables())
        self.rate = tf.placeholder_with_default(config.learning_rate, [])
        with tf.device(towers.first_device):
            sums = sum_over_towers(towers, outputs, divisor=towers.total)
            with sums.ready():
                train_op = adam_updates(tf.trainable_variables(), sums.gradients, self.rate)
        self.update = Update(towers, sums, train_op)
        self.state = weights | adam_state(train_op)

    @classmethod
    def check_networks(cls, config: Config) -> None:
        """Build the sampler, so that a mistake in it shows before the first pictures."""
        if cls.MODEL.NETWORK.sample is Definition.sample:
            return
        with cls.MODEL(config, {}) as model, model.runner.building():
            labels = {"labels": tf.zeros([1], tf.int32)} if config.classes else {}
            model.methods.samples(temperature=tf.ones([1]), key=tf.zeros([1], tf.int64), **labels)

    def examples(self, draw: int, tower: int) -> Arrays:
        train, rows = self.data.train, self.order.indices(draw, tower)
        if train.labels is None or not self.config.classes:
            return {"images": train[rows]}
        return {"images": train[rows], "labels": train.labels[rows].astype(np.int32)}

    def tower(self, tower: Tower) -> Terms:
        scores = scores_of(self.definition, tower.inputs, tower.random)
        means = {name: tf.reduce_mean(x) for name, x in scores.items()}
        means |= self.custom_losses(
            {"loss": means["loss"]}, **tower.inputs, **scores, network=self.definition, random=tower.random
        )
        return Terms(plain_gradients(means["loss"], tf.trainable_variables()), means)

    def step(self, session: MySession, step: int) -> Mapping[str, float]:
        return self.update.run(session, {self.rate: self.scheduled(step, self.config.learning_rate)})

    def make_pictures(self, run: Run, step: int) -> Grid | None:
        if self.MODEL.NETWORK.sample is Definition.sample:
            return None
        return Grid.of_samples(
            self.model(run.session).sample(GRID_SAMPLES, seed=self.config.seed), self.class_titles
        )

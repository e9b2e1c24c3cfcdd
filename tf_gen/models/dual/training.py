"""Training the pair: each network descends its own cost, both in one step."""

from __future__ import annotations

import contextlib
import functools
import logging
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import ClassVar

import numpy as np

from tf_gen.checkpoints.checkpoint import Checkpoint
from tf_gen.checkpoints.state import overwrite, restore
from tf_gen.compat import Operation, Tensor, Variable, tf
from tf_gen.data.augmentation import random_crop
from tf_gen.data.order import generator
from tf_gen.models.dual import data, original
from tf_gen.models.dual.config import SIDES, Config
from tf_gen.models.dual.model import Model
from tf_gen.models.dual.network import SCOPE, duality_gap
from tf_gen.models.pixelcnn.layers import Pass
from tf_gen.models.pixelcnn.original import write_figure
from tf_gen.models.pixelcnn.training import MOM1, MOM2, AutoregressiveTraining
from tf_gen.nn.layers import to_signed_unit
from tf_gen.nn.moving import recording
from tf_gen.nn.randomness import Randomness
from tf_gen.nn.weights import weight
from tf_gen.optim.adam import adam_state, adam_updates
from tf_gen.optim.classic import GradientDescent, Momentum
from tf_gen.optim.memory_saving import dense_gradients
from tf_gen.optim.packing import by_name
from tf_gen.optim.polyak import Polyak
from tf_gen.parallel.towers import Terms, Tower, Update, build_towers, queue_runner_inputs, sum_over_towers
from tf_gen.report.grids import Grid
from tf_gen.session.loop import Hook
from tf_gen.session.my_session import MySession
from tf_gen.settings.options import filled
from tf_gen.training.context import Due, Run

log = logging.getLogger(__name__)

MARGIN, SOFT_SHARE = 2, 0.8
# The factor on the classifier's rate, and the epochs from which it applies once more.
_SCHEDULE = {False: (0.1, (102, 153, 204)), True: (0.2, (60, 120, 160))}
_SCOPES = {"L2I": "model/", "I2L": f"{SCOPE}/"}


class Training(AutoregressiveTraining[Config]):
    MODEL: ClassVar[type[Model]] = Model
    RUN_MODE = original.run_mode
    INIT_CONV_EPSILON: ClassVar[float] = 1e-8

    @classmethod
    def seed_checkpoint(cls, config: Config) -> Path | None:
        return config.folder / config.load_params if config.load_params else None

    @classmethod
    def small_config(cls, config: Config) -> Config:
        """Both networks train, against a constant marginal score."""
        scores = {"lm_model": None, "lm_scores": None, "lm_constant": 3.0}
        return (
            super()
            .small_config(config)
            .replace(**scores, oneside=None, resnet_units=min(config.resnet_units, 2))
        )

    def build(self) -> None:
        config = self.config
        starts = ((config.steal_params_L2I, ""), (config.steal_params_I2L, f"{SCOPE}/"))
        self._warm_starts = [(path, prefix, data.warm_start(path, prefix)) for path, prefix in starts if path]
        self.marginal_bits = data.marginal_scores(config, self.data, self.towers.cluster, self.devices)
        self.sides = [config.oneside] if config.oneside else list(SIDES)
        self.classifier, self.classifier_rate = (
            self.MODEL.NETWORK.CLASSIFIER(config),
            tf.placeholder(tf.float32, []),
        )
        if config.oneside == "I2L":
            self.CRITERIA = ("cross_entropy",)  # type: ignore[misc]
        towers = self.towers
        outputs = build_towers(towers, queue_runner_inputs(self.augmented(self.batch), towers), self.tower)
        self._updates = weight(f"{SCOPE}/global_step", [], 0, trainable=False, dtype=tf.int64)
        self.state = by_name(tf.global_variables())
        self.polyak = Polyak(tf.trainable_variables(_SCOPES["L2I"]), config.polyak_decay)
        self.state.update(self.polyak.keys())
        updates = {"L2I": self._update_generator, "I2L": self._update_classifier}
        with tf.device(towers.first_device):
            sums = sum_over_towers(towers, outputs, divisor=towers.total)
            gradients, steps = iter(sums.gradients), []
            with sums.ready():
                for side in self.sides:
                    params = tf.trainable_variables(_SCOPES[side])
                    steps.append(updates[side](params, [next(gradients) for _ in params]))
        self.update = Update(towers, sums, tf.group(*steps))

    def _update_generator(self, params: list[Variable], gradients: list[Tensor]) -> Operation:
        with tf.control_dependencies([self.polyak.update()]):
            if self.config.L2IuseSGD:
                return GradientDescent(params).apply(gradients, self.rate)
            train_op = adam_updates(params, gradients, self.rate, MOM1, MOM2)
        self.state = {**self.state, **adam_state(train_op)}
        return train_op

    def _update_classifier(self, params: list[Variable], gradients: list[Tensor]) -> Operation:
        momentum = Momentum(params)
        self.state = {**self.state, **momentum.slot_keys(velocity="Momentum")}
        train_op = momentum.apply(gradients, self.classifier_rate)
        return tf.group(train_op, self.classifier.debias(self.towers.total), self._updates.assign_add(1))

    def batch(self, draw: int, tower: int) -> dict[str, np.ndarray]:
        indices, seed = self.order.indices(draw, tower), self.config.seed
        examples, random = self.examples(indices), generator(seed, "augment", draw, tower)
        padded = np.pad(examples["images"], [(0, 0), (MARGIN, MARGIN), (MARGIN, MARGIN), (0, 0)])
        crops = [random_crop(image, self.data.train.shape[:2], random) for image in padded]
        return {
            **examples,
            "augmented": np.stack([crop[:, ::-1] if random.random() < 0.5 else crop for crop in crops]),
            "marginal_bits": self.marginal_bits[indices].astype(np.float32),
            "soft": np.array(generator(seed, "soft", draw).random() < SOFT_SHARE),
        }

    def _condition(self, inputs: Mapping[str, Tensor], logits: Tensor) -> Tensor:
        true, soft = self.network.condition(inputs["labels"]), tf.stop_gradient(tf.nn.softmax(logits))
        if self.config.useSoftLabel == 2:
            return soft - 1 / filled(self.config.classes)
        return tf.where_v2(inputs["soft"], soft, true) if self.config.useSoftLabel else true

    def per_example(self, inputs: Mapping[str, Tensor], random: Randomness) -> dict[str, Tensor]:
        """The generator sees the images without their augmentation."""
        # A classifier that is not trained keeps its moving statistics too.
        with contextlib.nullcontext() if "I2L" in self.sides else recording():
            logits = self.classifier(inputs["augmented"], training=True)
        pass_options = Pass(
            condition=self._condition(inputs, logits), random=random, dropout_p=self.config.dropout_p
        )
        nats = self.network.loss(to_signed_unit(inputs["images"]), pass_options)
        cross_entropy = tf.nn.sparse_softmax_cross_entropy_with_logits(labels=inputs["labels"], logits=logits)
        dimensions = math.prod(self.data.train.shape)
        return {
            "bits_per_dim": nats / self.nats_per_bit_per_dim,
            "cross_entropy": cross_entropy,
            "accuracy": tf.cast(tf.nn.in_top_k(logits, inputs["labels"], 1), tf.float32),
            "consistent": tf.square(
                duality_gap(self.config, inputs["marginal_bits"], cross_entropy, nats, dimensions)
            ),
        }

    def tower(self, tower: Tower) -> Terms:
        config = self.config
        values = {name: tf.reduce_mean(x) for name, x in self.per_example(tower.inputs, tower.random).items()}
        values["cost_I2L"] = values["cross_entropy"] + config.trade_off_I2L**2 * values["consistent"]
        values["cost_L2I"] = values["bits_per_dim"] + config.trade_off_L2I**2 * values["consistent"]
        own = {name: values[name] for name in ("cost_I2L", "cost_L2I")}
        values |= self.custom_losses(own, **tower.inputs, **values, network=self.network, random=tower.random)
        costs = [(values[f"cost_{side}"], tf.trainable_variables(_SCOPES[side])) for side in self.sides]
        return Terms(
            [g for cost, own in costs for g in dense_gradients(cost, own, config.save_memory)], values
        )

    def step(self, session: MySession, step: int) -> Mapping[str, float]:
        factor, epochs = _SCHEDULE[self.config.use_wide_resnet]
        base, drops = self.config.learning_rate_I2L, sum(self.epoch_of(step + 1) >= epoch for epoch in epochs)
        rate = self.scheduled(step, base, base * factor**drops)
        self.count_averaging(step, self.config.polyak_decay)
        return self.update.run(session, {self.rate: self.learning_rate(step), self.classifier_rate: rate})

    def due(self, step: int) -> Due:
        epochs, rest = divmod(step, self.steps_per_epoch)
        saves = not rest and epochs % self.config.save_interval == 0
        return Due(not rest, not rest and epochs % self.config.valid_interval == 0, saves, saves)

    def start_averages(self, session: MySession) -> None:
        """Warm starts come first, so that the averages follow them; and last, since they may hold averages."""
        warm = {}
        for path, prefix, arrays in self._warm_starts:
            matched = {
                k: x for k, x in arrays.items() if k in self.state and k.startswith(SCOPE) == bool(prefix)
            }
            log.info(
                "%s sets %d variables; %d of its names match none.",
                path,
                len(matched),
                len(arrays) - len(matched),
            )
            warm.update(matched)
        if warm:
            overwrite(session.sess, self.state, warm)
        super().start_averages(session)
        if warm:
            overwrite(session.sess, self.state, warm)

    def seed_from(self, session: MySession, checkpoint: Checkpoint) -> int:
        """The epoch starts again, and with it the classifier's schedule: the documented run relies on that."""
        self.fine_tune_from(session, checkpoint)
        super().start_averages(session)
        stored_key = functools.partial(self.stored_key, checkpoint)
        if missing := restore(session.sess, self.state, checkpoint, stored_key, optional=lambda key: True):
            log.warning(
                "%s lacks %d variables of the optimizers; they start afresh.", checkpoint.prefix, len(missing)
            )
        return 0

    def legacy_names(self, run: Run, step: int) -> Sequence[str]:
        named = step and (self.due(step).save or step == self.last_step)
        return [f"params_{self.epoch_of(step)}uidx{step}.ckpt"] if named else []

    def hooks(self, run: Run) -> Sequence[Hook]:
        return [original.Opening(run), original.ProgressLines(run)]

    def make_pictures(self, run: Run, step: int) -> Grid:
        samples, name = self.global_batches_of_samples(run), self.config.data_set
        square = samples[: math.isqrt(len(samples)) ** 2]
        write_figure(run.folder.path / f"{name}_sample{self.epoch_of(step)}.png", square, name)
        return self.grid(samples)

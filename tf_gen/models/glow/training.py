"""Training Glow: gradients averaged over all towers, and a rate that warms up."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import ClassVar, TypeVar

import numpy as np

from tf_gen.checkpoints.checkpoint import Checkpoint
from tf_gen.compat import Operation, Tensor, tf
from tf_gen.data.image_set import ImageSet
from tf_gen.data.order import BatchOrder, generator
from tf_gen.data.splits import TrainingData
from tf_gen.errors import CheckpointError
from tf_gen.models.glow import original
from tf_gen.models.glow.checks import check_flow
from tf_gen.models.glow.config import Config, FlowConfig
from tf_gen.models.glow.data import at_model_size, first_n_test, training_images
from tf_gen.models.glow.loss import STATISTICS, statistics
from tf_gen.models.glow.model import Model
from tf_gen.models.glow.network import Flow
from tf_gen.models.glow.optimizer import GlowOptimizer
from tf_gen.models.glow.steps import KEEP_ALL
from tf_gen.nn.randomness import Randomness
from tf_gen.nn.style import styled
from tf_gen.optim.gradients import plain_gradients
from tf_gen.optim.packing import by_name
from tf_gen.parallel.devices import Devices
from tf_gen.parallel.towers import (
    Terms,
    Tower,
    Towers,
    Update,
    build_towers,
    queue_runner_inputs,
    sum_over_towers,
)
from tf_gen.report.grids import Grid
from tf_gen.session.loop import Hook
from tf_gen.session.my_session import MySession
from tf_gen.settings.options import filled
from tf_gen.training import base
from tf_gen.training.context import Due, Run

ConfigT = TypeVar("ConfigT", bound=FlowConfig)


class FlowTraining(base.Training[ConfigT]):
    """The training of Glow and of joint Glow. Each flow has an optimizer of its own."""

    # Each flow's scope, and the scope of its optimizer's keys.
    SCOPES: ClassVar[Mapping[str, str]]
    GUARD: ClassVar[float] = 0.0

    def __init__(self, config: ConfigT, data: TrainingData, towers: Towers, devices: Devices) -> None:
        super().__init__(config, data, towers, devices)
        self.steps_per_epoch = config.steps_per_epoch(towers.total)
        # The original counts epochs from 1, and stops before --epochs.
        self.total_steps = (config.epochs - 1) * self.steps_per_epoch
        self.flows = [self.MODEL.NETWORK(config, scope, self.GUARD) for scope in self.SCOPES]
        self.rate = tf.placeholder(tf.float32, [])
        order = BatchOrder(len(data.train), config.local_batch("n_batch_train"), towers.total, config.seed)

        def batches(draw: int, tower: int) -> dict[str, np.ndarray]:
            return self.examples(order.indices(draw, tower), generator(config.seed, "augment", draw, tower))

        outputs = build_towers(towers, queue_runner_inputs(self.augmented(batches), towers), self._tower)
        self.state = by_name(tf.global_variables())
        self.optimizers = [
            GlowOptimizer(self._parameters(x), config, self.steps_per_epoch) for x in self.flows
        ]
        for optimizer, scope in zip(self.optimizers, self.SCOPES.values()):
            self.state.update(optimizer.keys(scope))
        with tf.device(towers.first_device):
            sums = sum_over_towers(towers, outputs, self._terms, divisor=towers.total)
            with sums.ready():
                train_op = self._apply(sums.gradients)
        self.update = Update(towers, sums, train_op)

    @classmethod
    def small_config(cls, config: ConfigT) -> ConfigT:
        depth, side = min(config.depth, base.TRACED_FROM), max(filled(config.image_shape)[:2])
        return config.replace(depth=depth, anchor_size=side, n_batch_train=2)

    @classmethod
    def check_networks(cls, config: ConfigT) -> None:
        check_flow(cls.MODEL.NETWORK, cls.small_config(config))

    @abstractmethod
    def objective(
        self, inputs: Mapping[str, Tensor], random: Randomness, mode: int, init: list[Operation] | None = None
    ) -> tuple[Tensor, dict[str, Tensor]]:
        """The scalar to descend, and the scalars to log."""

    @staticmethod
    def _parameters(flow: Flow) -> list[Tensor]:
        return tf.trainable_variables(f"{flow.scope}/")

    def _tower(self, tower: Tower) -> Terms:
        loss, values = self.objective(tower.inputs, tower.random, self.config.gradient_checkpointing)
        return Terms(plain_gradients(loss, tf.trainable_variables()), values)

    def _terms(self, own: Terms) -> Terms:
        gradients = iter(own.gradients)
        per_flow = [
            optimizer.terms([next(gradients) for _ in optimizer.parameters]) for optimizer in self.optimizers
        ]
        return Terms([term for terms in per_flow for term in terms], own.values)

    def _apply(self, averaged: list[Tensor]) -> Operation:
        share = len(averaged) // len(self.optimizers)
        return tf.group(
            *(
                x.update(averaged[i * share : (i + 1) * share], self.rate)
                for i, x in enumerate(self.optimizers)
            )
        )

    def examples(self, indices: np.ndarray, random: np.random.Generator) -> dict[str, np.ndarray]:
        train = self.data.train
        labels = train.conditions(indices) if self.config.ycond else None
        images = training_images(self.config, train, indices, random)
        return {"images": images, **({} if labels is None else {"labels": labels})}

    def initialise(self, session: MySession) -> None:
        config = self.config
        order = BatchOrder(len(self.data.train), config.local_batch("n_batch_init"), 1, config.seed)
        self.initialise_on(session, self.examples(order.indices(0), generator(config.seed, "init")))

    def initialise_on(self, session: MySession, examples: Mapping[str, np.ndarray]) -> None:
        inputs = {name: tf.placeholder(x.dtype, x.shape) for name, x in examples.items()}
        assignments: list[Operation] = []
        with styled(base.training_style(self.config, self.devices)):
            self.objective(inputs, Randomness(self.config.seed, "init/"), KEEP_ALL, assignments)
        session.execute(tf.group(*assignments), {inputs[name]: x for name, x in examples.items()})

    def start_averages(self, session: MySession) -> None:
        session.execute([optimizer.polyak.start() for optimizer in self.optimizers])

    def processed(self, step: int) -> int:
        """Count the images seen, at the anchor size."""
        return step * self.towers.total * self.config.n_batch_train

    def learning_rate(self, step: int) -> float:
        warm_up = self.config.n_train * self.config.epochs_warmup
        warmed = min(1.0, self.processed(step) / warm_up) if warm_up else 1.0
        return self.scheduled(step, self.config.lr, self.config.lr * warmed * self.config.lr_decay**step)

    def step(self, session: MySession, step: int) -> Mapping[str, float]:
        return self.update.run(session, {self.rate: self.learning_rate(step)})

    def epoch_of(self, step: int) -> int:
        """The epoch, from 1, in which the step with this count was taken."""
        return -(-step // self.steps_per_epoch)

    def prints_at(self, epoch: int) -> bool:
        return epoch < 10 or (epoch < 50 and epoch % 10 == 0) or epoch % self.config.epochs_full_valid == 0

    def due(self, step: int) -> Due:
        epoch, config = self.epoch_of(step), self.config
        if step % self.steps_per_epoch:
            return Due()
        draws = self.prints_at(epoch) and (epoch in (1, 10) or epoch % config.epochs_full_sample == 0)
        return Due(report=True, evaluate=epoch % config.epochs_full_valid == 0, pictures=draws)

    def evaluate(self, session: MySession, images: ImageSet) -> Mapping[str, float]:
        shrunk = first_n_test(self.config, images).mapped(lambda x: at_model_size(self.config, x))
        return super().evaluate(session, shrunk)


class Training(FlowTraining[Config]):
    MODEL: ClassVar[type[Model]] = Model
    RUN_MODE = original.run_mode
    SCOPES: ClassVar[Mapping[str, str]] = {"model": ""}
    # Without a classifier the two are one, and only the second is reported.
    CRITERIA: ClassVar[tuple[str, ...]] = ("loss", "bits_per_dim")

    @classmethod
    def seed_checkpoint(cls, config: Config) -> Path | None:
        return Path(config.restore_path) if config.restore_path else None

    def objective(
        self, inputs: Mapping[str, Tensor], random: Randomness, mode: int, init: list[Operation] | None = None
    ) -> tuple[Tensor, dict[str, Tensor]]:
        noise = random.uniform("noise", inputs["images"].shape)
        found = statistics(self.flows[0], inputs["images"], inputs.get("labels"), noise, mode, init)
        means = {name: tf.reduce_mean(found[name]) for name in STATISTICS}
        custom_losses = self.custom_losses(
            {"loss": means["loss"]}, **inputs, **found, network=self.flows[0], random=random
        )
        values = {"bits_per_dim": means.pop("bits_x"), **(means if self.config.has_classifier else {})}
        return custom_losses.get("loss", means["loss"]), {**values, **custom_losses}

    def restore(self, session: MySession, checkpoint: Checkpoint) -> None:
        if ("model/classifier/W" in checkpoint) != self.config.has_classifier:
            kind = "without" if self.config.has_classifier else "with"
            raise CheckpointError(
                f"--weight_y is {self.config.weight_y}, but {checkpoint.prefix} was made {kind} a classifier."
            )
        # With no first moments the keys of the second would be read in their place.
        if (f"Variable_{len(self.optimizers[0].parameters) + 1}" in checkpoint) != bool(
            self.config.beta1
        ) and "Variable" in checkpoint:
            raise CheckpointError(
                f"--beta1 is {self.config.beta1}, but only one of it and {checkpoint.prefix}'s is 0."
            )
        super().restore(session, checkpoint)

    @property
    def _criterion(self) -> str:
        return "loss" if self.config.has_classifier else "bits_per_dim"

    def legacy_names(self, run: Run, step: int) -> Sequence[str]:
        return ["model_best_loss.ckpt"] if self._criterion in run.improved else []

    def hooks(self, run: Run) -> Sequence[Hook]:
        return [original.Logs(run, "", self._statistics, {self._criterion})]

    @staticmethod
    def _statistics(values: Mapping[str, float]) -> dict[str, float]:
        bits_x = values["bits_per_dim"]
        plain = dict(zip(STATISTICS, (bits_x, bits_x, 0.0, 1.0)))
        return {name: values.get(name, value) for name, value in plain.items()}

    def make_pictures(self, run: Run, step: int) -> Grid:
        model, stem = self.model(run.session), f"epoch_{self.epoch_of(step)}"
        return original.write_grids(model, run.folder.path, stem, self.class_titles, self.shown_conditions)

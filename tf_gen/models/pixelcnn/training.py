"""Training PixelCNN++: summed gradients, Adam with a decaying rate, and Polyak averages."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import ClassVar, TypeVar

import numpy as np

from tf_gen import atomic
from tf_gen.checkpoints import catalog
from tf_gen.checkpoints.checkpoint import Checkpoint
from tf_gen.compat import Tensor, tf
from tf_gen.data.formats.numpy_files import load_array
from tf_gen.data.order import BatchOrder
from tf_gen.data.splits import TrainingData
from tf_gen.data.transforms import from_signed_unit
from tf_gen.errors import NotFoundError
from tf_gen.models.pixelcnn import original
from tf_gen.models.pixelcnn.checks import check_network
from tf_gen.models.pixelcnn.config import AutoregressiveConfig, Config
from tf_gen.models.pixelcnn.layers import DataInit, Pass
from tf_gen.models.pixelcnn.model import Model
from tf_gen.nn.layers import to_signed_unit
from tf_gen.nn.randomness import Randomness
from tf_gen.nn.style import styled
from tf_gen.optim.adam import adam_state, adam_updates
from tf_gen.optim.memory_saving import dense_gradients
from tf_gen.optim.optimizer import unnamed_index, unnamed_key
from tf_gen.optim.packing import by_name
from tf_gen.optim.polyak import Polyak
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
from tf_gen.training.context import Run

MOM1, MOM2 = 0.95, 0.9995
GRID_SAMPLES = 100
ConfigT = TypeVar("ConfigT", bound=AutoregressiveConfig)


class AutoregressiveTraining(base.EpochTraining[ConfigT]):
    """The training of PixelCNN++, and of the families that build on it."""

    MODEL: ClassVar[type[Model]] = Model
    CRITERIA: ClassVar[tuple[str, ...]] = ("bits_per_dim", "energy_distance")
    INIT_CONV_EPSILON: ClassVar[float] = 1e-10
    ADAM_EPSILON: ClassVar[float] = 1e-8

    def __init__(self, config: ConfigT, data: TrainingData, towers: Towers, devices: Devices) -> None:
        super().__init__(config, data, towers, devices)
        self.order = BatchOrder(len(data.train), config.batch_size, towers.total, config.seed)
        self.steps_per_epoch, self.save_interval = self.order.draws_per_pass, config.save_interval
        self.total_steps = config.max_epochs * self.steps_per_epoch
        self.nats_per_bit_per_dim = math.prod(data.train.shape) * math.log(2)
        self.network = self.MODEL.NETWORK(config)
        self.rate = tf.placeholder(tf.float32, [])
        # The number of unnamed variables that the original makes before Adam's.
        self.unnamed_before_adam = 0
        self.build()

    @classmethod
    def small_config(cls, config: ConfigT) -> ConfigT:
        return config.replace(nr_resnet=min(config.nr_resnet, base.TRACED_FROM), batch_size=2)

    @classmethod
    def check_networks(cls, config: ConfigT) -> None:
        check_network(cls.MODEL.NETWORK, cls.small_config(config))

    def build(self) -> None:
        towers = self.towers
        inputs = queue_runner_inputs(self.augmented(self.batch), towers)
        outputs = build_towers(towers, inputs, self.tower)  # on /gpu:0, /gpu:1, ...
        params = tf.trainable_variables()
        self.polyak = Polyak(params, self.config.polyak_decay)
        with tf.device(towers.first_device):  # /gpu:0
            sums = sum_over_towers(towers, outputs, divisor=self.gradient_divisor())  # and over the ranks
            with sums.ready(), tf.control_dependencies([self.polyak.update()]):
                train_op = adam_updates(params, sums.gradients, self.rate, MOM1, MOM2, self.ADAM_EPSILON)
        self.update = Update(towers, sums, train_op)
        self.state = by_name(params) | self.polyak.keys() | adam_state(train_op, self.unnamed_before_adam)

    def batch(self, draw: int, tower: int) -> dict[str, np.ndarray]:
        return self.examples(self.order.indices(draw, tower))

    def gradient_divisor(self) -> float:
        """The gradient is that of the nats summed over images and towers, never averaged."""
        return 1

    def examples(self, indices: np.ndarray) -> dict[str, np.ndarray]:
        train = self.data.train
        labels = train.conditions(indices) if self.config.classes else None
        return {"images": train[indices], **({} if labels is None else {"labels": labels})}

    def loss(self, inputs: Mapping[str, Tensor], random: Randomness, init: DataInit | None = None) -> Tensor:
        condition = self.network.condition(inputs.get("labels"))
        pass_options = Pass(condition=condition, random=random, dropout_p=self.config.dropout_p, init=init)
        return self.network.loss(to_signed_unit(inputs["images"]), pass_options)

    def tower(self, tower: Tower) -> Terms:
        losses = self.loss(tower.inputs, tower.random)
        total = tf.reduce_sum(losses)
        custom_losses = self.custom_losses(
            {"loss": total}, **tower.inputs, per_image=losses, network=self.network, random=tower.random
        )
        gradients = dense_gradients(
            custom_losses.get("loss", total), tf.trainable_variables(), self.config.save_memory
        )
        name = "energy_distance" if self.config.energy_distance else "bits_per_dim"
        return Terms(gradients, {name: tf.reduce_mean(losses) / self.nats_per_bit_per_dim, **custom_losses})

    def initialise(self, session: MySession) -> None:
        order = BatchOrder(len(self.data.train), self.config.init_batch_size, 1, self.config.seed)
        self.initialise_on(session, self.examples(order.indices(0)))

    def initialise_on(self, session: MySession, examples: Mapping[str, np.ndarray]) -> None:
        """The data-dependent init. Dropout is on, as in the original."""
        inputs = {name: tf.placeholder(x.dtype, x.shape) for name, x in examples.items()}
        init = DataInit(self.INIT_CONV_EPSILON)
        with styled(base.training_style(self.config, self.devices)):
            self.loss(inputs, Randomness(self.config.seed, "init/"), init)
        session.execute(tf.group(*init.assignments), {inputs[name]: x for name, x in examples.items()})

    def start_averages(self, session: MySession) -> None:
        session.execute(self.polyak.start())

    def learning_rate(self, step: int) -> float:
        """The rate decays before each step, the first included."""
        base = self.config.learning_rate
        return self.scheduled(step, base, base * self.config.lr_decay ** (step + 1))

    def step(self, session: MySession, step: int) -> Mapping[str, float]:
        self.count_averaging(step, self.config.polyak_decay)
        return self.update.run(session, {self.rate: self.learning_rate(step)})

    def stored_key(self, checkpoint: Checkpoint, key: str) -> str:
        index = unnamed_index(key)
        if index is None:
            return key
        return unnamed_key(index - self.unnamed_before_adam + (original.adam_counter_index(checkpoint) or 0))

    def global_batches_of_samples(self, run: Run, batches: int = 1) -> np.ndarray:
        """Global batches of float samples. In a conditional model, sample i of each has label i mod classes."""
        count, classes = self.config.batch_size * self.towers.total, self.config.classes
        labels = self.shown_conditions(np.tile(np.arange(count) % classes, batches)) if classes else None
        return self.model(run.session).sample_floats(count * batches, labels, self.config.seed)

    def grid(self, samples: np.ndarray) -> Grid:
        count, titles = self.config.batch_size * self.towers.total, self.class_titles
        # The classes start again with each global batch.
        shown = samples[:count] if titles and count % len(titles) else samples
        return Grid.of_samples(
            from_signed_unit(shown[:GRID_SAMPLES]), titles, 0 if self.config.take_max else 1
        )


class Training(AutoregressiveTraining[Config]):
    @classmethod
    def seed_checkpoint(cls, config: Config) -> Path | None:
        prefix = config.folder / f"params_{config.data_set}.ckpt"
        if config.load_params and not catalog.exists(prefix):
            raise NotFoundError(
                f"--load_params: there is no checkpoint at {prefix} (see --save_dir and --data_set)."
            )
        return prefix if config.load_params else None

    def build(self) -> None:
        # The original keeps each tower's sampling labels in an unnamed variable, which shifts Adam's keys.
        self.unnamed_before_adam = self.towers.total if self.config.classes else 0
        super().build()

    def checkpoint_arrays(self, session: MySession) -> dict[str, np.ndarray]:
        arrays, size = super().checkpoint_arrays(session), self.config.batch_size
        for tower in range(self.unnamed_before_adam):
            arrays[unnamed_key(tower)] = (tower * size + np.arange(size, dtype=np.int64)) % filled(
                self.config.classes
            )
        return arrays

    def seed_from(self, session: MySession, checkpoint: Checkpoint) -> int:
        history = original.test_history_file(checkpoint.prefix.parent, self.config.data_set)
        if history.exists():
            self.host_state["earlier_test_bpd"] = load_array(history, "test_bpd").tolist()
        return super().seed_from(session, checkpoint)

    def legacy_names(self, run: Run, step: int) -> Sequence[str]:
        return [f"params_{self.config.data_set}.ckpt"]

    def hooks(self, run: Run) -> Sequence[Hook]:
        return [original.EpochReport(run, self.epoch_of)]

    def make_pictures(self, run: Run, step: int) -> Grid:
        samples = self.global_batches_of_samples(run, self.config.num_samples)
        stem = f"{self.config.data_set}_sample{self.epoch_of(step)}"
        atomic.write_arrays(run.folder.path / f"{stem}.npz", samples)
        original.write_figure(run.folder.path / f"{stem}.png", samples[:GRID_SAMPLES], self.config.data_set)
        return self.grid(samples)

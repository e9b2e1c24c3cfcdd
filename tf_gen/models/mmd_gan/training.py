"""Training MMD-GAN. A step is simultaneous: both gradients come from the values before it."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from tf_gen.checkpoints import catalog
from tf_gen.checkpoints.checkpoint import Checkpoint
from tf_gen.compat import Operation, Tensor, tf
from tf_gen.data.order import BatchOrder, generator
from tf_gen.data.splits import TrainingData
from tf_gen.data.transforms import from_signed_unit
from tf_gen.errors import DivergenceError, SettingError
from tf_gen.metrics.inception import Inception
from tf_gen.models.mmd_gan import original
from tf_gen.models.mmd_gan.config import Config
from tf_gen.models.mmd_gan.loss import GanLosses, Objective, trainable
from tf_gen.models.mmd_gan.mixture import Mixture, default_mogs, fit_batch, fitted_state, set_fitted_state
from tf_gen.models.mmd_gan.model import Model
from tf_gen.models.mmd_gan.schedules import BOTH, Schedule
from tf_gen.nn.layers import to_signed_unit
from tf_gen.optim import classic
from tf_gen.optim.classic import decayed_rate
from tf_gen.optim.optimizer import Optimizer
from tf_gen.optim.packing import VariableSlice, by_name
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
from tf_gen.session import turns
from tf_gen.session.loop import Hook
from tf_gen.session.my_session import MySession, global_step_config
from tf_gen.session.restoring import stored_slot_key
from tf_gen.training import base
from tf_gen.training.context import Due, Run

GRID_SAMPLES = 100
# Each rule, and the name that TensorFlow gives its slots.
_OPTIMIZERS: dict[str, tuple[Any, str]] = {
    "adam": (functools.partial(classic.TextbookAdam, beta1=0.5), "Adam"),
    "rmsprop": (classic.RMSProp, "RMSProp"),
    "momentum": (classic.Momentum, "Momentum"),
    "sgd": (classic.GradientDescent, ""),
}


class Training(base.Training[Config]):
    MODEL: ClassVar[type[Model]] = Model
    CRITERIA: ClassVar[tuple[str, ...]] = ("pixel_mmd",)
    IS_GAN: ClassVar[bool] = True

    @classmethod
    def small_config(cls, config: Config) -> Config:
        return config.replace(compute_fid=False)

    @classmethod
    def seed_checkpoint(cls, config: Config) -> Path | None:
        """The original goes on from its newest checkpoint without being asked."""
        if config.init_from:
            return None
        return catalog.newest_in(config.folder / config.legacy_folder("ckpt")) or catalog.newest_in(
            config.folder
        )

    def __init__(self, config: Config, data: TrainingData, towers: Towers, devices: Devices) -> None:
        super().__init__(config, data, towers, devices)
        self.total_steps = config.n_iterations * config.save_per_step
        self.order = BatchOrder(len(data.train), config.batch_size, towers.total, config.seed)
        self.schedule = Schedule.parse(config.imbalanced_update)
        self.inception = towers.cluster.is_chief and config.compute_fid and Inception.find(config.inception)
        self.counter = global_step_config()
        self.mixture = self._build_mixture() if config.mog_type else None
        sample = self.mixture.sample if self.mixture and config.trains_against_mixture else None
        self.objective = Objective(
            config.loss_type,
            config.rep_weights,
            config.mmd_g_scale,
            config.sample_same_class,
            sample,
            self.custom_losses,
        )
        # The scores of each device's real batch in inference mode, and of the latest global batch.
        self._encodings: list[Tensor] = []
        self.fitted_batch = np.empty(0)
        self.built = build_towers(
            towers, queue_runner_inputs(self.augmented(self.examples), towers), self.tower
        )
        self.state = by_name(tf.global_variables())
        self.rate_factor = tf.placeholder_with_default(1.0, [])
        self.optimizers = {name: self._build_optimizer(name) for name in BOTH}
        self.state = {**self.state, **self._optimizer_keys()}
        self.updates = {networks: self._build_update(networks) for networks in self.schedule.choices}

    def _build_mixture(self) -> Mixture:
        config, size = self.config, self.config.design.score_size
        self._fitter = default_mogs(
            *(config.mog_type or "", config.n_comp, size, config.cov_type),
            *(config.decay_gamma, config.em_steps, config.map_em, config.reg_covar),
        )
        if config.n_comp > config.batch_size * self.towers.total:
            raise SettingError(f"--n-comp {config.n_comp} is more than the images in a batch (--batch-size).")
        return Mixture(config.n_comp, size, config.cov_type)

    @functools.cached_property
    def _members(self) -> dict[int, np.ndarray]:
        labels = np.asarray(self.data.train.labels)
        return {label: np.flatnonzero(labels == label) for label in np.unique(labels)}

    def examples(self, draw: int, tower: int) -> Arrays:
        train, indices = self.data.train, self.order.indices(draw, tower)
        if train.labels is not None and self.config.sample_same_class:
            # The class of the batch's first image, so that classes come as often as the data has them.
            members = self._members[train.labels[indices[0]]]
            random = generator(self.config.seed, "same class", draw, tower)
            indices = random.choice(members, len(indices), replace=len(members) < len(indices))
        if train.labels is None or not self.config.classes:
            return {"images": train[indices]}
        return {"images": train[indices], "labels": train.labels[indices].astype(np.int32)}

    def tower(self, tower: Tower) -> GanLosses:
        networks = self.MODEL.NETWORK(self.config.design, self.config.stop_snorm_grads, self.config)
        x, y = to_signed_unit(tower.inputs["images"]), tower.inputs.get("labels")
        losses = GanLosses(networks, self.objective, x, y, tower.random)
        if self.objective.mixture:
            self._encodings.append(networks.discriminator(x, y, training=False))
        return losses

    def _build_optimizer(self, network: str) -> tuple[Optimizer, Tensor]:
        kind, rate = getattr(self.config, f"optimizer_{network}"), getattr(self.config, f"lr_{network}")
        if type(self).SCHEDULE:
            rate = rate * self.rate_factor
        elif kind in ("sgd", "momentum"):
            rate = decayed_rate(rate, self.counter, self.config.lr_end)
        return _OPTIMIZERS[kind][0](trainable(network)), rate

    def _optimizer_keys(self) -> dict[str, VariableSlice]:
        keys: dict[str, VariableSlice] = {}
        for number, (network, (optimizer, _)) in enumerate(self.optimizers.items()):
            name = _OPTIMIZERS[getattr(self.config, f"optimizer_{network}")][1]
            name += f"_{network if self.config.slot_names == 'fork' else number}"
            keys |= optimizer.slot_keys(**dict(zip(optimizer.slot_names, (name, f"{name}_1"))))
            again = "_1" if "beta1_power" in keys else ""
            for index, power in enumerate(getattr(optimizer, "powers", ()), 1):
                keys[f"beta{index}_power{again}"] = VariableSlice.whole(power)
        return keys

    def _build_update(self, networks: tuple[str, ...]) -> Update:
        def terms(losses: GanLosses) -> Terms:
            return Terms(
                [gradient for name in networks for gradient in losses.gradients[name]], losses.values
            )

        def apply(gradients: list[Tensor]) -> Operation:
            remaining, steps = iter(gradients), []
            for optimizer, rate in (self.optimizers[name] for name in networks):
                steps.append(optimizer.apply([next(remaining) for _ in optimizer.parameters], rate))
            with tf.control_dependencies(steps):
                return tf.group(self.counter.assign_add(1))

        with tf.device(self.towers.first_device):
            sums = sum_over_towers(self.towers, self.built, terms, divisor=self.towers.total)
            with sums.ready():
                train_op = apply(sums.gradients)
        return Update(self.towers, sums, train_op)

    def _fit_mixture(self, session: MySession, mixture: Mixture, step: int) -> list[Arrays]:
        """Fit it to the next global batch, alike on every rank. Returns the batch, for the step to use."""
        config, taken, tower = self.config, self.towers.take(session), self.built[0]
        feeds = ({tower.inputs[name]: array for name, array in arrays.items()} for arrays in taken)
        own = np.concatenate([session.execute(self._encodings[0], feed) for feed in feeds])
        self.fitted_batch = np.concatenate(self.towers.cluster.collect(own))
        if np.isfinite(self.fitted_batch).all():  # otherwise the losses are about to show the divergence
            earlier = {} if step == config.re_init_step else self.host_state.get("mixture", {})
            set_fitted_state(self._fitter, earlier)
            self._fitter.random_state = np.random.RandomState(
                generator(config.seed, "mixture", step).bit_generator
            )
            fitted = fit_batch(
                self._fitter, self.fitted_batch, config.cov_type, config.fix_cov, config.fix_pi
            )
            mixture.set(session.sess, fitted)
            self.host_state["mixture"] = fitted_state(self._fitter)
        return taken

    def step(self, session: MySession, step: int) -> Mapping[str, float]:
        taken = None
        if self.mixture and self.config.trains_against_mixture:
            taken = self._fit_mixture(session, self.mixture, step)
        average = self.host_state.get("generator_loss", 0.0)
        networks = self.schedule.networks(
            step, average, generator(self.config.seed, "dynamic", step).random()
        )
        values = self.updates[networks].run(session, {self.rate_factor: self.scheduled(step, 1.0)}, taken)
        if self.schedule.is_dynamic:
            self.host_state["generator_loss"] = turns.dynamic_average(average, values["loss_gen"])
        return values

    def due(self, step: int) -> Due:
        ends_round = step % self.config.save_per_step == 0
        return Due(report=ends_round, evaluate=ends_round, save=ends_round, pictures=ends_round)

    def stored_key(self, checkpoint: Checkpoint, key: str) -> str:
        return stored_slot_key(checkpoint, key)

    def seed_from(self, session: MySession, checkpoint: Checkpoint) -> int:
        self.MODEL.checkpoint_format().check_fit(self.config, checkpoint)
        return super().seed_from(session, checkpoint)

    def fine_tune_from(self, session: MySession, checkpoint: Checkpoint) -> None:
        self.MODEL.checkpoint_format().check_fit(self.config, checkpoint)
        super().fine_tune_from(session, checkpoint)

    def legacy_names(self, run: Run, step: int) -> Sequence[str]:
        """These are never pruned, so only the end of a round or of the run gets one."""
        kept = step % self.config.save_per_step == 0 or step == self.config.max_steps
        return [f"{self.config.legacy_folder('ckpt')}/{self.config.name}.ckpt-{step}"] if kept else []

    def hooks(self, run: Run) -> Sequence[Hook]:
        hooks: list[Hook] = [original.LossLines(run)]
        if self.mixture and self.config.trains_against_mixture and self.config.store_encodings:
            hooks.append(original.Encodings(run, self.mixture, lambda: self.fitted_batch))
        if self.inception:
            hooks.append(original.SampleScores(run, self.inception))
        return hooks

    def make_pictures(self, run: Run, step: int) -> Grid:
        rows, classes = np.arange(original.SPRITE_SIDE**2), self.config.classes
        samples = self.model(run.session).clipped_samples(
            rows, rows % classes if classes else None, self.config.seed
        )
        if np.isnan(samples).any():
            raise DivergenceError("The generator gives values that are not finite.")
        original.write_sprite(run, step, samples)
        return Grid.of_samples(from_signed_unit(samples[:GRID_SAMPLES]), self.class_titles)

    def close(self) -> None:
        super().close()
        if self.inception:
            self.inception.close()

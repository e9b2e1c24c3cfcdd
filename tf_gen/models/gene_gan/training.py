"""Training GeneGAN: critic steps with clipped weights, then a generator step, both by RMSProp."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import ClassVar, TypeVar

import numpy as np

from tf_gen.checkpoints import catalog
from tf_gen.checkpoints.checkpoint import Checkpoint
from tf_gen.compat import Operation, Tensor, tf
from tf_gen.data.splits import TrainingData
from tf_gen.errors import DataError
from tf_gen.models.gene_gan import original
from tf_gen.models.gene_gan.config import LOG_FOLDER, MODEL_FOLDER, PICTURE_FOLDER, Config, SwapConfig
from tf_gen.models.gene_gan.data import Batches, open_pairs
from tf_gen.models.gene_gan.loss import RMSPROP_DECAY, GanLosses, clip, gene_gan_losses, in_sequence, total
from tf_gen.models.gene_gan.model import Model, SwapModel
from tf_gen.models.gene_gan.network import Networks, trainable_in
from tf_gen.models.gene_gan.original import (
    check_attributes,
    checkpoint_to_upgrade,
    restore_available,
    restore_trainable,
)
from tf_gen.optim.classic import RMSProp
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
from tf_gen.session.loop import Hook, Loop
from tf_gen.session.my_session import MySession
from tf_gen.training import base
from tf_gen.training.context import Due, Run

log = logging.getLogger(__name__)

ConfigT = TypeVar("ConfigT", bound=SwapConfig)
GRID_TITLES = ("A", "B", "A without it", "B with it", "A rebuilt", "B rebuilt")


class SwapTraining(base.Training[ConfigT]):
    """The training of GeneGAN and of DNA-GAN. Gradients are averaged over towers."""

    MODEL: ClassVar[type[SwapModel]]
    # There are no CRITERIA: a model that moves no attribute at all has the lowest cycle error.
    # How often a critic step applies its one gradient.
    CRITIC_REPEATS: ClassVar[int] = 1
    IS_GAN: ClassVar[bool] = True

    @classmethod
    def small_config(cls, config: ConfigT) -> ConfigT:
        """Weight decay would give a gradient to a kernel that nothing uses."""
        return config.replace(batch_size=min(config.batch_size, 2), weight_decay=0.0)

    @classmethod
    def seed_checkpoint(cls, config: ConfigT) -> Path | None:
        """The original goes on from its folder's newest checkpoint without being asked."""
        return None if config.init_from else catalog.newest_in(config.folder / MODEL_FOLDER)

    def __init__(self, config: ConfigT, data: TrainingData, towers: Towers, devices: Devices) -> None:
        super().__init__(config, data, towers, devices)
        self.total_steps, self.batches = config.max_iter, self.make_batches()
        networks = self.MODEL.NETWORK(config, training=True)
        inputs = queue_runner_inputs(self.augmented(self.batches), towers)
        self.built = build_towers(towers, inputs, lambda tower: self._tower(networks, tower))
        self.weights = by_name(tf.global_variables())
        generator = RMSProp(trainable_in([config.ENCODER, config.DECODER]), RMSPROP_DECAY)
        critic = RMSProp(trainable_in(config.CRITICS), RMSPROP_DECAY)
        self.rate = tf.placeholder(tf.float32, [])

        def generator_terms(losses: GanLosses) -> Terms:
            loss, cycle = losses.totals["loss_G"], [x for name, x in losses.G_loss.items() if "cycle" in name]
            values = {"loss_G": loss, "cycle_error": total(cycle) / len(cycle) / len(losses.tensors)}
            values |= {name: x for name, x in losses.custom_losses.items() if name != "loss_D"}
            return Terms(plain_gradients(loss, generator.parameters), values)

        def critic_terms(losses: GanLosses) -> Terms:
            loss = losses.totals["loss_D"]
            return Terms(plain_gradients(loss, critic.parameters), {"loss_D": loss})

        def update_then_clip(gradients: list[Tensor]) -> Operation:
            buckets = critic.packing.pack(gradients)
            updates = [lambda: critic.apply_packed(buckets, self.rate)] * self.CRITIC_REPEATS
            return in_sequence([*updates, lambda: clip(critic.parameters)])

        # Each of the two moves the batch statistics of every network, as in the originals.
        with tf.device(towers.first_device):
            sums = sum_over_towers(towers, self.built, generator_terms, divisor=towers.total)
            with sums.ready():
                train_op = generator.apply(sums.gradients, self.rate)
            self.generator_update = Update(towers, sums, train_op)
            sums = sum_over_towers(towers, self.built, critic_terms, divisor=towers.total)
            with sums.ready():
                train_op = update_then_clip(sums.gradients)
            self.critic_update = Update(towers, sums, train_op)
        slots = {"square": "RMSProp", "step": "RMSProp_1"}
        self.state = {**self.weights, **generator.slot_keys(**slots), **critic.slot_keys(**slots)}

    @property
    def images_per_draw(self) -> int:
        """Each attribute has a batch with it and a batch without it."""
        return self.towers.total * 2 * len(self.config.attribute_names) * self.config.batch_size

    def _tower(self, networks: Networks, tower: Tower) -> GanLosses:
        losses = self.build_losses(networks, tower.inputs)
        own, terms = (
            {name: losses.totals[name] for name in ("loss_G", "loss_D")},
            {**losses.G_loss, **losses.D_loss},
        )
        losses.custom_losses = self.custom_losses(
            own, terms=terms, tensors=losses.tensors, network=networks, random=tower.random
        )
        losses.totals |= losses.custom_losses
        losses.scalars |= losses.custom_losses
        return losses

    def make_batches(self) -> Batches:
        raise NotImplementedError

    def build_losses(self, networks: Networks, inputs: Mapping[str, Tensor]) -> GanLosses:
        raise NotImplementedError

    def shared_draw(self, session: MySession) -> list[Arrays] | None:
        """The inputs of all the updates of an iteration, or None if each takes new ones."""
        return None

    def rates(self, step: int) -> tuple[float, float]:
        """The generator's and the critic's learning rates."""
        generator, critic = self.config.rates(step)
        return self.scheduled(step, self.config.g_lr, generator), self.scheduled(
            step, self.config.d_lr, critic
        )

    def step(self, session: MySession, step: int) -> Mapping[str, float]:
        (generator_rate, critic_rate), taken = self.rates(step), self.shared_draw(session)
        for _ in range(self.config.critic_steps(step)):
            critic = self.critic_update.run(session, {self.rate: critic_rate}, taken)
        return {**critic, **self.generator_update.run(session, {self.rate: generator_rate}, taken)}

    def due(self, step: int) -> Due:
        saves = (step - 1) % self.config.save_every == 0
        return Due(report=saves, evaluate=saves, save=saves, pictures=saves)

    def _see(self, session: MySession, iteration: int, draw: int, attributes: Sequence[str]) -> original.Seen:
        """Run the first tower on one draw. The draw is fed, so the queues and the variables stay as they are."""
        tower = self.built[0]
        feed = {tower.inputs[name]: array for name, array in self.batches(draw, 0).items()}
        scalars, pictures = session.execute([tower.result.scalars, tower.result.pictures], feed)
        rates = dict(zip(("g_learning_rate", "d_learning_rate"), self.rates(iteration)))
        return original.Seen({**scalars, **rates}, pictures, attributes)

    def look(self, session: MySession, iteration: int) -> original.Seen:
        """Run the networks on the batches that no update has had yet."""
        return self._see(session, iteration, self.towers.draw, ())

    def make_pictures(self, run: Run, step: int) -> Grid:
        seen = self.look(run.session, step - 1)
        if self.due(step).pictures:
            seen.write_rows(run.folder.path / PICTURE_FOLDER, step - 1)
        cells = np.stack(np.split(seen.rows(), len(GRID_TITLES), axis=3), axis=2)
        caption = f"A has the attribute and B lacks it ({', then '.join(self.config.attribute_names)})"
        return Grid(cells.reshape(-1, *cells.shape[3:]), caption, GRID_TITLES)

    def legacy_names(self, run: Run, step: int) -> Sequence[str]:
        names = [original.numbered_checkpoint(step - 1)] if step and self.due(step).save else []
        if step >= self.last_step:
            names.append(original.FINAL_CHECKPOINT)
        return [f"{MODEL_FOLDER}/{name}" for name in names]

    def hooks(self, run: Run) -> Sequence[Hook]:
        folder, every = run.folder.path / LOG_FOLDER, self.config.summary_every
        return [
            original.Journal(folder, every, lambda iteration: self.look(run.session, iteration)),
            _Pruning(run),
        ]

    def seed_from(self, session: MySession, checkpoint: Checkpoint) -> int:
        check_attributes(self.config, checkpoint)
        if not checkpoint.state:
            names = " ".join(self.config.attribute_names)
            log.warning(
                "%s does not say what it was trained for; taking it to be %s.", checkpoint.prefix, names
            )
        if checkpoint.prefix.parent != self.config.folder / MODEL_FOLDER:
            restore_trainable(session.sess, checkpoint)
            return 0
        restore_available(session.sess, self.state, checkpoint, self.config)
        return original.steps_taken(checkpoint)

    def fine_tune_from(self, session: MySession, checkpoint: Checkpoint) -> None:
        """Unlike `tf_gen.load`, it takes the critics too, if the checkpoint has them."""
        restore_available(session.sess, self.weights, checkpoint, self.config)


class _Pruning(Hook):
    def __init__(self, run: Run) -> None:
        self._run = run

    def after_step(self, loop: Loop) -> None:
        if self._run.due.save:
            original.prune_numbered(self._run.folder.path / MODEL_FOLDER, self._run.config.keep_checkpoints)


class Training(SwapTraining[Config]):
    MODEL: ClassVar[type[SwapModel]] = Model

    @classmethod
    def seed_checkpoint(cls, config: Config) -> Path | None:
        own = super().seed_checkpoint(config)
        return own if own or config.init_from else checkpoint_to_upgrade(config.folder / MODEL_FOLDER)

    def make_batches(self) -> Batches:
        config, images, pairs = self.config, self.data.train, None
        if config.paired and (images.attributes[config.attribute] > 0).any():
            pairs = open_pairs(config.paired, images, config.attribute, config.read_options())
            self.host_state["pairs"] = pairs.fingerprint
        return Batches(config, images, self.towers.total, pairs)

    def build_losses(self, networks: Networks, inputs: Mapping[str, Tensor]) -> GanLosses:
        return gene_gan_losses(networks, inputs)

    def restore(self, session: MySession, checkpoint: Checkpoint) -> None:
        if checkpoint.state["memory"].get("pairs") != self.host_state.get("pairs"):
            raise DataError(
                f"--paired is not as it was when {checkpoint.prefix} was saved. "
                "To go on with other pairs, or none, use --init_from and another --run_dir."
            )
        super().restore(session, checkpoint)

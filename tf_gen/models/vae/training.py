"""Training: the towers' gradients are summed, and Adam moves the networks that the phase trains."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import ClassVar

import numpy as np

from tf_gen.checkpoints.checkpoint import Checkpoint
from tf_gen.checkpoints.folder import RunFolder
from tf_gen.checkpoints.state import restore
from tf_gen.compat import Tensor, Variable, tf
from tf_gen.data.image_set import ImageSet
from tf_gen.data.masks import Masks
from tf_gen.data.order import BatchOrder, generator
from tf_gen.data.splits import TrainingData
from tf_gen.errors import CheckpointError, SettingError
from tf_gen.models.vae import modes, original
from tf_gen.models.vae.checks import check_network
from tf_gen.models.vae.config import NO_MASK, Config
from tf_gen.models.vae.data import open_masks
from tf_gen.models.vae.layers import Pass
from tf_gen.models.vae.loss import given_pixels, logged_values, objective
from tf_gen.models.vae.model import Model
from tf_gen.models.vae.network import network_for
from tf_gen.optim.adam import adam_state, adam_updates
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
from tf_gen.training.context import Run

# What each phase trains. The order fixes the numbers of Adam's unnamed variables.
PHASE_NETWORKS = {
    "pvae": ("forward_pixel_cnn", "conv_encoder", "conv_decoder"),
    "ce": ("forward_pixel_cnn", "reverse_pixel_cnn"),
    "one_stage": ("forward_pixel_cnn", "reverse_pixel_cnn", "conv_encoder", "conv_decoder"),
}
# The original's log scores the first few batches of training images.
LOGGED_BATCHES, DEBUG_BATCHES = 10, 2
GRID_SIDE = 5


def get_trainable_variables(flist: Sequence[str], filter_type: str = "in") -> list[Variable]:
    """List the trainable variables whose names hold each string in turn, or with "not in" all the others."""
    variables, parts = tf.trainable_variables(), [flist] if isinstance(flist, str) else flist
    if filter_type == "not in":
        return [x for x in variables if not any(part in x.name for part in parts)]
    if filter_type != "in":
        raise ValueError(f'filter_type must be "in" or "not in", not {filter_type!r}.')
    return [x for part in parts for x in variables if part in x.name]


def _first(images: ImageSet, count: int) -> ImageSet:
    return images.subset(np.arange(min(count, len(images))))


class Training(base.EpochTraining[Config]):
    MODEL: ClassVar[type[Model]] = Model
    RUN_MODE = modes.run_mode
    CRITERIA: ClassVar[tuple[str, ...]] = ("loss",)
    RECALIBRATES: ClassVar[bool] = True

    @classmethod
    def seed_checkpoint(cls, config: Config) -> Path | None:
        if config.load_params:
            return modes.checkpoint_in(config, config.folder, "--load_params")
        if (
            config.phase != "ce"
            or config.one_stage
            or config.init_from
            or RunFolder(config.folder).originals()
        ):
            return None
        if not config.pvae_dir:
            raise SettingError(
                "--phase ce starts from a run of phase pvae: name it with --pvae_dir, or use --one_stage."
            )
        return modes.checkpoint_in(config, Path(config.pvae_dir).expanduser(), "--pvae_dir")

    @classmethod
    def small_config(cls, config: Config) -> Config:
        """The four networks of a pixel_vae train together, since any of them may be a variant's."""
        small = config.replace(nr_resnet=1, batch_size=min(filled(config.batch_size), 4))
        return small.replace(one_stage=True, mask_type="random rec") if config.model == "pixel_vae" else small

    @classmethod
    def check_networks(cls, config: Config) -> None:
        check_network(cls.MODEL.NETWORK, config.replace(nr_resnet=1))

    def is_unused_by_design(self, name: str) -> bool:
        """The U-shaped reverse network never reads its lower resolutions (see `Reversed.upsample`)."""
        return self.config.model == "bidirectional" and "/reverse_pixel_cnn" in name

    def __init__(self, config: Config, data: TrainingData, towers: Towers, devices: Devices) -> None:
        super().__init__(config, data, towers, devices)
        self.network, total = (
            network_for(config, self.MODEL.NETWORK),
            filled(config.batch_size) * towers.total,
        )
        self.images = data.train
        if config.debug:
            self.images = (
                data.test if self.network.DEBUGS_ON_TEST_IMAGES else _first(data.train, DEBUG_BATCHES * total)
            )
        self.logged_images = _first(self.images, LOGGED_BATCHES * total)
        self.masks: Masks = open_masks(config, data.train.shape[:2])
        self.order = BatchOrder(len(self.images), filled(config.batch_size), towers.total, config.seed)
        self.steps_per_epoch, self.save_interval = self.order.draws_per_pass, filled(config.save_interval)
        self.total_steps = filled(config.max_epochs) * self.steps_per_epoch
        self.built = build_towers(
            towers, queue_runner_inputs(self.augmented(self.examples), towers), self.tower
        )
        variables, self.parameters = tf.global_variables(), tf.trainable_variables()
        if config.model == "pixel_vae":
            stage = "one_stage" if config.one_stage else config.phase
            # A variant's further networks are trained in every phase.
            further = get_trainable_variables(PHASE_NETWORKS["one_stage"], "not in")
            self.parameters = get_trainable_variables(PHASE_NETWORKS[stage]) + further
        self.rate = tf.placeholder_with_default(config.learning_rate, [])
        with tf.device(towers.first_device):
            sums = sum_over_towers(towers, self.built, self.terms)
            with sums.ready():
                train_op = adam_updates(self.parameters, sums.gradients, self.rate)
        self.update = Update(towers, sums, train_op)
        self.state = by_name(variables) | adam_state(train_op)

    @property
    def images_per_draw(self) -> int:
        return self.towers.total * self.towers.inputs["x"].shape[0]

    def examples(self, draw: int, tower: int) -> dict[str, np.ndarray]:
        x = self.network.pixels.scaled(self.images[self.order.indices(draw, tower)])
        masks = self.masks.batch(len(x), generator(self.config.seed, "masks", draw, tower))
        return {"x": x, "masks": masks.astype(np.float32)}

    def tower(self, tower: Tower) -> dict[str, Tensor]:
        # Frozen networks also normalise by the batch, and their moving statistics go on moving.
        x, seen, pass_options = (
            tower.inputs["x"],
            tower.inputs["masks"],
            Pass(True, tower.random, self.config.dropout_p),
        )
        found = objective(self.network, x, given_pixels(self.config, seen), seen, pass_options)
        custom_losses = self.custom_losses(
            {"loss": found["loss"]}, **tower.inputs, **found, network=self.network, random=tower.random
        )
        return {**found, **custom_losses, "custom_losses": custom_losses}

    def terms(self, found: Mapping[str, Tensor]) -> Terms:
        return Terms(
            plain_gradients(found["loss"], self.parameters),
            logged_values(self.config, found) | found["custom_losses"],
        )

    def step(self, session: MySession, step: int) -> Mapping[str, float]:
        values = self.update.run(
            session, {self.rate: self.scheduled(step, filled(self.config.learning_rate))}
        )
        if (step + 1) % self.steps_per_epoch == 0 and self.network.HAS_LIKELIHOOD:
            # Saved with the checkpoint, so that a resume can write the logfile again.
            scores = self.evaluate(session, self.logged_images)
            self.host_state.setdefault("epochs", {})[str(step + 1)] = original.under_original_keys(
                self.config, scores
            )
        return values

    def seed_from(self, session: MySession, checkpoint: Checkpoint) -> int:
        config = self.config
        if config.load_params:
            shown = self.MODEL.checkpoint_format().settings_in(checkpoint.shapes, checkpoint.prefix) or {}
            stage = shown.get("phase", config.phase), shown.get("one_stage", config.one_stage)
            if isinstance(stage[0], str) and stage != (config.phase, config.one_stage):
                flag = "--one_stage" if stage[1] else f"--phase {stage[0]}"
                raise CheckpointError(
                    f"{checkpoint.prefix} holds the optimizer of {flag}. Give that to go on from it, "
                    "or start from its weights with --pvae_dir or --init_from."
                )
            return super().seed_from(session, checkpoint)
        # As in the original, trainable variables only: the moving statistics start again from 0 and 1.
        restore(session.sess, by_name(get_trainable_variables(PHASE_NETWORKS["pvae"])), checkpoint)
        return 0

    def legacy_names(self, run: Run, step: int) -> Sequence[str]:
        return [self.config.legacy_checkpoint]

    def hooks(self, run: Run) -> Sequence[Hook]:
        def score_now() -> dict[str, float]:
            scores = self.model(run.session).score_images(self.logged_images).summary
            return original.under_original_keys(self.config, scores)

        return [original.EpochLog(run, self.steps_per_epoch, score_now)]

    def make_pictures(self, run: Run, step: int) -> Grid:
        config, model, epoch = self.config, self.model(run.session), self.epoch_of(step)
        pixels, x = self.network.pixels, self.data.test[: GRID_SIDE**2]
        indices, scaled = np.arange(len(x)), pixels.scaled(x)
        fixed = None if config.mask_type == NO_MASK else self.network.PICTURE_MASK
        observed = (open_masks(config, x.shape[1:3], fixed) if fixed else self.masks).at(indices, config.seed)
        z = model.posterior(scaled, observed, indices, config.seed).get("z")
        whole = not self.network.HAS_LIKELIHOOD or bool(observed.all())
        drawn = model.complete(scaled, observed, z, config.seed, redraw_all=whole)["images"]
        kinds = (x, original.with_holes(pixels, x, observed), pixels.as_uint8(drawn))
        if not self.network.HAS_LIKELIHOOD:
            original.write_grid(
                run.folder.path / f"{config.data_set}_vae_sample{epoch}.png", kinds[2], GRID_SIDE
            )
        else:
            folder = original.results_folder(config)
            original.write_grids(
                lambda kind: folder / f"train_{config.data_set}_{kind}_{epoch}.png", GRID_SIDE, *kinds
            )
        titles = ("original", "masked", "redrawn" if whole else "completed") * min(len(x), GRID_SIDE)
        return Grid(np.stack(kinds, axis=1).reshape(-1, *x.shape[1:]), "test images", titles)

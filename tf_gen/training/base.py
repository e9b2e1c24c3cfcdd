"""What a family tells the loop: its step, its state, and what to evaluate and show."""

from __future__ import annotations

import functools
import logging
import math
import numbers
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any, ClassVar, Generic

import numpy as np

from tf_gen.checkpoints.checkpoint import Checkpoint
from tf_gen.checkpoints.state import State, read_state, report_new, restore, write_state
from tf_gen.compat import Tensor, tf
from tf_gen.data.augmentation import mirrored
from tf_gen.data.image_set import ImageSet
from tf_gen.data.layout.labels import numbers_of
from tf_gen.data.layout.report import listed
from tf_gen.data.splits import TrainingData
from tf_gen.errors import CheckpointError, SettingError
from tf_gen.inference import probe
from tf_gen.inference.checkpoint_format import INITIAL_SHARE, MOST_INITIAL_SHARE
from tf_gen.inference.model import Model
from tf_gen.nn.norms import MOMENTUM
from tf_gen.nn.style import Style, styled
from tf_gen.optim.custom import CustomOptimizer, replacing_optimizers
from tf_gen.parallel.cluster import Cluster
from tf_gen.parallel.devices import Devices
from tf_gen.parallel.towers import Batches, Towers
from tf_gen.report.grids import Grid
from tf_gen.session.loop import Hook
from tf_gen.session.my_session import MySession
from tf_gen.settings.config import ConfigT, RunConfig
from tf_gen.training.context import Due, Run

log = logging.getLogger(__name__)


def _sources(config: RunConfig, parent: Mapping[str, Any], count: int) -> np.ndarray:
    """Give each of the run's classes its number among the parent's `count`, or -1."""
    names, own = parent.get("class_names") or (), np.arange(config.classes or 0)
    if config.classes == count and (not names or names == list(config.class_names or names)):
        return own
    if config.class_names:
        return np.array(numbers_of(config.class_names, names, count))
    # The places in two embeddings of different lengths have nothing to do with each other.
    return np.where((own < count) & (not config.vector_labels), own, -1)


def class_weights(
    config: RunConfig,
    axes: Mapping[str, int | None],
    weights: State,
    checkpoint: Checkpoint,
    keys: Mapping[str, str],
) -> dict[str, np.ndarray]:
    """Give the values of the `weights` that `axes` describes. `keys` are their names in the checkpoint."""
    parent, arrays = checkpoint.state.get("settings", {}), {}
    sources = np.full(config.classes or 0, -1)
    for name, axis in ((x, axis) for x in weights for end, axis in axes.items() if x.endswith(end)):
        if name not in keys:
            arrays[name] = np.zeros(weights[name].shape, np.float32)
        elif axis is not None:
            old = checkpoint[keys[name]]
            sources = _sources(config, parent, old.shape[axis])
            # A new class starts as the average one. A new place in a vector must add nothing.
            fresh = old.mean(axis, keepdims=True) * (not config.vector_labels)
            arrays[name] = np.concatenate([old, fresh], axis).take(sources, axis)
    if arrays and (sources < 0).any():
        titles = config.class_names or [str(number) for number in range(config.classes or 0)]
        new = listed([titles[number] for number in np.flatnonzero(sources < 0)], 12)
        what = "places of the vector" if config.vector_labels else "classes"
        log.info("The weights of these %s are not in %s, and start afresh: %s.", what, checkpoint.prefix, new)
    return arrays


Loss = Callable[[SimpleNamespace], Any]
Schedule = Callable[[int, Any], float]
# Tracing a block costs about as much as building it this many times.
TRACED_FROM = 3
_RECALIBRATION_BATCHES = 16


def training_style(config: RunConfig, devices: Devices) -> Style:
    return Style(
        bfloat16=config.precision == "bfloat16",
        # cuDNN and XLA have their own ways with a convolution.
        products=not (devices.gpus or config.jit),
        traced=config.block_repeats >= TRACED_FROM,
        packed=True,
    )


class Training(ABC, Generic[ConfigT]):
    """A subclass's constructor builds the default graph, and sets `state` and `total_steps`.

    Every rank makes the same calls, except where a method says rank 0.
    """

    MODEL: ClassVar[type[Model[Any]]]
    # The validation scores that choose a best checkpoint, the lowest winning. The first is `--step best`.
    CRITERIA: ClassVar[tuple[str, ...]] = ()
    # Whether a young run is scored with batch-norm statistics that are measured afresh.
    RECALIBRATES: ClassVar[bool] = False
    # Whether the losses are adversarial.
    IS_GAN: ClassVar[bool] = False
    # A variant's loss functions, each given what the one before has left.
    LOSSES: ClassVar[tuple[Loss, ...]] = ()
    # A variant's optimizer, and its schedule: (step, config) to the factor on each base learning rate.
    OPTIMIZER: ClassVar[type[CustomOptimizer] | None] = None
    SCHEDULE: ClassVar[Schedule | None] = None
    # What the original's trainer does other than train. It takes a `modes.Invocation`.
    RUN_MODE: ClassVar[Callable[..., None]]

    # Every variable that a resume needs, under the original's checkpoint key.
    state: State
    # Where the original's own flags end the run.
    total_steps: int

    def __init__(self, config: ConfigT, data: TrainingData, towers: Towers, devices: Devices) -> None:
        self.config, self.data, self.towers, self.devices = config, data, towers, devices
        # Host-side state, as JSON. It is saved with the variables, and must be equal on all ranks.
        self.host_state: dict[str, Any] = {}
        self._model: Any = None

    @classmethod
    def seed_checkpoint(cls, config: ConfigT) -> Path | None:
        """Find the checkpoint that the original's own flags start from. It only seeds a folder that has none."""
        return None

    @classmethod
    def small_config(cls, config: ConfigT) -> ConfigT:
        """The settings under which a variant is checked: its own widths, but few blocks and a small batch."""
        return config

    @classmethod
    def check_networks(cls, config: ConfigT) -> None:
        """Check what a variant of this family must guarantee (see `variant_checks`)."""

    def is_unused_by_design(self, name: str) -> bool:
        """Whether the original has this variable although its loss does not depend on it."""
        return False

    @property
    def images_per_draw(self) -> int:
        """The training images in one global batch."""
        return self.towers.total * self.towers.inputs["images"].shape[0]

    @property
    def last_step(self) -> int:
        return self.total_steps if self.config.max_steps is None else self.config.max_steps

    def augmented(self, batches: Batches) -> Batches:
        """The batches with the augmentation that every family has: --mirror."""
        return mirrored(batches, self.config.seed) if self.config.mirror else batches

    def scheduled(self, step: int, base: float, own: float | None = None) -> float:
        """The learning rate after `step` steps: by a variant's schedule, or else the family's `own`, or `base`."""
        if (schedule := type(self).SCHEDULE) is None:
            return base if own is None else own
        factor = schedule(step, self.config)
        if not (isinstance(factor, numbers.Real) and 0 <= float(factor) < math.inf):
            raise SettingError(
                f"The schedule of {self.config.FAMILY} must give a number of at least 0, not {factor!r} at step {step}."
            )
        return base * float(factor)

    def custom_losses(self, losses: Mapping[str, Tensor], /, **made_from: Any) -> dict[str, Tensor]:
        """A variant's own losses: replacements for the scalars in `losses`, and further scalars to log."""
        changed: dict[str, Tensor] = {}
        for loss in self.LOSSES:
            given = loss(SimpleNamespace(**{"config": self.config, **made_from, **losses, **changed}))
            given = given if isinstance(given, Mapping) else {"loss": given}
            if not given.keys() & losses.keys() or any(
                tf.convert_to_tensor(x).shape != () for x in given.values()
            ):
                raise SettingError(
                    f"The loss of {self.config.FAMILY} must return scalars by name, "
                    f"and one of the names must be {' or '.join(losses)}."
                )
            changed.update(given)
        return changed

    @abstractmethod
    def step(self, session: MySession, step: int) -> Mapping[str, float]:
        """Take one iteration of the original's outer loop, after `step` others. Return the values to log."""

    @abstractmethod
    def due(self, step: int) -> Due:
        """Say what the original does once `step` steps are complete."""

    def initialise(self, session: MySession) -> None:
        """Rank 0, in a new run: do any initialisation beyond the variables' own initial values."""

    def start_averages(self, session: MySession) -> None:
        """Rank 0, after `initialise` or --init_from: start any Polyak averages from the weights."""

    def stored_key(self, checkpoint: Checkpoint, key: str) -> str:
        """What `checkpoint` calls a key of `state`."""
        return key

    def restore(self, session: MySession, checkpoint: Checkpoint) -> None:
        """Rank 0: set all of `state`."""
        stored_key = functools.partial(self.stored_key, checkpoint)
        if missing := next((x for x in map(stored_key, self.state) if x not in checkpoint), None):
            raise CheckpointError(
                f"{checkpoint.prefix} has no variable {missing}, so training cannot resume from it. "
                "--init_from starts from its weights alone."
            )
        restore(session.sess, self.state, checkpoint, stored_key)

    def seed_from(self, session: MySession, checkpoint: Checkpoint) -> int:
        """Rank 0: start from what `seed_checkpoint` found. Returns the step to go on from."""
        self.restore(session, checkpoint)
        return int(
            checkpoint.state.get("step") or self.MODEL.checkpoint_format().original_step(checkpoint) or 0
        )

    def fine_tune_from(self, session: MySession, checkpoint: Checkpoint) -> None:
        """Rank 0: take the weights that `tf_gen.load` would use, and nothing else."""
        _, keys = self.MODEL.checkpoint_format().choose_weights(checkpoint, None)
        weights = {
            name: self.state[name] for name in self.MODEL.checkpoint_format().weight_keys(self.state, "raw")
        }
        by_class = class_weights(self.config, self.MODEL.FORMAT.CLASS_AXES, weights, checkpoint, keys)
        write_state(session.sess, {name: weights.pop(name) for name in by_class}, by_class)
        is_base = self.config.is_base(checkpoint.state)
        new = restore(session.sess, weights, checkpoint, lambda name: keys.get(name, name), lambda _: is_base)
        report_new(new, checkpoint)

    def checkpoint_arrays(self, session: MySession) -> dict[str, np.ndarray]:
        """All of `state`, and any other key that the original expects."""
        return read_state(session.sess, self.state)

    def count_averaging(self, step: int, decay: float) -> None:
        """Call it in each step that moves the family's averages by `decay`, to track their initial share."""
        self.host_state[INITIAL_SHARE] = decay * self.host_state.get(INITIAL_SHARE, decay**step)

    def model(self, session: MySession, weights: str | None = None) -> Any:
        """The family's inference model, as `tf_gen.load` would give it for a checkpoint of this moment."""
        share = self.host_state.get(INITIAL_SHARE, 0.0)
        weights = weights or self.MODEL.checkpoint_format().default_weights(share)
        keys = self.MODEL.checkpoint_format().weight_keys(self.state, weights)
        arrays = read_state(session.sess, {key: self.state[key] for key in keys.values()})
        if self._model is None:
            self._model = self.MODEL(self.config, {}, devices=self.devices)
            self._model.show_progress = self.towers.cluster.is_chief
        self._model.weights = weights
        self._model.set_weights(
            {name: arrays[key] for name, key in keys.items()} | self._recalibrated(session)
        )
        return self._model

    def _recalibrated(self, session: MySession) -> dict[str, np.ndarray]:
        """Batch-norm statistics measured afresh, for as long as the moving ones are partly their initial values.

        After 30 steps those are 74% initial, and each layer then scales its output up by the error.
        """
        towers = self.towers
        if not (self.RECALIBRATES and MOST_INITIAL_SHARE < MOMENTUM ** (towers.draw * towers.total) < 1):
            return {}
        tower, seen = towers.built[0], defaultdict(list)
        observed = [x for x in tower.observations if x.decay == MOMENTUM]
        for draw in range(_RECALIBRATION_BATCHES if observed else 0):
            inputs = towers.element(towers.batches, draw, 0)
            feed = {tower.inputs[name]: array for name, array in inputs.items()}
            for observation, value in zip(observed, session.execute([x.value for x in observed], feed)):
                seen[observation.variable.op.name].append(value)
        return {name: np.mean(values, axis=0) for name, values in seen.items()}

    def inference_state(self, session: MySession) -> dict[str, Any]:
        """What a checkpoint stores for `tf_gen.load` alone: fresh statistics, and a probe of a user's code."""
        state: dict[str, Any] = {}
        if statistics := self._recalibrated(session):
            state["statistics"] = statistics
        if self.MODEL.IS_A_USERS:
            state["probe"] = {"raw": probe.repeatable_digest(self.model(session, "raw").probe_arrays)}
        return state

    def evaluate(self, session: MySession, images: ImageSet) -> Mapping[str, float]:
        """Score held-out images, with the noise that `tf_gen evaluate` takes by default."""
        return self.model(session).score_images(images, cluster=self.towers.cluster).summary

    def evaluate_young_averages(self, session: MySession) -> Mapping[str, float] | None:
        """The test scores that the original would log, while ours come from the raw weights."""
        if (
            self.MODEL.checkpoint_format().default_weights(self.host_state.get(INITIAL_SHARE, 0.0))
            == self.MODEL.FORMAT.DEFAULT_WEIGHTS
        ):
            return None
        return self.model(session, "ema").score_images(self.data.test, cluster=self.towers.cluster).summary

    @abstractmethod
    def make_pictures(self, run: Run, step: int) -> Grid | None:
        """Rank 0: write the original's own pictures, and return the grid for `samples/`."""

    @property
    def class_titles(self) -> list[str]:
        """What a grid calls each class of a conditional model."""
        numbers, names = range(self.config.classes or 0), self.config.class_names or ()
        if self.config.vector_labels:
            return [f"as image {number % len(self.data.train)}" for number in numbers]
        return [names[number] if number < len(names) else str(number) for number in numbers]

    def shown_conditions(self, labels: np.ndarray) -> np.ndarray:
        """A model of vectors has no classes to show, so its grids take the vectors of the first images."""
        vectors = self.data.train.vectors
        return labels if vectors is None else vectors[labels % len(vectors)]

    def legacy_names(self, run: Run, step: int) -> Sequence[str]:
        """Rank 0: the original's names, within the run folder, for the checkpoint just saved."""
        return ()

    def hooks(self, run: Run) -> Sequence[Hook]:
        """Rank 0: the original's own logs and summaries. They run after the log line and the save."""
        return ()

    def close(self) -> None:
        if self._model is not None:
            self._model.close()


def build_training(
    kind: type[Training[Any]], config: RunConfig, data: TrainingData, cluster: Cluster, devices: Devices
) -> Training[Any]:
    """Build a family's training in the default graph, with its variables on the first device."""
    tf.set_random_seed(config.seed)
    towers = Towers(config.nr_gpu or len(devices.names), devices.names, cluster, config.seed, config.jit)
    style = training_style(config, devices)
    with tf.device(towers.first_device), styled(style), replacing_optimizers(kind.OPTIMIZER, config) as slots:
        training = kind(config, data, towers, devices)
    training.state = {**training.state, **slots}
    return training


class EpochTraining(Training[ConfigT]):
    """PixelCNN++'s schedule: evaluate after each epoch; save and sample after every `save_interval`-th, from 0."""

    steps_per_epoch: int
    save_interval: int

    def epoch_of(self, step: int) -> int:
        """The epoch, from 0, in which the step with this count was taken."""
        return max(0, step - 1) // self.steps_per_epoch

    def due(self, step: int) -> Due:
        ends_epoch = step % self.steps_per_epoch == 0
        saves = ends_epoch and self.epoch_of(step) % self.save_interval == 0
        return Due(report=ends_epoch, evaluate=ends_epoch, save=saves, pictures=saves)

"""A training command from start to end: check everything, then write the folder and run the loop."""

from __future__ import annotations

import functools
import logging
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import Any

from tf_gen.checkpoints.checkpoint import Checkpoint
from tf_gen.checkpoints.folder import RunFolder
from tf_gen.checkpoints.state import broadcast_variables
from tf_gen.compat import CustomGradients, tf, use_precision
from tf_gen.data.splits import TrainingData
from tf_gen.data.usage import Usage
from tf_gen.errors import DamagedPicturesError, SettingError
from tf_gen.inference.data import Data
from tf_gen.parallel.cluster import Cluster
from tf_gen.parallel.devices import Devices
from tf_gen.report.progress import phase
from tf_gen.session.loop import Hook, Loop
from tf_gen.session.my_session import MySession
from tf_gen.settings.config import RunConfig
from tf_gen.training.base import Training, build_training
from tf_gen.training.context import Run
from tf_gen.training.hooks import Callback, Callbacks, Divergence, Schedule, Scores
from tf_gen.training.start import (
    Origin,
    Start,
    check_changes_take_effect,
    check_nothing_is_lost,
    choose_start,
    naming_the_v1_layout,
    set_variables,
    the_same_data,
)
from tf_gen.training.variant_checks import check_variant
from tf_gen.training.writers import Bar, Closing, Curves, Events, JsonLog, Record, Samples, Saving

log = logging.getLogger(__name__)


def _name_all(run: Run, reader: Data[Any], step: int) -> None:
    """The run remembers them, so that they keep their places in the order even if they are deleted."""
    try:
        reader.check_every_picture()
    except DamagedPicturesError as error:
        record = run.folder.read_record()
        known = dict.fromkeys([*run.config.damaged_pictures, *error.paths])
        record["settings"] = {**record.get("settings", {}), "damaged_pictures": list(known)}
        run.folder.write_record(record)
        raise DamagedPicturesError(
            f"{error} The run is saved at step {step}, and resumes with that flag or once the files are "
            "mended or deleted."
        ) from None


def report_damage(run: Run, reader: Data[Any], loop: Loop) -> None:
    found = [fault for faults in run.cluster.collect(run.training.data.faults[:]) for fault in faults]
    if found and loop.halted and not run.config.skip_damaged:
        run.cluster.from_chief(lambda: _name_all(run, reader, loop.step))
    for fault in dict.fromkeys(found):
        log.warning("%s Another picture took its place.", fault)


TRACE_STEPS = 10


class TrainingSession(MySession):
    """A `MySession` on a rank's own devices and share of the cores."""

    def __init__(
        self, devices: Devices, training: Training[Any] | None = None, do_trace: bool = False
    ) -> None:
        self._devices, self._training = devices, training
        super().__init__(do_trace=do_trace)

    def restore(self, checkpoint: Checkpoint) -> None:
        """A family's state lies under the original's keys, which need not be its variables' names."""
        assert self._training is not None
        self._training.restore(self, checkpoint)

    def _session_config(self) -> Any:
        return self._devices.session_config(for_training=True)


def _hooks(run: Run, start: Start, callbacks: Sequence[Hook]) -> list[Hook]:
    if not run.cluster.is_chief:
        return [Schedule(run), Divergence(run), Scores(run), *callbacks]
    # The log comes before the save, and the save before anything slow.
    logs = [JsonLog(run), Events(run), *callbacks]
    writers = [Saving(run, start), Record(run, start), *run.training.hooks(run), Samples(run), Curves(run)]
    return [Schedule(run), Divergence(run), Bar(), Scores(run), *logs, *writers, Closing(run)]


def _read_data(reader: Data[Any], start: Start, cluster: Cluster) -> TrainingData:
    """Rank 0 goes first: a download happens once, and the others take its division without reading every image."""
    new_classes = start.origin is Origin.PARENT and reader.config.CONDITION_SETTING is not None
    own: list[TrainingData] = []

    def on_the_chief() -> Usage:
        own.append(reader.for_training(start.usage, start.origin is Origin.OWN, new_classes))
        return own[0].usage

    usage = cluster.from_chief(on_the_chief)
    return own[0] if own else reader.for_training(usage, True, new_classes)


def _tidy(run: Run, start: Start, step: int) -> None:
    folder = run.folder
    check_changes_take_effect(start, run, step)
    check_nothing_is_lost(start, folder, step)
    folder.clear_after(step)
    if start.origin is Origin.OWN and start.prefix is not None:
        folder.adopt(start.prefix, step)


def _run_loop(run: Run, hooks: Sequence[Hook], step: int) -> Loop:
    take_step, last = functools.partial(run.training.step, run.session), run.training.last_step
    if not run.config.trace:
        return run.session.loop(take_step, hooks, step, last)
    if step < last:
        steps = range(step, min(last, step + TRACE_STEPS))
        return run.session.debug_loop(take_step, hooks, steps, run.folder.path)
    log.info("The run is finished, so the %d steps of the trace are not kept.", TRACE_STEPS)
    return run.session.debug_loop(take_step, [], range(step, step + TRACE_STEPS), run.folder.path)


def train(
    config_kind: type[RunConfig],
    training_kind: type[Training[Any]],
    typed: Mapping[str, Any],
    cluster: Cluster | None = None,
    devices: Devices | None = None,
    concludes: bool = True,
    callbacks: Sequence[Callback] = (),
) -> Loop:
    """Train, or resume. `typed` are the flags that the user gave. Returns the loop as it ended.

    Unless it `concludes`, the last step gets no evaluation and no samples of its own.
    """
    cluster = cluster or Cluster()
    devices = devices or Devices.find(cluster.local_rank, cluster.local_size)
    config = config_kind.of(config_kind.explicit(typed, cluster.size))
    folder = RunFolder(config.folder)
    with ExitStack() as stack:
        # Nothing is written until all is checked, but the folder is locked before it is read.
        cluster.from_chief(lambda: stack.enter_context(folder.locked()))
        start = cluster.from_chief(lambda: choose_start(training_kind, config, typed, folder, cluster.size))
        reader = training_kind.MODEL.DATA(config_kind.of(start.settings))
        doing = functools.partial(phase, shown=cluster.is_chief)
        with doing("reading the data"), naming_the_v1_layout(start):
            data = the_same_data(start, _read_data(reader, start, cluster))
        config = reader.config_for(data)
        if config.eval_steps and data.valid is None:
            raise SettingError(
                "--eval_steps scores validation images, and the data has none. Give --valid N."
            )

        use_precision(config.precision)
        if training_kind.MODEL.IS_A_USERS:
            with doing("checking the variant"):
                cluster.from_chief(lambda: check_variant(training_kind, config, data))
        stack.enter_context(tf.Graph().as_default())
        stack.callback((gradients := CustomGradients()).release)
        with doing("building the graph"), gradients.collecting():
            training = build_training(training_kind, config, data, cluster, devices)
        stack.callback(training.close)
        log.info("%s: %s.", config.FAMILY, training.towers.describe())
        verb = "initialising" if start.prefix is None else "restoring"
        with doing(f"{verb} the weights"), gradients.collecting():
            traces = config.trace and cluster.is_chief
            session = stack.enter_context(TrainingSession(devices, training, traces))  # a MySession
            run = Run(training, session, folder, concludes and not config.trace)
            step, training.towers.draw = cluster.from_chief(lambda: set_variables(start, run))
            broadcast_variables(session.sess, training.state, cluster)
            run.broadcast_progress()

        cluster.from_chief(lambda: _tidy(run, start, step))
        users = Callbacks(run, callbacks)
        # A script may give its callbacks to rank 0 alone, and every rank must still hear their answer.
        asking = [users] if cluster.broadcast(bool(callbacks)) else []
        loop = _run_loop(run, _hooks(run, start, asking), step)
        report_damage(run, reader, loop)
        cluster.collect(None)  # no rank may leave while rank 0 is still saving
        users.raise_error()
        return loop

"""Where a training command starts from, and whether its settings and data fit that."""

from __future__ import annotations

import enum
import logging
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tf_gen.checkpoints.checkpoint import Checkpoint, first_whole, open_checkpoint
from tf_gen.checkpoints.folder import RunFolder
from tf_gen.data.splits import TrainingData
from tf_gen.errors import CheckpointError, DataError, SettingError
from tf_gen.inference.recognition import settings_for
from tf_gen.settings.config import RunConfig
from tf_gen.settings.options import Role
from tf_gen.settings.reading import Reading
from tf_gen.training.base import Training
from tf_gen.training.context import Run

log = logging.getLogger(__name__)


class Origin(enum.Enum):
    NEW = "Starting a new run"
    OWN = "Resuming"
    SEED = "Going on"
    PARENT = "Fine-tuning"


@dataclass(frozen=True)
class Start:
    origin: Origin
    prefix: Path | None
    # The user's settings, with what the checkpoint adds.
    settings: dict[str, Any]
    # The folder's run.json, if there is one.
    record: Mapping[str, Any]
    fingerprints: Mapping[str, str] | None = None


def _resumable(kind: type[Training[Any]], config: RunConfig, folder: RunFolder, is_a_run: bool) -> list[Path]:
    """List the run's checkpoints, newest first, with those that survive only under the original's names."""
    own, legacy = folder.checkpoints(), folder.legacy_checkpoints(config.FAMILY)
    if legacy and not (own or is_a_run):
        # A checkpoint that was copied into a new folder and named by the load flag seeds a new run.
        seed = kind.seed_checkpoint(config)
        if seed is not None and seed.resolve().is_relative_to(folder.path.resolve()):
            return []
    ranked = [(step, is_own, x) for is_own, found in enumerate((legacy, own)) for step, x in found.items()]
    return [prefix for *_, prefix in sorted(ranked, reverse=True)]


def _remembered_reading(record: Mapping[str, Any], config: RunConfig) -> dict[str, Any]:
    recorded = record.get("settings", {})
    return {name: config.checked(name, recorded[name]) for name in Reading.options() if name in recorded}


def choose_start(
    kind: type[Training[Any]], config: RunConfig, given: Mapping[str, Any], folder: RunFolder
) -> Start:
    """A folder's own newest checkpoint always wins; other flags only seed a folder that has none."""
    record = folder.read_record()
    if (family := record.get("family", config.FAMILY)) != config.FAMILY:
        raise CheckpointError(f"{folder.path} holds a run of {family}. Use another --run_dir.")
    if prefixes := _resumable(kind, config, folder, bool(record)):
        checkpoint = first_whole(prefixes)
        settings = settings_for(kind.MODEL, checkpoint, given, Role.WEIGHTS, Role.RUN)
        settings = {**_remembered_reading(record, config), **settings}
        return Start(Origin.OWN, checkpoint.prefix, settings, record, checkpoint.state["data"])
    seed = kind.seed_checkpoint(config)
    if seed is not None and config.init_from is not None:
        raise SettingError(f"--init_from and {config.LOAD_FLAG} both say where to start. Give one.")
    source = seed or config.init_from
    if source is None:
        if originals := folder.originals():
            raise CheckpointError(
                f"{originals[0]} is a checkpoint of the original program. "
                f"Add {config.LOAD_FLAG} to go on from it, or use another --run_dir."
            )
        return Start(Origin.NEW, None, dict(given), record)
    checkpoint = open_checkpoint(source)
    # Fine-tuning may make an unconditional model conditional.
    added = {k: x for k, x in given.items() if k == config.CONDITION_SETTING and x and seed is None}
    bound = {k: x for k, x in given.items() if k not in added}
    settings = settings_for(kind.MODEL, checkpoint, bound, Role.WEIGHTS, or_a_base=seed is None) | added
    # Only the architecture is inherited: the seed and the data are this run's own.
    inherited = {k: v for k, v in settings.items() if k in given or config.options()[k].role is Role.WEIGHTS}
    return Start(Origin.SEED if seed else Origin.PARENT, checkpoint.prefix, inherited, record)


def check_nothing_is_lost(start: Start, folder: RunFolder, step: int) -> None:
    """Starting again would empty the log of a run whose checkpoints were moved away."""
    if start.origin is not Origin.OWN and (reached := start.record.get("step", 0)) > step:
        raise CheckpointError(
            f"{folder.path} holds a run that reached step {reached}, but its checkpoints are gone. "
            "Put them back, or use another --run_dir."
        )


def the_same_data(start: Start, data: TrainingData) -> TrainingData:
    """Refuse to resume on other images than the run was trained on."""
    data = data.as_recorded(start.fingerprints) if start.fingerprints else data
    if start.fingerprints is not None and start.fingerprints != data.fingerprints:
        names = ("valid", "train", "test")
        changed = next(x for x in names if start.fingerprints.get(x) != data.fingerprints.get(x))
        raise DataError(
            f"The data has changed since {start.prefix} was saved: its {changed} images differ "
            "(see --data, --valid, and flags such as --resize and --labels). To go on with other data, use "
            "--init_from and another --run_dir."
        )
    return data


def set_variables(start: Start, run: Run) -> tuple[int, int]:
    """Rank 0: bring the session to the start. Returns the step and the draw number."""
    training, session = run.training, run.session
    if start.prefix is None:
        training.initialise(session)
        training.start_averages(session)
        return 0, 0
    checkpoint = Checkpoint(start.prefix)
    log.info("%s from %s.", start.origin.value, start.prefix)
    training.MODEL.check_unused(checkpoint, training.state, run.config.ignore_unused)
    if start.origin is Origin.OWN:
        state = run.roll_back([start.prefix])
        return state["step"], state["draw"]
    if start.origin is Origin.SEED:
        step = training.seed_from(session, checkpoint)
        return step, checkpoint.state.get("draw", step) if step else 0
    training.fine_tune_from(session, checkpoint)
    training.start_averages(session)
    return 0, 0

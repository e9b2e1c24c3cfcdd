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
from tf_gen.data.splits import TrainingData, for_training
from tf_gen.errors import CheckpointError, DataError, SettingError
from tf_gen.inference.recognition import settings_for
from tf_gen.settings.config import RunConfig
from tf_gen.settings.options import Role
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
    fingerprints: Mapping[str, str] | None = None


def choose_start(config: RunConfig, given: Mapping[str, Any], folder: RunFolder) -> Start:
    """A folder's own newest checkpoint always wins; other flags only seed a folder that has none."""
    kind = type(config)
    if (family := folder.read_record().get("family", config.FAMILY)) != config.FAMILY:
        raise CheckpointError(f"{folder.path} holds a run of {family}. Use another --run_dir.")
    if own := folder.checkpoints():
        checkpoint = first_whole(reversed(own.values()))
        settings = settings_for(kind, checkpoint, given, Role.WEIGHTS, Role.RUN)
        return Start(Origin.OWN, checkpoint.prefix, settings, checkpoint.state["data"])
    seed = config.seed_checkpoint()
    if seed is not None and config.init_from is not None:
        raise SettingError(f"--init_from and {config.LOAD_FLAG} both say where to start. Give one.")
    source = seed or config.init_from
    if source is None:
        if originals := folder.originals():
            raise CheckpointError(
                f"{originals[0]} is a checkpoint of the original program. "
                f"Add {config.LOAD_FLAG} to go on from it, or use another --run_dir."
            )
        return Start(Origin.NEW, None, dict(given))
    checkpoint = open_checkpoint(source)
    settings = settings_for(kind, checkpoint, given, Role.WEIGHTS)
    # Only the architecture is inherited: the seed and the data are this run's own.
    inherited = {k: v for k, v in settings.items() if k in given or kind.options()[k].role is Role.WEIGHTS}
    return Start(Origin.SEED if seed else Origin.PARENT, checkpoint.prefix, inherited)


def open_training_data(config: RunConfig) -> TrainingData:
    valid: Any = config.valid
    if valid is not None:
        if valid.isdigit():
            valid = int(valid)
        else:
            dataset = config.open_data(valid)
            valid = dataset.split("valid" if "valid" in dataset.splits else None)
    return for_training(config.open_data(config.data), config.seed, valid, config.hold_out)


def check_same_data(start: Start, data: TrainingData) -> None:
    if start.fingerprints is not None and start.fingerprints != data.fingerprints:
        names = ("valid", "train", "test")
        changed = next(x for x in names if start.fingerprints.get(x) != data.fingerprints.get(x))
        raise DataError(
            f"The data has changed since {start.prefix} was saved: its {changed} images differ "
            "(see --data and --valid). To go on with other data, use --init_from and another --run_dir."
        )


def set_variables(start: Start, run: Run) -> tuple[int, int]:
    """Rank 0: bring the session to the start. Returns the step and the draw number."""
    training, session = run.training, run.session
    if start.prefix is None:
        training.initialise(session)
        training.start_averages(session)
        return 0, 0
    checkpoint = Checkpoint(start.prefix)
    log.info("%s from %s.", start.origin.value, start.prefix)
    if start.origin is Origin.OWN:
        return run.resume(checkpoint), checkpoint.state["draw"]
    if start.origin is Origin.SEED:
        step = training.seed_from(session, checkpoint)
        return step, checkpoint.state.get("draw", step) if step else 0
    training.fine_tune_from(session, checkpoint)
    training.start_averages(session)
    return 0, 0

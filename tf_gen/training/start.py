"""Where a training command starts from, and whether its settings and data fit that."""

from __future__ import annotations

import enum
import json
import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tf_gen.atomic import to_json
from tf_gen.checkpoints.checkpoint import Checkpoint, first_whole, open_checkpoint
from tf_gen.checkpoints.folder import RUN_FILES, RunFolder
from tf_gen.checkpoints.record import known_settings, remembered_settings
from tf_gen.data.splits import TrainingData, changed_data
from tf_gen.data.usage import Usage
from tf_gen.errors import CheckpointError, DamagedPicturesError, DataError, SettingError
from tf_gen.inference.held_out import same_path, usage_with_keys
from tf_gen.inference.recognition import check_code, provenance_of, shown_settings
from tf_gen.outputs import Outputs
from tf_gen.settings.config import RunConfig
from tf_gen.settings.options import Role
from tf_gen.settings.resolution import Stored, refuse_unknown, resolve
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
    # What the checkpoint's run has done with its images.
    usage: Usage = field(default_factory=Usage)
    # The settings of the run's start that the command gives other values, with the recorded ones.
    ignored: Mapping[str, Any] = field(default_factory=dict)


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


def _resuming(
    kind: type[Training[Any]],
    typed: Mapping[str, Any],
    checkpoint: Checkpoint,
    record: Mapping[str, Any],
    ranks: int,
) -> Start:
    config, state = kind.MODEL.CONFIG, checkpoint.state
    # Without run.json nothing says how many checkpoints were to be kept, so none is deleted.
    recorded = {
        "keep_checkpoints": 0,
        **known_settings(config, state["training"]),
        **remembered_settings(config, record, ranks),
    }
    stored = Stored(
        checkpoint.prefix, recorded, shown_settings(kind.MODEL, checkpoint), (Role.WEIGHTS, Role.RUN)
    )
    resolved = resolve(config, typed, ranks, stored)
    refuse_unknown(config, checkpoint.prefix, resolved.unknown)
    return Start(
        Origin.OWN, checkpoint.prefix, resolved.settings, record, Usage.from_state(state), resolved.ignored
    )


def _refuse_foreign_files(config: RunConfig, folder: RunFolder) -> None:
    """A new run must not replace what it finds in its folder under the names that it writes."""
    claims = Outputs(config.overwrite, config.inputs())
    for pattern in (*RUN_FILES, *config.ORIGINAL_FILES):
        # A kill just before run.json was written leaves an empty log.
        for path in sorted(x for x in folder.path.glob(pattern) if x.stat().st_size):
            claims.check_replaceable(path, remedy="Use another --run_dir")


def _parents_usage(kind: type[Training[Any]], config: RunConfig, checkpoint: Checkpoint) -> Usage:
    parent = provenance_of(kind.MODEL.CONFIG, checkpoint)
    if parent is None:
        return Usage()
    usage, earlier = usage_with_keys(kind.MODEL.DATA, parent, config.data), parent.config.data
    is_its_data = earlier and config.data and same_path(earlier, config.data)
    if usage.seed is not None and not usage.keys and is_its_data and config.hold_out:
        raise DataError(
            f"{config.data} has changed since an earlier release trained {checkpoint.prefix} on it, so the images "
            "that it has seen cannot be kept out of the test set. Restore it and name the new data by another path."
        )
    return usage


def choose_start(
    kind: type[Training[Any]], config: RunConfig, typed: Mapping[str, Any], folder: RunFolder, ranks: int
) -> Start:
    """A folder's own newest checkpoint always wins; other flags only seed a folder that has none."""
    record, given = folder.read_record(), config.explicit(typed, ranks)
    if (family := record.get("family", config.FAMILY)) != config.FAMILY:
        raise CheckpointError(f"{folder.path} holds a run of {family}. Use another --run_dir.")
    if prefixes := _resumable(kind, config, folder, bool(record)):
        return _resuming(kind, typed, first_whole(prefixes), record, ranks)
    seed = kind.seed_checkpoint(config)
    if seed is not None and config.init_from is not None:
        raise SettingError(f"--init_from and {config.LOAD_FLAG} both say where to start. Give one.")
    source = seed or config.init_from
    if source is None and (originals := folder.originals()):
        raise CheckpointError(
            f"{originals[0]} is a checkpoint of the original program. "
            f"Add {config.LOAD_FLAG} to go on from it, or use another --run_dir."
        )
    # The original's own files go on in a folder that holds its checkpoint.
    if "family" not in record and not (seed and seed.resolve().is_relative_to(folder.path.resolve())):
        _refuse_foreign_files(config, folder)
    if source is None:
        return Start(Origin.NEW, None, given, record)
    checkpoint = open_checkpoint(source)
    shown = shown_settings(kind.MODEL, checkpoint, or_a_base=seed is None)
    # Fine-tuning may make an unconditional model conditional.
    if seed is None and config.CONDITION_SETTING and given.get(config.CONDITION_SETTING):
        shown.pop(config.CONDITION_SETTING, None)
    resolved = resolve(type(config), typed, ranks, Stored(checkpoint.prefix, shown=shown))
    refuse_unknown(type(config), checkpoint.prefix, resolved.unknown)
    # Only the architecture is inherited: the seed and the data are this run's own.
    inherited = {
        k: v for k, v in resolved.settings.items() if k in given or config.options()[k].role is Role.WEIGHTS
    }
    origin = Origin.SEED if seed else Origin.PARENT
    return Start(origin, checkpoint.prefix, inherited, record, _parents_usage(kind, config, checkpoint))


def check_nothing_is_lost(start: Start, folder: RunFolder, step: int) -> None:
    """Starting again would empty the log of a run whose checkpoints were moved away."""
    if start.origin is not Origin.OWN and (reached := start.record.get("step", 0)) > step:
        raise CheckpointError(
            f"{folder.path} holds a run that reached step {reached}, but its checkpoints are gone. "
            "Put them back, or use another --run_dir."
        )


def changed_settings(start: Start, run: Run) -> dict[str, tuple[Any, Any]]:
    """The training settings that this command changes, each with its recorded and its new value."""
    if start.origin is not Origin.OWN:
        return {}
    before = {
        **start.record.get("settings", {}),
        "towers": start.record.get("towers", run.training.towers.total),
    }
    now = {**json.loads(to_json(run.config.stored()["training"])), "towers": run.training.towers.total}
    return {name: (before[name], x) for name, x in now.items() if before.get(name, x) != x}


def check_changes_take_effect(start: Start, run: Run, step: int) -> None:
    """A finished run would print its old score under the new settings, as in a sweep with no --run_dir."""
    earlier = {name: old for name, (old, _) in changed_settings(start, run).items()} | dict(start.ignored)
    if earlier and step >= run.training.last_step and not run.config.trace:
        flags = (
            f"{old} towers (--nr_gpu)" if name == "towers" else f"--{name} {old}"
            for name, old in earlier.items()
        )
        raise SettingError(
            f"{run.folder.path} holds a finished run with {' and '.join(flags)}, so no step would be taken with the "
            f"new setting. Use another --run_dir, or a --max_steps above {step} to train on."
        )


@contextmanager
def naming_the_v1_layout(start: Start) -> Iterator[None]:
    """Tell whoever resumes a run of format 1 how to have its data read as it was then."""
    try:
        yield
    except DataError as error:
        words = [word for word in (start.settings.get("layout") or "").split(",") if word]
        is_old = start.origin is Origin.OWN and start.usage.seed is not None
        if not is_old or "v1" in words or isinstance(error, DamagedPicturesError):
            raise
        flag = f"--layout {','.join([*words, 'v1'])}"
        raise DataError(f"{error}\nIf the files are unchanged, {flag} reads them as this run did.") from error


def the_same_data(start: Start, data: TrainingData) -> TrainingData:
    """Refuse to resume on other images than the run was trained on."""
    if start.origin is not Origin.OWN:
        return data
    recorded = start.usage.fingerprints
    data = data.as_recorded(recorded)
    for split in ("valid", "train", "test"):
        if recorded.get(split) != data.fingerprints.get(split):
            raise changed_data(split)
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
    training.MODEL.checkpoint_format().check_unused(checkpoint, training.state, run.config.ignore_unused)
    if start.origin is not Origin.PARENT and (saved := provenance_of(type(run.config), checkpoint)):
        check_code(training.MODEL, checkpoint, saved, training.devices, run.config.same_code)
    if start.origin is Origin.OWN:
        state = run.roll_back([start.prefix])
        return state["step"], state["draw"]
    if start.origin is Origin.SEED:
        step = training.seed_from(session, checkpoint)
        return step, checkpoint.state.get("draw", step) if step else 0
    training.fine_tune_from(session, checkpoint)
    training.start_averages(session)
    return 0, 0

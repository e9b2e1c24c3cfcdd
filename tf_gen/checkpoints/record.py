"""run.json, and the versions of the format that it shares with checkpoints. Nothing here needs TensorFlow."""

from __future__ import annotations

import json
import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tf_gen.checkpoints import catalog
from tf_gen.errors import CheckpointError, UserError
from tf_gen.settings.config import RunConfig
from tf_gen.settings.resolution import Stored, resolve

log = logging.getLogger(__name__)

FORMAT_VERSION = 2
RECORD_NAME = "run.json"
_RECORD_TYPES = {"format": int, "family": str, "settings": dict, "changes": list, "step": int}
# What a run of format 1 did if it does not say. Today's defaults differ.
_FORMAT_1_SETTINGS = {"own_labels": False, "joint_train": False, "unscaled_masks": True}


def _check_format(version: object, where: Path) -> None:
    if not isinstance(version, int) or version > FORMAT_VERSION:
        raise CheckpointError(
            f"{where} has format {version}, and this tf_gen reads up to format {FORMAT_VERSION}. Upgrade tf_gen."
        )


def upgraded_state(state: Mapping[str, Any], where: Path) -> dict[str, Any]:
    """A checkpoint's state with the keys of today's format. Its `format` still says what was stored."""
    _check_format(state.get("format"), where)
    if state["format"] > 1 or "training" in state:
        return dict(state)
    # Without validation images, format 1 let the test set choose.
    best = "best" if "valid" in state.get("data", {}) else "best_on_test"
    return {
        **state,
        "training": _FORMAT_1_SETTINGS,
        "best": {},
        "best_on_test": {},
        best: state.get("best", {}),
    }


def read_record(folder: Path) -> dict[str, Any]:
    """Read run.json. What is damaged is left out with a warning, since the checkpoints say enough."""
    path = folder / RECORD_NAME
    if not path.is_file():
        return {}
    try:
        record = dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError, RecursionError):
        record = {}
    if "format" in record:
        _check_format(record["format"], path)
    damaged = [name for name, kind in _RECORD_TYPES.items() if not isinstance(record.get(name), kind)]
    if damaged:
        log.warning("%s is damaged, so only the checkpoints tell about the run.", path)
    record = {name: value for name, value in record.items() if name not in damaged}
    if record.get("format") == 1 and "settings" in record:
        record["settings"] = {**_FORMAT_1_SETTINGS, **record["settings"]}
    return record


def known_settings(kind: type[RunConfig], stored: Mapping[str, Any]) -> dict[str, Any]:
    """The stored settings that this family has, each in its own type."""
    settings = {}
    for name in filter(stored.__contains__, kind.options()):
        try:
            settings[name] = kind.checked(name, stored[name])
        except UserError as error:
            log.warning("A setting in %s is left out. %s", RECORD_NAME, error)
    return settings


def remembered_settings(kind: type[RunConfig], record: Mapping[str, Any], ranks: int) -> dict[str, Any]:
    """A run's recorded settings, with its towers shared out among today's ranks so that its batch stays."""
    settings, towers = known_settings(kind, record.get("settings", {})), record.get("towers")
    if isinstance(towers, int) and record.get("ranks") != ranks:
        settings["nr_gpu"] = max(1, towers // ranks)
    return settings


def settings_in_force(kind: type[RunConfig], typed: Mapping[str, Any], ranks: int) -> RunConfig:
    """The settings that a training command would use, as far as they are known before it reads any data."""
    config = kind.of(kind.explicit(typed, ranks))
    record = read_record(config.folder) if catalog.own_checkpoints(config.folder) else {}
    if record.get("family") != kind.FAMILY:
        return config
    return kind.of(
        resolve(kind, typed, ranks, Stored(recorded=remembered_settings(kind, record, ranks))).settings
    )

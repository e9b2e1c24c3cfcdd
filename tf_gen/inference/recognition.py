"""From a checkpoint to its model: reconciling the user's settings with what it shows and records."""

from __future__ import annotations

import logging
from collections.abc import Collection, Mapping
from typing import Any

from tf_gen.checkpoints.checkpoint import Checkpoint
from tf_gen.checkpoints.folder import RunFolder
from tf_gen.compat import use_precision
from tf_gen.errors import CheckpointError, UserError
from tf_gen.inference.model import Model, ModelT, Provenance
from tf_gen.parallel.devices import Devices
from tf_gen.settings.config import Assumed, RunConfig
from tf_gen.settings.options import Role
from tf_gen.settings.reading import Reading

log = logging.getLogger(__name__)

# How a run computed, sampled and started is no default for whoever loads it.
_NOT_INHERITED = {"precision", "jit", "take_max", "ignore_unused"}


def _shown_settings(
    kind: type[Model[Any]], checkpoint: Checkpoint, families: Collection[str]
) -> dict[str, Any]:
    """What the variables show. The base family's way of counting layers need not fit a variant."""
    config, recorded = kind.CONFIG, checkpoint.state.get("family")
    if recorded and config.BASES:
        shown: dict[str, Any] | None = {}
    else:
        shown = kind.settings_in(checkpoint.shapes, checkpoint.prefix)
    if recorded not in (None, *families) or (shown is None and not config.BASES):
        other = f" but of {recorded}" if recorded else ""
        raise CheckpointError(f"{checkpoint.prefix} is not a checkpoint of {config.FAMILY}{other}.")
    if recorded == config.FAMILY and checkpoint.state.get("source") != config.SOURCE:
        log.warning(
            "The code of %s has been edited since %s was saved. If the network has changed, results are not "
            "those of the model that was trained.",
            recorded,
            checkpoint.prefix,
        )
    return shown or {}


def settings_for(
    kind: type[Model[Any]],
    checkpoint: Checkpoint,
    given: Mapping[str, Any],
    *binding: Role,
    or_a_base: bool = False,
) -> dict[str, Any]:
    """`given`, and for the rest what the checkpoint says. In a `binding` role the two must agree."""
    config = kind.CONFIG
    shown = _shown_settings(kind, checkpoint, (config.FAMILY, *(config.BASES if or_a_base else ())))
    options, settings = config.options(), dict(given)
    for name, value in {**shown, **checkpoint.state.get("settings", {})}.items():
        assumed = isinstance(value, Assumed)
        known = config.checked(name, value.value if assumed else value)
        allowed = value.allowed if assumed else [known]
        if name not in given:
            settings[name] = known
            if assumed and options[name].is_flag:
                log.warning("The checkpoint does not show %s; assuming %s.", config.spelling(name), known)
        elif options[name].role in binding and allowed is not None and given[name] not in allowed:
            raise CheckpointError(
                f"{config.spelling(name)} is {given[name]}, but {checkpoint.prefix} was made with "
                f"{' or '.join(map(str, allowed))}. Leave the setting out, or use another folder."
            )
    return settings


def _recorded_settings(config: type[RunConfig], checkpoint: Checkpoint) -> dict[str, Any]:
    """The settings in run.json, if one of our checkpoints still lies in its run's folder."""
    folder = RunFolder.around(checkpoint.prefix)
    record, settings = folder.read_record() if checkpoint.state else {}, {}
    recorded = record.get("settings", {}) if record.get("family") == config.FAMILY else {}
    for name in (recorded.keys() & config.options().keys()) - _NOT_INHERITED:
        try:
            settings[name] = config.checked(name, recorded[name])
        except UserError as error:
            log.warning("A setting in %s is left out. %s", folder.record_file, error)
    return settings


def open_model(
    kind: type[ModelT],
    checkpoint: Checkpoint,
    typed: Mapping[str, Any],
    devices: Devices | None = None,
    weights: str | None = None,
    defaults: Mapping[str, Any] | None = None,
) -> ModelT:
    """The one way to a model. Precedence: `defaults` < run.json < the checkpoint < what was typed."""
    given, recorded = kind.CONFIG.for_loading(typed), _recorded_settings(kind.CONFIG, checkpoint)
    # How the run read its own data need not suit other data, so `images_to_test` decides about that.
    settings = {**(defaults or {}), **{k: x for k, x in recorded.items() if k not in Reading.options()}}
    if given.keys() & set(kind.CONFIG.DATA_SETTINGS):
        settings.pop("data", None)
    # A checkpoint does not store these, so without run.json they would have to be assumed.
    given = {k: x for k, x in recorded.items() if kind.CONFIG.options()[k].role is Role.NOTED} | given
    config = kind.CONFIG.of({**settings, **settings_for(kind, checkpoint, given, Role.WEIGHTS)})
    use_precision(config.precision)
    model = kind.from_checkpoint(checkpoint, config, weights, devices)
    if checkpoint.state:
        as_trained = kind.CONFIG.of({**recorded, **checkpoint.state.get("settings", {})})
        model.provenance = Provenance(as_trained, checkpoint.state.get("data", {}), bool(recorded))
    return model

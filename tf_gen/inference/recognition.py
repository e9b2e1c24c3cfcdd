"""Reconciling the user's settings with what a checkpoint shows and records."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from typing import Any

from tf_gen.checkpoints import catalog
from tf_gen.checkpoints.checkpoint import Checkpoint, open_checkpoint
from tf_gen.compat import use_precision
from tf_gen.errors import CheckpointError, NotFoundError
from tf_gen.parallel.cluster import Cluster
from tf_gen.parallel.devices import Devices
from tf_gen.settings.config import Assumed, RunConfig
from tf_gen.settings.options import Role

log = logging.getLogger(__name__)


def belongs_to(config: type[RunConfig], checkpoint: Checkpoint) -> bool:
    if checkpoint.state:
        return bool(checkpoint.state["family"] == config.FAMILY)
    return config.shown_by(checkpoint.shapes, checkpoint.prefix) is not None


def settings_for(
    config: type[RunConfig], checkpoint: Checkpoint, given: Mapping[str, Any], *binding: Role
) -> dict[str, Any]:
    """`given`, and for the rest what the checkpoint says. In a `binding` role the two must agree."""
    shown = config.shown_by(checkpoint.shapes, checkpoint.prefix)
    if shown is None or checkpoint.state.get("family", config.FAMILY) != config.FAMILY:
        other = f" but of {checkpoint.state['family']}" if checkpoint.state else ""
        raise CheckpointError(f"{checkpoint.prefix} is not a checkpoint of {config.FAMILY}{other}.")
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


def trained_model(
    kind: Any, config: RunConfig, given: Mapping[str, Any], cluster: Cluster, best: str = ""
) -> Any:
    """For a trainer's other modes: the model that its load flag names, else `best` or the folder's newest."""
    default = config.folder / best if best and catalog.exists(config.folder / best) else config.folder
    try:
        checkpoint = open_checkpoint(config.seed_checkpoint() or default)
    except NotFoundError as error:
        raise NotFoundError(f"{error} Name a trained model with {config.LOAD_FLAG}.") from error
    config = config.of(settings_for(type(config), checkpoint, given, Role.WEIGHTS))
    use_precision(config.precision)
    model = kind.from_checkpoint(
        checkpoint, config, None, Devices.find(cluster.local_rank, cluster.local_size)
    )
    model.show_progress = cluster.is_chief
    return model

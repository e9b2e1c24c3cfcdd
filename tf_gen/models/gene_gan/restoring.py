"""Starting from checkpoints that hold less than a whole run."""

from __future__ import annotations

import logging
from pathlib import Path

from tf_gen.checkpoints import catalog
from tf_gen.checkpoints.checkpoint import Checkpoint
from tf_gen.checkpoints.state import State, report_new, restore
from tf_gen.compat import Session, tf
from tf_gen.errors import CheckpointError
from tf_gen.models.gene_gan.config import SwapConfig
from tf_gen.models.gene_gan.network import trainable_in
from tf_gen.optim.packing import by_name
from tf_gen.report.progress import say

log = logging.getLogger(__name__)

_OPTIONAL = {"/fct/W": "critic", "/moving_mean": "moving statistics", "/RMSProp": "RMSProp slots"}


def checkpoint_to_upgrade(folder: Path) -> Path | None:
    """The paired variant starts a model folder under train_log_saveBN from its like under train_log."""
    plain = Path(str(folder).replace("train_log_saveBN", "train_log"))
    return None if plain == folder else catalog.newest_in(plain)


def check_attributes(config: SwapConfig, checkpoint: Checkpoint) -> None:
    """An original's checkpoint does not record its attributes; ours does."""
    name = config.ATTRIBUTE_SETTING
    recorded = checkpoint.state.get("settings", {}).get(name)
    if recorded and config.checked(name, recorded) != getattr(config, name):
        trained = recorded if isinstance(recorded, str) else " ".join(recorded)
        raise CheckpointError(
            f"--{name} is {' '.join(config.attribute_names)}, but {checkpoint.prefix} was trained for "
            f"{trained}. Leave the setting out, or use another folder."
        )


def restore_available(session: Session, state: State, checkpoint: Checkpoint, config: SwapConfig) -> None:
    """The generator's trainable variables must be there. Whatever else is missing keeps its value."""
    needed = by_name(trainable_in([config.ENCODER, config.DECODER]))
    missing = restore(
        session, state, checkpoint, optional=lambda key: key not in needed or config.is_base(checkpoint.state)
    )
    report_new([key for key in missing if key in needed], checkpoint)
    if lacking := [title for ending, title in _OPTIONAL.items() if any(x.endswith(ending) for x in missing)]:
        log.warning("Not in %s, and so started afresh: %s.", checkpoint.prefix, ", ".join(lacking))


def restore_trainable(session: Session, checkpoint: Checkpoint) -> None:
    """Start as the paired variant does. The moving statistics and the slots keep their initial values."""
    restore(session, by_name(tf.trainable_variables()), checkpoint)
    say("restored")

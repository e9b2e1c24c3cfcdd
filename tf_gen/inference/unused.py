"""Finding the trained variables of a checkpoint that a network would leave out."""

from __future__ import annotations

import logging
import re
from collections.abc import Collection

from tf_gen.checkpoints.checkpoint import Checkpoint
from tf_gen.data.layout.report import listed
from tf_gen.errors import CheckpointError

log = logging.getLogger(__name__)

_SLOT = re.compile(r"/(ExponentialMovingAverage|(Adam|Adagrad|Adadelta|RMSProp|Momentum|Ftrl)\w*)$")
# Counters and schedules, and the unnamed variables in which several originals keep their optimizer.
_BOOKKEEPING = re.compile(
    r"(^|/)(Variable|beta\d_power|\w*(step|epoch|iter|iteration)s?|learning_rate|lr|biased)(_\d+)?$"
)


def _owner(key: str, checkpoint: Checkpoint, known: Collection[str]) -> str | None:
    """The variable of which `key` is a slot or an average. An optimizer may put its own scope in front."""
    parts = key.split("/")[:-1]
    for name in ("/".join(parts[start:]) for start in range(len(parts))):
        # An export holds the averages without their variables.
        if checkpoint.shapes.get(name) == checkpoint.shapes[key] or (name in known and _SLOT.search(key)):
            return name
    return "/".join(parts) if _SLOT.search(key) else None


def unused_variables(checkpoint: Checkpoint, used: Collection[str], scopes: tuple[str, ...]) -> list[str]:
    """A float variable counts as trained if it lies in the model's `scopes`, or has a slot or an average."""
    known, trained = set(used), set()
    for key in filter(checkpoint.is_float, checkpoint.shapes):
        owner = _owner(key, checkpoint, known)
        name, is_own = owner or key, (owner or key).startswith(scopes)
        if (owner and is_own) or ((owner or is_own) and not _BOOKKEEPING.search(name)):
            trained.add(name)
    return sorted(trained - known)


def refuse_unless_ignored(checkpoint: Checkpoint, unused: list[str], ignore: bool) -> None:
    if not unused:
        return
    names = listed(unused, 3)
    what = f"{len(unused)} trained variable{'s' * (len(unused) > 1)} that this network does not use ({names})"
    if not ignore:
        raise CheckpointError(
            f"{checkpoint.prefix} has {what}, so results would not be those of the model that was trained. "
            "Give that model's own --family, or --ignore_unused to go on without them."
        )
    log.warning("%s has %s. They are left out.", checkpoint.prefix, what)

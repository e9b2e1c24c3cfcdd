"""How a family's checkpoints are read: what their variables show, and which keys hold the weights."""

from __future__ import annotations

import logging
import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, ClassVar, Generic

from tf_gen.checkpoints.checkpoint import Checkpoint
from tf_gen.data.layout.report import listed
from tf_gen.errors import CheckpointError, SettingError
from tf_gen.optim.polyak import shadow_key
from tf_gen.settings.config import ConfigT, Shapes

log = logging.getLogger(__name__)

# The key in a training's host-side state. An average with more of its initial value than this is not used.
INITIAL_SHARE, MOST_INITIAL_SHARE = "initial_share", 0.01
_OPTIMIZER_KEY = re.compile(r"(^|/)(Variable(_\d+)?|ExponentialMovingAverage|(Adam|RMSProp|Momentum)\w*)$")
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


class CheckpointFormat(Generic[ConfigT]):
    """A family's subclass, in its `original.py`, adds what is known of the original's checkpoints."""

    # The keys of the weights start with one of these.
    SCOPES: ClassVar[tuple[str, ...]] = ("model/",)
    # Networks that only training uses, such as critics. A checkpoint may hold them.
    TRAINING_SCOPES: ClassVar[tuple[str, ...]] = ()
    # By the end of its name, each weight that only a conditional model has, and the axis of its classes.
    CLASS_AXES: ClassVar[Mapping[str, int | None]] = {}
    # `ema` or `raw`: whichever is behind the family's published figure.
    DEFAULT_WEIGHTS: ClassVar[str] = "raw"

    def __init__(self, config_kind: type[ConfigT], network_kind: type) -> None:
        self.config_kind, self.network_kind = config_kind, network_kind

    def settings_in(self, shapes: Shapes, prefix: Path) -> dict[str, Any] | None:
        """Read the settings from a checkpoint's variables, some perhaps `Assumed`. None means another family."""
        return {}

    def weight_keys(self, keys: Collection[str], weights: str) -> dict[str, str]:
        """Each variable's checkpoint key, for `raw` or `ema` weights. It is empty if there are no such weights."""
        own = [key for key in keys if key.startswith(self.SCOPES)]
        raw = {key: key for key in own if not _OPTIMIZER_KEY.search(key)}
        names = (key.removesuffix(shadow_key("")) for key in own if key.endswith(shadow_key("")))
        shadows = {name: shadow_key(name) for name in names}
        if weights == "ema":
            return {**raw, **shadows} if shadows else {}
        return raw if raw.keys() >= shadows.keys() else {}

    def default_weights(self, initial_share: float) -> str:
        """The default kind of weights. It is never an average that is still partly the initial weights."""
        return "raw" if initial_share > MOST_INITIAL_SHARE else self.DEFAULT_WEIGHTS

    def initial_share(self, checkpoint: Checkpoint) -> float:
        """The part of the checkpoint's Polyak averages that is still their initial value."""
        return float(checkpoint.state.get("memory", {}).get(INITIAL_SHARE, 0.0))

    def choose_weights(self, checkpoint: Checkpoint, weights: str | None) -> tuple[str, dict[str, str]]:
        """The kind of weights to load, and their keys. The default is the family's, if the checkpoint has it."""
        if weights not in (None, "ema", "raw"):
            raise SettingError(f"--weights must be ema or raw, not {weights!r}.")
        kinds = [weights] if weights else [self.default_weights(self.initial_share(checkpoint)), "raw", "ema"]
        for kind in kinds:
            if keys := self.weight_keys(checkpoint.shapes, kind):
                return kind, keys
        raise CheckpointError(f"{checkpoint.prefix} holds no {weights or 'usable'} weights (see --weights).")

    def original_step(self, checkpoint: Checkpoint) -> int | None:
        """How many steps an original's checkpoint has taken, if it shows that."""
        return None

    def check_fit(self, config: ConfigT, checkpoint: Checkpoint) -> None:
        """Refuse a checkpoint that does not fit the settings, before any graph is built."""

    def unused_variables(self, checkpoint: Checkpoint, used: Collection[str]) -> list[str]:
        """The checkpoint's trained variables that are not among the `used`.

        A float variable counts as trained if it lies in `SCOPES`, or has a slot or an average.
        """
        known, trained = set(used), set()
        for key in filter(checkpoint.is_float, checkpoint.shapes):
            owner = _owner(key, checkpoint, known)
            name, is_own = owner or key, (owner or key).startswith(self.SCOPES)
            if (owner and is_own) or ((owner or is_own) and not _BOOKKEEPING.search(name)):
                trained.add(name)
        return sorted(name for name in trained - known if not name.startswith(self.TRAINING_SCOPES))

    def check_unused(self, checkpoint: Checkpoint, used: Collection[str], ignore: bool) -> list[str]:
        """Refuse a checkpoint with unused variables, or with `ignore` warn of them. Returns their names."""
        if not (unused := self.unused_variables(checkpoint, used)):
            return []
        variables = "variable" if len(unused) == 1 else "variables"
        what = f"{len(unused)} trained {variables} that this network does not use ({listed(unused, 3)})"
        if not ignore:
            raise CheckpointError(
                f"{checkpoint.prefix} has {what}, so results would not be those of the model that was trained. "
                "Give that model's own --family, or --ignore_unused to go on without them."
            )
        log.warning("%s has %s. They are left out.", checkpoint.prefix, what)
        return unused

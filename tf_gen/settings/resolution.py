"""The one resolution of settings: default < recorded by the run < shown by the checkpoint < preset < typed."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tf_gen.errors import CheckpointError
from tf_gen.settings.config import Assumed, RunConfig, Unknown
from tf_gen.settings.options import Role
from tf_gen.settings.reading import Reading


@dataclass(frozen=True)
class Stored:
    """What is on disk about a model's settings."""

    prefix: Path | None = None
    # What its run recorded.
    recorded: Mapping[str, Any] = field(default_factory=dict)
    # What the checkpoint shows. A value may be `Assumed` or `Unknown`.
    shown: Mapping[str, Any] = field(default_factory=dict)
    # In these roles, a typed value must agree with what the checkpoint shows.
    binding: Collection[Role] = (Role.WEIGHTS,)


@dataclass(frozen=True)
class Resolved:
    # Defaults are left out.
    settings: dict[str, Any]
    # The binding settings that change results and that nothing has told.
    unknown: dict[str, Unknown]
    # The settings of the run's start that were typed with other values, with the recorded ones that stay.
    ignored: dict[str, Any]


def resolve(
    kind: type[RunConfig],
    typed: Mapping[str, Any],
    ranks: int = 1,
    stored: Stored | None = None,
    *,
    to_load: bool = False,
) -> Resolved:
    """Merge the settings of a run that starts or goes on, or of a model that is loaded."""
    stored, options = stored or Stored(), kind.options()
    recorded = {name: x for name, x in stored.recorded.items() if options[name].role is not Role.COMMAND}
    if to_load:
        defaults, given = {}, _to_load(kind, typed, stored)
        # How the run read its own data need not suit other data, so `images_to_test` decides about that.
        recorded = {
            k: x for k, x in recorded.items() if options[k].is_inherited and k not in Reading.options()
        }
        replaced = {"data"} if given.keys() & kind.data_settings() else set()
    else:
        defaults = given = kind.explicit(typed, ranks)
        by_hand = kind.explicit({name: x for name, x in typed.items() if name != "preset"})
        # A preset that the run already had does not undo what was recorded.
        if recorded and typed.get("preset") in (None, recorded.get("preset")):
            given = by_hand
        replaced = _replaced_by_the_originals_flags(kind, by_hand, recorded)
    recorded = {name: x for name, x in recorded.items() if name not in replaced}
    _check_agreement(kind, given, stored)
    assumed = {k: kind.checked(k, x.value) for k, x in stored.shown.items() if isinstance(x, Assumed)}
    shown = {k: kind.checked(k, x) for k, x in stored.shown.items() if not isinstance(x, Assumed | Unknown)}
    started = {k: x for k, x in recorded.items() if options[k].role is Role.START and not to_load}
    settings = {**assumed, **defaults, **recorded, **shown, **given, **started}
    unknown = {k: x for k, x in stored.shown.items() if isinstance(x, Unknown) and k not in settings}
    return Resolved(
        settings,
        {name: x for name, x in unknown.items() if to_load or options[name].role in stored.binding},
        {name: x for name, x in started.items() if given.get(name, x) != x},
    )


def _to_load(kind: type[RunConfig], typed: Mapping[str, Any], stored: Stored) -> dict[str, Any]:
    """What was typed. A published preset is whole, so it also tells the flags that it leaves alone."""
    given = kind.for_loading(typed)
    if given.get("preset") not in kind.FIGURES:
        return given
    published = kind.of(kind.explicit({"preset": given["preset"]}))
    return {k: getattr(published, k) for k, x in stored.shown.items() if isinstance(x, Unknown)} | given


def _replaced_by_the_originals_flags(
    kind: type[RunConfig], by_hand: Mapping[str, Any], recorded: Mapping[str, Any]
) -> set[str]:
    """A recorded --max_steps or --data would take the place of the original's own flag, typed in vain."""
    replaced = set()
    if any(kind.options()[name].role is Role.END for name in by_hand):
        replaced.add("max_steps")
    if any(by_hand[name] != recorded.get(name) for name in by_hand.keys() & kind.data_settings()):
        replaced.add("data")
    return replaced


def _check_agreement(kind: type[RunConfig], given: Mapping[str, Any], stored: Stored) -> None:
    for name, value in stored.shown.items():
        if name not in given or kind.options()[name].role not in stored.binding:
            continue
        allowed = value.allowed if isinstance(value, Assumed | Unknown) else [kind.checked(name, value)]
        if allowed is not None and given[name] not in allowed:
            raise CheckpointError(
                f"{kind.spelling(name)} is {given[name]}, but {stored.prefix} was made with "
                f"{' or '.join(map(str, allowed))}. Leave the setting out, or use another folder."
            )


def refuse_unknown(kind: type[RunConfig], prefix: Path, unknown: Mapping[str, Unknown]) -> None:
    flags = [
        kind.spelling(name) + (f" ({' or '.join(x.allowed)})" if x.allowed else "")
        for name, x in unknown.items()
        if x.needed_to_load
    ]
    if flags:
        raise CheckpointError(
            f"{prefix} does not show {' and '.join(flags)}, which every result depends on. "
            "Give what the model was trained with."
        )

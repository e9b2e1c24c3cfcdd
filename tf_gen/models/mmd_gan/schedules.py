"""`--imbalanced-update`: which networks a step trains. The discriminator comes first, as in the original."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

from tf_gen.errors import SettingError
from tf_gen.session import turns

BOTH = ("dis", "gen")


def counting_networks(periods: Sequence[int]) -> tuple[str, ...]:
    """Whose updates advance the step counter; empty if no choice advances it by exactly 1 in every step."""
    if len(periods) != 2 or 0 in periods:
        return ()
    if 1 in periods:
        return ("dis",) if periods[0] == 1 else ("gen",)
    return BOTH if periods[0] == -periods[1] else ()


@dataclass(frozen=True)
class Schedule:
    periods: tuple[int, ...] = (1, 1)
    # A `NetPicker`'s steps of each network in turn.
    phases: tuple[int, ...] = ()
    is_dynamic: bool = False

    @classmethod
    def parse(cls, text: str | None) -> Schedule:
        if text is None or text == "dynamic":
            return cls(is_dynamic=text is not None)
        if found := re.fullmatch(r"([1-9]\d*):([1-9]\d*)", text):
            return cls(phases=tuple(map(int, found.groups())))
        found = re.fullmatch(r"[\[(]? *(-?\d+) *, *(-?\d+) *[\])]?", text)
        if found and counting_networks(periods := tuple(map(int, found.groups()))):
            return cls(periods)
        raise SettingError(
            f"--imbalanced-update must be periods (1,K or K,1 or P,-P), turns (D:G) or dynamic, not {text!r}."
        )

    def networks(self, step: int, average: float = 0.0, draw: float = 0.0) -> tuple[str, ...]:
        """`average` is the generator's running loss, and `draw` is uniform; only `dynamic` reads them."""
        if self.is_dynamic:
            return BOTH if turns.dynamic_runs_all(step, average, lambda: draw) else ("gen",)
        if self.phases:
            return ("dis",) if step % sum(self.phases) < self.phases[0] else ("gen",)
        return tuple(name for name, period in zip(BOTH, self.periods) if turns.is_due(period, step))

    @property
    def choices(self) -> list[tuple[str, ...]]:
        """Everything that `networks` can answer."""
        if self.is_dynamic or self.phases:
            return [BOTH if self.is_dynamic else ("dis",), ("gen",)]
        return sorted({self.networks(step) for step in (0, 1)})

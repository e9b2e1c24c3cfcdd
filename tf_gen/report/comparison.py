"""Our figure beside a published one, with every reason why the two may not be compared."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from tf_gen.report.progress import scores_text

_UNITS = (("days", 2 * 86400, 86400), ("hours", 2 * 3600, 3600), ("minutes", 120, 60))


def duration_text(seconds: float) -> str:
    unit, size = next(((unit, size) for unit, least, size in _UNITS if seconds >= least), ("seconds", 1))
    return f"{seconds / size:,.1f} {unit}"


@dataclass(frozen=True)
class Projection:
    steps_taken: int
    seconds_per_step: float
    full_steps: int

    @property
    def seconds(self) -> float:
        return self.seconds_per_step * self.full_steps

    def __str__(self) -> str:
        warm_up = " (from the first step alone, which is the slowest)" if self.steps_taken == 1 else ""
        return (
            f"At {self.seconds_per_step:.3g} s a step{warm_up}, the full run of {self.full_steps:,} steps "
            f"would take about {duration_text(self.seconds)} here."
        )


@dataclass(frozen=True)
class Comparison:
    name: str
    # `run`, `trial` or `checkpoint`.
    kind: str
    model: str
    step: int | None
    scores: Mapping[str, Any]
    score: str | None
    published: float | None
    source: str
    # Why the two figures do not compare; and what else a reader should know.
    differences: list[str]
    remark: str | None
    # The step, the value and the count of images of the lowest test score in the run's log.
    test_chosen: Mapping[str, Any] | None = None
    projection: Projection | None = None

    def as_json(self) -> dict[str, Any]:
        projection = self.projection and {**vars(self.projection), "seconds": self.projection.seconds}
        ours = self.scores.get(self.score or "")
        comparable = None not in (ours, self.published) and not self.differences
        return {**vars(self), "ours": ours, "comparable": comparable, "projection": projection}

    def __str__(self) -> str:
        title = {"trial": "a TRIAL, not a reproduction", "run": "our run", "checkpoint": "the given weights"}
        at = "" if self.step is None else f", step {self.step}"
        published = "" if self.published is None else f"{self.score} {self.published:.2f}; "
        chosen = "  test-chosen: {value:.4f} at step {step}, the lowest test score in the log, as the originals report"
        lines = [
            f"{self.name}: {title[self.kind]} ({self.model}{at})",
            f"  ours:       {scores_text(self.scores)}",
            *([chosen.format(**self.test_chosen)] if self.test_chosen else []),
            f"  published:  {published}{self.source}",
            *(f"  not comparable: {reason}" for reason in self.differences),
            *(f"  {text}" for text in (self.remark, self.projection) if text),
        ]
        return "\n".join(lines)

"""What the hooks of a training command share."""

from __future__ import annotations

import copy
import math
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tf_gen.checkpoints.folder import RunFolder
from tf_gen.session.my_session import MySession


@dataclass(frozen=True)
class Due:
    """What follows a step."""

    # An epoch ends: the means of the training values are logged, and start again.
    report: bool = False
    evaluate: bool = False
    save: bool = False
    pictures: bool = False
    # Only the validation images are scored.
    validate: bool = False


@dataclass(frozen=True)
class Epoch:
    """What the log says about one epoch, or about the part of one with which a run ended."""

    step: int
    is_whole: bool
    # The seconds in this epoch, and since the run began.
    seconds: float
    time: float
    # The means of the training values, and the test scores if it was followed by an evaluation.
    train: dict[str, float]
    test: dict[str, float]


def values_in(line: Mapping[str, Any], prefix: str) -> dict[str, float]:
    """Take the values of a line of the log whose names start with `prefix`. JSON holds NaN as null."""
    named = ((name.removeprefix(prefix), x) for name, x in line.items() if name.startswith(prefix))
    return {name: math.nan if value is None else value for name, value in named}


def original_test_values(line: Mapping[str, Any]) -> dict[str, float]:
    """The test scores as the originals log them: from their averages, however young these are."""
    return values_in(line, "test_") | values_in(line, "ema_test_")


@dataclass
class Run:
    # The family's `Training`.
    training: Any
    session: MySession
    folder: RunFolder
    # Whether the last step is followed by an evaluation and by samples.
    concludes: bool = True
    # Saved with each checkpoint: the best step and value by criterion, and the epoch's running sums.
    best: dict[str, dict[str, Any]] = field(default_factory=dict)
    # Without validation images there is no `best`. The originals' best-loss files then follow this.
    best_on_test: dict[str, dict[str, Any]] = field(default_factory=dict)
    sums: dict[str, list[float]] = field(default_factory=dict)
    # About the step just taken: what follows it, its line of the log, and the criteria that it improved.
    due: Due = field(default_factory=Due)
    line: dict[str, Any] = field(default_factory=dict)
    improved: list[str] = field(default_factory=list)
    # The time that this process has spent on each kind of `timed` work.
    seconds: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))
    # Rank 0: every line of the log so far that ends an epoch or holds an evaluation.
    reports: list[dict[str, Any]] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.config = self.training.config
        self.cluster = self.training.towers.cluster

    @property
    def lowest_scores(self) -> dict[str, dict[str, Any]]:
        """Whichever of `best` and `best_on_test` this run keeps."""
        return self.best_on_test if self.training.data.valid is None else self.best

    @contextmanager
    def timed(self, work: str) -> Iterator[None]:
        began = time.monotonic()
        try:
            yield
        finally:
            self.seconds[work] += time.monotonic() - began

    def epochs(self, step: int) -> list[Epoch]:
        """Rank 0: list the epochs so far. Part of an epoch counts only if it was evaluated at this very `step`.

        The originals' logs are written afresh from this, so that a resume repeats nothing.
        """
        epochs: list[Epoch] = []
        for line in self.reports:
            means, began = values_in(line, "mean_"), epochs[-1].time if epochs else 0.0
            if means or line["step"] == step:
                train = means or {name: total / count for name, (total, count) in self.sums.items()}
                test = original_test_values(line)
                epochs.append(
                    Epoch(line["step"], bool(means), line["time"] - began, line["time"], train, test)
                )
        return epochs

    def saved_state(self, step: int) -> dict[str, Any]:
        """Nothing here may depend on paths, clocks or stop limits: a resumed run saves the same bytes."""
        return {
            **self.config.stored(),
            "step": step,
            "draw": self.training.towers.draw,
            **self.training.data.usage.as_state(),
            **self.training.inference_state(self.session),
            "best": self.best,
            "best_on_test": self.best_on_test,
            "sums": self.sums,
            "memory": self.training.host_state,
        }

    def roll_back(self, prefixes: Iterable[Path]) -> dict[str, Any]:
        """Rank 0: go back to the first sound one of the run's own checkpoints, and return its state."""
        state = copy.deepcopy(self.session.roll_back(prefixes).state)
        self.best, self.best_on_test = state["best"], state["best_on_test"]
        self.sums, self.training.host_state = state["sums"], state["memory"]
        return state

    def broadcast_progress(self) -> None:
        """Give every rank the best scores, the running sums and the host-side state of rank 0."""
        self.best, self.best_on_test, self.sums, self.training.host_state = self.cluster.broadcast(
            (self.best, self.best_on_test, self.sums, self.training.host_state)
        )

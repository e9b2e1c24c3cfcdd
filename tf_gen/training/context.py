"""What the hooks of a training command share."""

from __future__ import annotations

import copy
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from tf_gen.checkpoints.checkpoint import Checkpoint
from tf_gen.checkpoints.folder import RunFolder
from tf_gen.checkpoints.state import read_state, write_state
from tf_gen.session.my_session import MySession
from tf_gen.settings.options import Role
from tf_gen.training.base import Due, Training


@dataclass
class Run:
    training: Training[Any]
    session: MySession
    folder: RunFolder
    # Whether the last step is followed by an evaluation and by samples.
    concludes: bool = True
    # Saved with each checkpoint: the best step and value by criterion, and the epoch's running sums.
    best: dict[str, dict[str, Any]] = field(default_factory=dict)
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

    @contextmanager
    def timed(self, work: str) -> Iterator[None]:
        began = time.monotonic()
        try:
            yield
        finally:
            self.seconds[work] += time.monotonic() - began

    def epoch_mean(self, name: str) -> float:
        """Of a training value, over the epoch that has just ended or else over the epoch so far."""
        if f"mean_{name}" in self.line:
            return self.line[f"mean_{name}"]
        total, count = self.sums[name]
        return total / count

    def saved_state(self, step: int) -> dict[str, Any]:
        """Nothing here may depend on paths, clocks or stop limits: a resumed run saves the same bytes."""
        return {
            "family": self.config.FAMILY,
            "step": step,
            "draw": self.training.towers.draw,
            "settings": self.config.settings(Role.WEIGHTS, Role.RUN),
            "data": self.training.data.fingerprints,
            "best": self.best,
            "sums": self.sums,
            "memory": self.training.memory,
        }

    def resume(self, checkpoint: Checkpoint) -> int:
        """Rank 0: go back to one of the folder's own checkpoints, and return its step."""
        self.training.restore(self.session, checkpoint)
        state = copy.deepcopy(checkpoint.state)
        self.best, self.sums, self.training.memory = state["best"], state["sums"], state["memory"]
        return int(state["step"])

    def follow_chief(self) -> None:
        """Give every rank the variables and the host-side state of rank 0."""
        if self.cluster.size == 1:
            return
        session, training = self.session.sess, self.training
        arrays = self.cluster.from_chief(lambda: read_state(session, training.state))
        write_state(session, training.state, arrays)
        self.best, self.sums, training.memory = self.cluster.broadcast(
            (self.best, self.sums, training.memory)
        )

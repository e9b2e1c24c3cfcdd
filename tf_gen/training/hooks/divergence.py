"""Stops, or rolls back, when a loss or a weight is no longer finite. No later hook sees such a step."""

from __future__ import annotations

import logging
import math

from tf_gen.checkpoints.state import first_not_finite, read_state
from tf_gen.errors import DivergenceError
from tf_gen.session.loop import Hook, Loop
from tf_gen.training.context import Run

log = logging.getLogger(__name__)

# In a row, without getting past the step that first failed.
MAX_ROLLBACKS = 3


class Divergence(Hook):
    def __init__(self, run: Run) -> None:
        self._run = run
        self._rollbacks = 0
        self._furthest_failure = 0

    def _culprit(self, loop: Loop) -> str | None:
        run = self._run
        name = next((name for name, value in loop.result.items() if not math.isfinite(value)), None)
        if name is None and (run.due.save or run.due.evaluate or run.due.pictures):
            name = first_not_finite(read_state(run.session.sess, run.training.state))
        return name

    def after_step(self, loop: Loop) -> None:
        run, culprit = self._run, self._culprit(loop)
        if culprit is None:
            return
        saved = run.cluster.from_chief(run.folder.checkpoints)
        if max(saved, default=0) >= self._furthest_failure:
            self._rollbacks = 0
        self._furthest_failure = max(self._furthest_failure, loop.step)
        what = f"Training diverged at step {loop.step}: {culprit} is not finite."
        if run.config.on_nan == "stop" or self._rollbacks == MAX_ROLLBACKS:
            intact = f"The checkpoint of step {max(saved)} is intact." if saved else "Nothing was saved."
            tried = (
                f"{MAX_ROLLBACKS} rollbacks did not help; try"
                if self._rollbacks
                else "Try --on_nan rollback or"
            )
            raise DivergenceError(f"{what} {intact} {tried} a lower learning rate.")
        self._rollbacks += 1
        # The draw number is not rewound, so the batches since the checkpoint are skipped.
        step = run.cluster.from_chief(lambda: run.roll_back(reversed(saved.values()))["step"])
        run.follow_chief()
        log.warning("%s Rolling back to step %d, and skipping the batches since.", what, step)
        loop.rewind(step)

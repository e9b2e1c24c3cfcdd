"""The hooks that every rank runs after a step, in the order of their calls."""

from __future__ import annotations

import dataclasses
import logging
import math
import signal
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tf_gen.checkpoints.state import broadcast_variables, first_not_finite, read_state
from tf_gen.errors import DivergenceError
from tf_gen.session.loop import Hook, Loop
from tf_gen.training.context import Due, Run

log = logging.getLogger(__name__)

SAVE_SECONDS = 15 * 60
# It gets a row of the log. True ends the run after a save.
Callback = Callable[[dict[str, Any]], object]


class Schedule(Hook):
    """Decides, alike on every rank, what follows each step, and whether a signal or damage ends the run."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._signal = 0
        self._handlers: dict[int, Any] = {}
        self._saved_at = time.monotonic()

    def begin(self, loop: Loop) -> None:
        if threading.current_thread() is threading.main_thread():
            self._handlers = {x: signal.signal(x, self._on_signal) for x in (signal.SIGTERM, signal.SIGINT)}

    def _on_signal(self, number: int, _: object) -> None:
        # A launcher passes on a signal that the ranks got anyway, so only a lone process heeds a second one.
        if self._signal and number == signal.SIGINT and self._run.cluster.size == 1:
            raise KeyboardInterrupt
        self._signal = number

    def after_step(self, loop: Loop) -> None:
        run, every = self._run, self._run.config.checkpoint_steps
        damaged = bool(run.training.data.faults) and not run.config.skip_damaged
        votes = run.cluster.collect((self._signal, time.monotonic() - self._saved_at > SAVE_SECONDS, damaged))
        signalled, overdue, damaged = (max(vote) for vote in zip(*votes))
        own, last = run.training.due(loop.step), loop.is_last
        loop.halted = bool(signalled or damaged) and not last
        if signalled and not last:
            loop.signal = signalled
            log.info("Stopping on a signal at step %d. The same command resumes the run.", loop.step)
        save = own.save or last or loop.halted or overdue or bool(every and loop.step % every == 0)
        closing = last and run.concludes
        # A trace is about the steps, and one evaluation can take far longer than all of them.
        evaluate, pictures = ((x or closing) and not run.config.trace for x in (own.evaluate, own.pictures))
        validate = bool(run.config.eval_steps and loop.step % run.config.eval_steps == 0)
        run.due = Due(own.report, evaluate, save, pictures and not signalled, validate)
        if save:
            self._saved_at = time.monotonic()

    def close(self) -> None:
        for number, handler in self._handlers.items():
            signal.signal(number, handler)


# In a row, without getting past the step that first failed.
MAX_ROLLBACKS = 3


class Divergence(Hook):
    """Stops or rolls back when a loss or a weight is no longer finite. No later hook sees such a step."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._rollbacks = 0
        self._furthest_failure = 0

    def _culprit(self, loop: Loop) -> str | None:
        run = self._run
        name = next((name for name, value in loop.result.items() if not math.isfinite(value)), None)
        if name is None and (run.due.save or run.due.evaluate or run.due.pictures or run.due.validate):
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
        broadcast_variables(run.session.sess, run.training.state, run.cluster)
        run.broadcast_progress()
        log.warning("%s Rolling back to step %d, and skipping the batches since.", what, step)
        loop.rewind(step)


class Scores(Hook):
    """A line has `train_<name>`; at an epoch's end `mean_<name>`; after an evaluation `test_<name>`."""

    def __init__(self, run: Run) -> None:
        self._run = run

    def after_step(self, loop: Loop) -> None:
        run = self._run
        run.line, run.improved = {"step": loop.step}, []
        for name, value in loop.result.items():
            run.line[f"train_{name}"] = value
            total, count = run.sums.get(name, (0.0, 0))
            run.sums[name] = [total + value, count + 1]
        if run.due.report:
            run.line.update({f"mean_{name}": total / count for name, (total, count) in run.sums.items()})
            run.sums = {}
        if run.due.evaluate or run.due.validate:
            with run.timed("evaluate"):
                self._evaluate(loop.step)

    def _evaluate(self, step: int) -> None:
        run, data = self._run, self._run.training.data
        for split, images in (("test", data.test if run.due.evaluate else None), ("valid", data.valid)):
            if images is not None:
                scores = run.training.evaluate(run.session, images)
                run.line.update({f"{split}_{name}": value for name, value in scores.items()})
        if run.due.evaluate and (averaged := run.training.evaluate_young_averages(run.session)):
            run.line.update({f"ema_test_{name}": value for name, value in averaged.items()})
        # `scores` are the last split's: the validation set's if there is one.
        for name in (name for name in run.training.CRITERIA if name in scores):
            if scores[name] < run.lowest_scores.get(name, {"value": math.inf})["value"]:
                run.lowest_scores[name] = {"step": step, "value": scores[name]}
                run.improved.append(name)
        if run.improved:
            run.due = dataclasses.replace(run.due, save=True)


class Callbacks(Hook):
    """Rank 0 gives each row of the log to the user's functions. A True or an exception ends the run after a save."""

    def __init__(self, run: Run, callbacks: Sequence[Callback]) -> None:
        self._run, self._callbacks = run, callbacks
        self._error: Exception | None = None

    def _asks_to_stop(self) -> bool:
        try:
            answers = [callback(dict(self._run.line)) for callback in self._callbacks]
        except Exception as error:
            self._error = error
            return True
        return any(isinstance(answer, bool | np.bool_) and answer for answer in answers)

    def after_step(self, loop: Loop) -> None:
        run = self._run
        if not run.cluster.from_chief(self._asks_to_stop) or loop.is_last:
            return
        if name := first_not_finite(read_state(run.session.sess, run.training.state)):
            raise DivergenceError(f"Training diverged at step {loop.step}: {name} is not finite.")
        run.due, loop.halted = dataclasses.replace(run.due, save=True), True

    def raise_error(self) -> None:
        if self._error:
            raise self._error

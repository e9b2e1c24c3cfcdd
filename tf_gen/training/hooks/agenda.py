"""Decides, alike on every rank, what follows each step and whether a signal or a damaged picture ends the run."""

from __future__ import annotations

import logging
import signal
import threading
import time
from typing import Any

from tf_gen.session.loop import Hook, Loop
from tf_gen.training.context import Due, Run

log = logging.getLogger(__name__)

SAVE_SECONDS = 15 * 60


class Agenda(Hook):
    def __init__(self, run: Run) -> None:
        self._run = run
        self._signalled = False
        self._handlers: dict[int, Any] = {}
        self._saved_at = time.monotonic()

    def begin(self, loop: Loop) -> None:
        if threading.current_thread() is threading.main_thread():
            self._handlers = {x: signal.signal(x, self._on_signal) for x in (signal.SIGTERM, signal.SIGINT)}

    def _on_signal(self, number: int, _: object) -> None:
        # A launcher passes on a signal that the ranks got anyway, so only a lone process heeds a second one.
        if self._signalled and number == signal.SIGINT and self._run.cluster.size == 1:
            raise KeyboardInterrupt
        self._signalled = True

    def after_step(self, loop: Loop) -> None:
        run, every = self._run, self._run.config.checkpoint_steps
        damaged = bool(run.training.data.faults) and not run.config.skip_damaged
        votes = run.cluster.collect(
            (self._signalled, time.monotonic() - self._saved_at > SAVE_SECONDS, damaged)
        )
        signalled, overdue, damaged = (any(vote) for vote in zip(*votes))
        own, last = run.training.due(loop.step), loop.is_last
        loop.halted = (signalled or damaged) and not last
        if signalled and not last:
            log.info("Stopping on a signal at step %d. The same command resumes the run.", loop.step)
        save = own.save or last or loop.halted or overdue or bool(every and loop.step % every == 0)
        closing = last and run.concludes
        # A trace is about the steps, and one evaluation can take far longer than all of them.
        evaluate, pictures = ((x or closing) and not run.config.trace for x in (own.evaluate, own.pictures))
        run.due = Due(own.report, evaluate, save, pictures and not signalled)
        if save:
            self._saved_at = time.monotonic()

    def close(self) -> None:
        for number, handler in self._handlers.items():
            signal.signal(number, handler)

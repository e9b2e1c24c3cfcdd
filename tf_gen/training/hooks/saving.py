"""Writes checkpoints, gives them their legacy names, and prunes the old ones."""

from __future__ import annotations

import logging
from pathlib import Path

from tf_gen.checkpoints.checkpoint import name_newest
from tf_gen.report.progress import phase
from tf_gen.session.loop import Hook, Loop
from tf_gen.training.context import Run
from tf_gen.training.start import Origin, Start

log = logging.getLogger(__name__)


class Saving(Hook):
    def __init__(self, run: Run, start: Start) -> None:
        self._run, self._seed = run, start.prefix if start.origin is Origin.SEED else None
        self._taken_names: set[str] = set()

    def begin(self, loop: Loop) -> None:
        run = self._run
        saved = run.folder.checkpoints()
        if loop.step and loop.step in saved:  # a kill may have come between this save and its names
            run.improved = [name for name, best in run.lowest_scores.items() if best["step"] == loop.step]
            self._name(saved[loop.step], loop.step)
        elif not saved and (run.config.on_nan == "rollback" or loop.is_last):
            self._save(loop.step)

    def after_step(self, loop: Loop) -> None:
        if self._run.due.save:
            self._save(loop.step)

    def _save(self, step: int) -> None:
        run = self._run
        with phase(f"saving step {step}"):
            arrays = run.training.checkpoint_arrays(run.session)
            self._name(run.folder.save(step, arrays, run.saved_state(step)), step)

    def _name(self, prefix: Path, step: int) -> None:
        run = self._run
        name_newest(prefix)
        for name in run.training.legacy_names(run, step):
            if name not in self._taken_names and not run.folder.link(prefix, name, self._seed):
                self._taken_names.add(name)
                log.info(
                    "%s is not this run's checkpoint, and stays as it is. The run's are in %s.",
                    name,
                    prefix.parent,
                )
        run.folder.prune(run.config.keep_checkpoints, {best["step"] for best in run.lowest_scores.values()})

"""Writes checkpoints, gives them their legacy names, and prunes the old ones."""

from __future__ import annotations

import logging

from tf_gen.run.context import Run
from tf_gen.run.loop import Hook, Loop

log = logging.getLogger(__name__)


class Saving(Hook):
    def __init__(self, run: Run) -> None:
        self._run = run
        self._taken_names: set[str] = set()

    def begin(self, loop: Loop) -> None:
        needs_a_start = self._run.config.on_nan == "rollback" or loop.is_last
        if needs_a_start and not self._run.folder.checkpoints():
            self._save(loop.step)

    def after_step(self, loop: Loop) -> None:
        if self._run.due.save:
            self._save(loop.step)

    def _save(self, step: int) -> None:
        run = self._run
        prefix = run.folder.save(step, run.training.checkpoint_arrays(run.session), run.saved_state(step))
        for name in run.training.legacy_names(run, step):
            if name not in self._taken_names and not run.folder.link(prefix, name):
                self._taken_names.add(name)
                log.info(
                    "%s is an original's checkpoint, and stays as it is. Ours are in %s.", name, prefix.parent
                )
        run.folder.prune(run.config.keep_checkpoints, {best["step"] for best in run.best.values()})

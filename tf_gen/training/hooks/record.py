"""run.json: what the run is, how it has been changed, and whether it is complete."""

from __future__ import annotations

import logging
import platform
from typing import Any

import numpy as np

from tf_gen import __version__
from tf_gen.compat import tf
from tf_gen.outputs import Outputs
from tf_gen.session.loop import Hook, Loop
from tf_gen.training.context import Run
from tf_gen.training.start import Origin, Start, changed_settings

log = logging.getLogger(__name__)


class Record(Hook):
    def __init__(self, run: Run, start: Start) -> None:
        self._run, self._start = run, start

    def begin(self, loop: Loop) -> None:
        run, start, data = self._run, self._start, self._run.training.data
        earlier = dict(start.record) if start.origin is Origin.OWN else {}
        seeded = start.prefix is not None and start.origin is not Origin.OWN
        self._record = {
            "family": run.config.FAMILY,
            "settings": run.config.settings(),
            "towers": run.training.towers.total,
            "full_steps": run.training.total_steps,
            "ranks": run.cluster.size,
            "cluster": run.cluster.name,
            "versions": {
                "tf_gen": __version__,
                "tensorflow": tf.__version__,
                "numpy": np.__version__,
                "python": platform.python_version(),
            },
            "data": {
                name: {"count": len(getattr(data, name)), "fingerprint": fingerprint}
                for name, fingerprint in data.fingerprints.items()
            },
            "inputs": list(map(str, Outputs(inputs=run.config.inputs()).inputs)),
            "best_chosen_on": "valid" if data.valid and run.training.CRITERIA else None,
            "parent": str(start.prefix) if seeded else earlier.get("parent"),
            "changes": [*earlier.get("changes", ()), *self._changes(loop.step)],
        }
        self._write(loop, complete=bool(earlier.get("complete")) and loop.is_last)

    def _changes(self, step: int) -> list[dict[str, Any]]:
        changed = changed_settings(self._start, self._run)
        for name, (old, new) in changed.items():
            log.warning("From step %d on, %s is %s; it was %s.", step, name, new, old)
        return [
            {"step": step, "setting": name, "from": old, "to": new} for name, (old, new) in changed.items()
        ]

    def _write(self, loop: Loop, complete: bool) -> None:
        self._run.folder.write_record(
            {
                **self._record,
                "step": loop.step,
                "best": self._run.best,
                "best_on_test": self._run.best_on_test,
                "complete": complete,
            }
        )

    def after_step(self, loop: Loop) -> None:
        if self._run.due.save:
            self._write(loop, complete=False)

    def end(self, loop: Loop) -> None:
        self._write(loop, complete=loop.step >= self._run.training.last_step)

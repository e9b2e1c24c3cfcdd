"""run.json: what the run is, how it has been changed, and whether it is complete."""

from __future__ import annotations

import json
import logging
import platform
from typing import Any

import numpy as np

from tf_gen import __version__, atomic
from tf_gen.compat import tf
from tf_gen.session.loop import Hook, Loop
from tf_gen.settings.options import Role
from tf_gen.training.context import Run
from tf_gen.training.start import Origin, Start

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
            "best_chosen_on": "test" if data.valid is None else "valid",
            "parent": str(start.prefix) if seeded else earlier.get("parent"),
            "changes": [*earlier.get("changes", ()), *self._changes(earlier, loop.step)],
        }
        self._write(loop, complete=bool(earlier.get("complete")) and loop.is_last)

    def _changes(self, earlier: dict[str, Any], step: int) -> list[dict[str, Any]]:
        before = {**earlier.get("settings", {}), "towers": earlier.get("towers")}
        now = json.loads(atomic.to_json(self._run.config.settings(Role.NOTED)))
        now["towers"] = self._run.training.towers.total
        del now["nr_gpu"]  # only the total matters
        changed = [name for name in now if earlier and before.get(name, now[name]) != now[name]]
        for name in changed:
            log.warning("From step %d on, %s is %s; it was %s.", step, name, now[name], before[name])
        return [{"step": step, "setting": name, "from": before[name], "to": now[name]} for name in changed]

    def _write(self, loop: Loop, complete: bool) -> None:
        self._run.folder.write_record(
            {**self._record, "step": loop.step, "best": self._run.best, "complete": complete}
        )

    def after_step(self, loop: Loop) -> None:
        if self._run.due.save:
            self._write(loop, complete=False)

    def end(self, loop: Loop) -> None:
        self._write(loop, complete=loop.step >= self._run.training.last_step)

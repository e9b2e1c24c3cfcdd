"""Chrome traces of the last steps of a loop."""

from __future__ import annotations

import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tf_gen import atomic
from tf_gen.compat import timeline
from tf_gen.session.loop import Hook, Loop

TRACED_STEPS = 5


class TimeLiner:
    """Merges traces: the first whole, and of the later ones the events that have a time."""

    def __init__(self) -> None:
        self._trace: dict[str, Any] | None = None

    def update_timeline(self, chrome_trace: str) -> None:
        trace = json.loads(chrome_trace)
        if self._trace is None:
            self._trace = trace
        else:
            self._trace["traceEvents"] += [event for event in trace["traceEvents"] if "ts" in event]

    def save(self, trace_file: str | os.PathLike[str]) -> None:
        atomic.write_text(Path(trace_file), json.dumps(self._trace or {"traceEvents": []}))


class Trace(Hook):
    """Traces the last steps into `<folder>/timeline.json` and the session's event file."""

    def __init__(self, session: Any, folder: Path, counter: Callable[[], int] | None = None) -> None:
        """`session` is a `MySession`. A trace is tagged with the `counter`, or else with the loop's step."""
        self._counter = counter
        self._session, self._file, self._timeline = session, folder / "timeline.json", TimeLiner()
        self._tags: set[str] = set()

    def tag(self, loop: Loop) -> str:
        return f"step{self._counter() if self._counter else loop.step}"

    def before_step(self, loop: Loop) -> None:
        self._session.traces = [] if loop.step >= loop.stop - TRACED_STEPS else None

    def after_step(self, loop: Loop) -> None:
        traces, self._session.traces = self._session.traces, None
        for metadata in traces or ():
            self._timeline.update_timeline(
                timeline.Timeline(metadata.step_stats).generate_chrome_trace_format()
            )
        # An event file refuses a second trace under one tag.
        if traces and self._session.summary_writer is not None and self.tag(loop) not in self._tags:
            self._tags.add(self.tag(loop))
            largest = max(traces, key=lambda metadata: metadata.ByteSize())
            self._session.summary_writer.add_run_metadata(largest, self.tag(loop))

    def close(self) -> None:
        self._timeline.save(self._file)

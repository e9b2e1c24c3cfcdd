"""The progress bar, and the closing lines that say what came out and where it is."""

from __future__ import annotations

from contextlib import ExitStack
from typing import Any

from tf_gen.report.progress import phase, progress_bar, say, scores_text
from tf_gen.session.loop import Hook, Loop
from tf_gen.training.context import Run, values_in

_SHOWN_VALUES = 2


class Bar(Hook):
    """It comes before the hooks that score and sample, so it never counts their time as a step that is left."""

    def begin(self, loop: Loop) -> None:
        self._bar: Any = None
        self._first_step = ExitStack()

    def before_step(self, loop: Loop) -> None:
        if loop.step == loop.start:
            self._first_step.enter_context(phase("compiling the first step"))

    def after_step(self, loop: Loop) -> None:
        self._first_step.close()
        if self._bar is None:
            self._bar = progress_bar(loop.stop, "training", "step", initial=loop.step)
        self._bar.set_postfix_str(scores_text(dict(list(loop.result.items())[:_SHOWN_VALUES])), refresh=False)
        self._bar.update(loop.step - self._bar.n)
        if loop.is_last or loop.halted:
            self.close()

    def close(self) -> None:
        self._first_step.close()
        if self._bar is not None:
            self._bar.close()


class Closing(Hook):
    def __init__(self, run: Run) -> None:
        self._run = run

    def end(self, loop: Loop) -> None:
        run, folder = self._run, self._run.folder
        if loop.halted:
            return
        if run.config.trace:
            say(f"Traced up to step {loop.step}: {folder.path / 'timeline.json'}")
            return
        say(
            f"Finished at step {loop.step}."
            if loop.step > loop.start
            else f"The run is at step {loop.step} already. A larger --max_steps trains on."
        )
        line = run.reports[-1] if run.reports else {}
        for split in ("test", "valid"):
            if scores := values_in(line, f"{split}_"):
                say(f"  {split + ':':9}{scores_text(scores)}")
        sheet = max(folder.samples.glob("step-*.png"), default=None)
        for title, path in (("samples:", sheet), ("curves:", folder.curves_file), ("model:", folder.path)):
            if path is not None and path.exists():
                say(f"  {title:9}{path}")

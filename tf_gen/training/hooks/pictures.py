"""The sheets in `samples/`, and curves.png."""

from __future__ import annotations

import logging
import time
from pathlib import Path

from tf_gen import atomic
from tf_gen.compat import tf
from tf_gen.errors import DivergenceError
from tf_gen.report.curves import plot_log
from tf_gen.report.sheets import png_bytes
from tf_gen.session.loop import Hook, Loop
from tf_gen.training.context import Run

log = logging.getLogger(__name__)

CURVES_SECONDS = 60


class Samples(Hook):
    def __init__(self, run: Run) -> None:
        self._run = run

    def _file(self, step: int) -> Path:
        return self._run.folder.samples / f"step-{step:08d}.png"

    def begin(self, loop: Loop) -> None:
        """A signal or a kill may have come between a save and its samples."""
        run = self._run
        is_due = loop.step and (run.training.due(loop.step).pictures or (loop.is_last and run.concludes))
        if (
            is_due
            and not run.config.trace
            and loop.step in run.folder.checkpoints()
            and not self._file(loop.step).exists()
        ):
            self._write(loop)

    def after_step(self, loop: Loop) -> None:
        if self._run.due.pictures:
            self._write(loop)

    def _write(self, loop: Loop) -> None:
        run = self._run
        try:
            with run.timed("pictures"):
                sheet = run.training.make_pictures(run, loop.step)
        except DivergenceError as error:  # a picture is not worth a run
            log.warning("No samples at step %d. %s", loop.step, error)
            return
        if sheet is None:
            return
        picture = sheet.picture(f"{run.config.FAMILY} at step {loop.step}")
        png = png_bytes(picture)
        with atomic.replacing(self._file(loop.step)) as partial:
            partial.write_bytes(png)
        image = tf.Summary.Image(height=len(picture), width=picture.shape[1], encoded_image_string=png)
        summary = tf.Summary(value=[tf.Summary.Value(tag="samples", image=image)])
        run.session.summary_writer.add_summary(summary, loop.step)


class Curves(Hook):
    def __init__(self, run: Run) -> None:
        self._run = run
        self._written_at = time.monotonic()

    def after_step(self, loop: Loop) -> None:
        run = self._run
        worth_it = (run.due.save or run.due.evaluate) and time.monotonic() - self._written_at > CURVES_SECONDS
        if worth_it and not (loop.halted or loop.is_last):
            self._write()

    def end(self, loop: Loop) -> None:
        if not loop.halted and self._run.folder.log_file.stat().st_size:
            self._write()

    def _write(self) -> None:
        folder = self._run.folder
        with atomic.replacing(folder.curves_file) as partial:
            plot_log(partial, folder.read_log())
        self._written_at = time.monotonic()

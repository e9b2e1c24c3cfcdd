"""The hooks with which rank 0 writes the run folder and reports progress."""

from __future__ import annotations

import logging
import os
import platform
import textwrap
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from tf_gen import __version__, atomic
from tf_gen.checkpoints.checkpoint import name_newest
from tf_gen.compat import tf
from tf_gen.errors import DivergenceError
from tf_gen.outputs import Outputs
from tf_gen.report.curves import plot_log
from tf_gen.report.grids import png_bytes
from tf_gen.report.progress import phase, progress_bar, say, scores_text
from tf_gen.session.loop import Hook, Loop
from tf_gen.session.my_session import event_writer
from tf_gen.settings.config import RunConfig
from tf_gen.training.context import Run, values_in
from tf_gen.training.start import Origin, Start, changed_settings

log = logging.getLogger(__name__)


def _is_report(line: dict[str, Any]) -> bool:
    return any(name.startswith(("mean_", "test_")) for name in line)


def _settings_summary(config: RunConfig) -> tf.Summary:
    """TensorBoard reads text as Markdown, and shows an indented block as it is."""
    text = textwrap.indent(atomic.to_json(config.settings(), 2), "    ")
    plugin = tf.SummaryMetadata(plugin_data=tf.SummaryMetadata.PluginData(plugin_name="text"))
    return tf.Summary(
        value=[tf.Summary.Value(tag="settings", metadata=plugin, tensor=tf.make_tensor_proto(text))]
    )


class JsonLog(Hook):
    """Adds to each line the `images` trained on and the `time` spent in the loop, over all starts of the run."""

    def __init__(self, run: Run) -> None:
        self._run, self._path = run, run.folder.log_file
        self._step: int | None = None

    def begin(self, loop: Loop) -> None:
        last: dict[str, Any] = {}
        self._run.reports.clear()
        for line in self._run.folder.rewind_log(loop.step):
            last = line
            if _is_report(line):
                self._run.reports.append(line)
        self._step, self._origin = loop.step, time.monotonic() - last.get("time", 0.0)
        # Steps that the log does not count, such as an original's, are counted at today's batch size.
        self._images = last.get("images") if last.get("step") == loop.step else None

    def before_step(self, loop: Loop) -> None:
        if loop.step != self._step:
            self.begin(loop)
        self._draw = self._run.training.towers.draw

    def after_step(self, loop: Loop) -> None:
        run, self._step = self._run, loop.step
        drawn = (run.training.towers.draw - self._draw) * run.training.images_per_draw
        run.line["images"] = self._images = (
            drawn * loop.step if self._images is None else self._images + drawn
        )
        run.line["time"] = round(time.monotonic() - self._origin, 3)
        if _is_report(run.line):
            run.reports.append(run.line)
        with atomic.writing(self._path), open(self._path, "a", encoding="utf-8") as file:
            file.write(atomic.to_json(run.line) + "\n")


class Events(Hook):
    """Opens the session's `summary_writer`, and writes `train_loss` as the scalar `train/loss`."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._step: int | None = None

    def begin(self, loop: Loop) -> None:
        self._run.session.summary_writer = event_writer(self._run.folder.path)

    def before_step(self, loop: Loop) -> None:
        if loop.step != self._step:  # TensorBoard drops the events from this step on
            restart = tf.SessionLog(status=tf.SessionLog.START)
            self._run.session.summary_writer.add_session_log(restart, loop.step + 1)
            self._run.session.summary_writer.add_summary(_settings_summary(self._run.config), loop.step + 1)

    def after_step(self, loop: Loop) -> None:
        writer, self._step = self._run.session.summary_writer, loop.step
        named = {name.replace("_", "/", 1): x for name, x in self._run.line.items() if "_" in name}
        named |= self._run.training.towers.watched
        values = [tf.Summary.Value(tag=tag, simple_value=value) for tag, value in named.items()]
        writer.add_summary(tf.Summary(value=values), loop.step)
        if self._run.due.save:
            writer.flush()


class Saving(Hook):
    """Writes checkpoints, gives them the original's names, and prunes the old ones."""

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
            # A checkpoint must never be ahead of the log.
            with atomic.writing(run.folder.log_file), open(run.folder.log_file, "ab") as file:
                os.fsync(file.fileno())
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


class Record(Hook):
    """Writes run.json: what the run is, how it has been changed, and whether it is complete."""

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


CURVES_SECONDS = 60


class Samples(Hook):
    """Writes the grids in `samples/`."""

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
                grid = run.training.make_pictures(run, loop.step)
        except DivergenceError as error:  # a picture is not worth a run
            log.warning("No samples at step %d. %s", loop.step, error)
            return
        if grid is None:
            return
        picture = grid.picture(f"{run.config.FAMILY} at step {loop.step}")
        png = png_bytes(picture)
        with atomic.replacing(self._file(loop.step)) as partial:
            partial.write_bytes(png)
        image = tf.Summary.Image(height=len(picture), width=picture.shape[1], encoded_image_string=png)
        summary = tf.Summary(value=[tf.Summary.Value(tag="samples", image=image)])
        run.session.summary_writer.add_summary(summary, loop.step)


class Curves(Hook):
    """Writes curves.png."""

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


_SHOWN_VALUES = 2


class Bar(Hook):
    """The progress bar. It comes before the hooks that score and sample, so their time is not in its estimate."""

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
    """Prints the final scores, and where the results are."""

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
        grid = max(folder.samples.glob("step-*.png"), default=None)
        for title, path in (("samples:", grid), ("curves:", folder.curves_file), ("model:", folder.path)):
            if path is not None and path.exists():
                say(f"  {title:9}{path}")

"""log.jsonl and the TensorBoard events. Both forget what came after the step that a run goes on from."""

from __future__ import annotations

import os
import textwrap
import time
from typing import Any

from tf_gen import atomic
from tf_gen.compat import tf
from tf_gen.session.loop import Hook, Loop
from tf_gen.session.my_session import event_writer
from tf_gen.training.context import Run


def _is_report(line: dict[str, Any]) -> bool:
    return any(name.startswith(("mean_", "test_")) for name in line)


def _settings_summary(config: Any) -> tf.Summary:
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
            if run.due.save:  # a checkpoint must never be ahead of the log
                file.flush()
                os.fsync(file.fileno())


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

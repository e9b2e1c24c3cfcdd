"""`MySession`: a session on the default graph with its queue runners, and its traces and rollback."""

from __future__ import annotations

import json
import numbers
import os
import threading
import time
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tf_gen import atomic
from tf_gen.checkpoints.checkpoint import Checkpoint, first_whole
from tf_gen.compat import Tensor, Variable, tf, timeline
from tf_gen.errors import NotFoundError, SettingError, UserError
from tf_gen.flags import FLAGS
from tf_gen.parallel.devices import gpu_config
from tf_gen.session import iterations
from tf_gen.session.iterations import Folder, Iteration, Operations, Tensors, is_query_step
from tf_gen.session.loop import Hook, Loop
from tf_gen.session.restoring import get_ckpt, restore_by_name
from tf_gen.session.turns import Schedule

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

    def __init__(self, session: MySession, folder: Path, counter: Callable[[], int] | None = None) -> None:
        """A trace is tagged with the `counter`, or else with the loop's step."""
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


_JOIN_SECONDS = 10
_ABNORMAL_LOSS = 30000


def _check_count(name: str, value: float, least: int) -> None:
    if not isinstance(value, numbers.Real) or value % 1 or value < least:
        raise SettingError(f"{name} must be a whole number from {least}, not {value!r}.")


def event_writer(folder: str | os.PathLike[str], graph: tf.Graph | None = None) -> tf.summary.FileWriter:
    """A writer of a new event file. Its usual name holds only the second, in which several sessions can start."""
    return tf.summary.FileWriter(os.fspath(folder), graph, filename_suffix=f".{time.time_ns()}")


class MySession:
    """A context manager for training, debugging and restoring the default graph."""

    def __init__(
        self,
        do_save: bool = False,
        do_trace: bool = False,
        save_path: str | None = None,
        load_ckpt: bool = False,
        log_device: bool = False,
        ckpt_var_list: Sequence[Variable] | None = None,
    ) -> None:
        if tf.executing_eagerly():
            raise UserError(
                "MySession runs graphs: build yours inside `with tf.Graph().as_default():`, "
                "or call tf.compat.v1.disable_eager_execution() first."
            )
        self.do_save, self.do_trace, self.load_ckpt = do_save, do_trace, load_ckpt
        self.log_device, self.ckpt_var_list = log_device, ckpt_var_list
        self.save_path = save_path if do_save else None
        self.saver = self._new_saver() if do_save else None
        self.summary_writer: tf.summary.FileWriter = None
        self.coord = tf.train.Coordinator()
        self.threads: list[threading.Thread] = []
        # While this is a list, `execute` traces, and appends each evaluation's RunMetadata.
        self.traces: list[tf.RunMetadata] | None = None
        self._started: list[tf.train.QueueRunner] = []
        self.sess = tf.Session(config=self._session_config())
        try:
            self.sess.run([tf.global_variables_initializer(), tf.local_variables_initializer()])
        except BaseException:
            self.sess.close()
            raise

    def _new_saver(self) -> tf.train.Saver:
        """A Saver that prunes only what it wrote, so the checkpoints of earlier sessions stay."""
        return tf.train.Saver(self.ckpt_var_list, max_to_keep=2, save_relative_paths=True)

    def _session_config(self) -> tf.ConfigProto:
        return gpu_config(allow_soft_placement=True, log_device_placement=self.log_device)

    def __enter__(self) -> MySession:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self.coord.request_stop()
        try:
            self.coord.join(stop_grace_period_secs=_JOIN_SECONDS, ignore_live_threads=True)
        except Exception:
            if kind is None:  # otherwise it would hide the exception that is on its way out
                raise
        finally:
            if self.summary_writer is not None:
                self.summary_writer.close()
            self.sess.close()

    def start_queues(self) -> None:
        """Start the graph's queue runners that are not running yet."""
        for runner in self.sess.graph.get_collection(tf.GraphKeys.QUEUE_RUNNERS):
            if runner not in self._started:
                self._started.append(runner)
                self.threads += runner.create_threads(self.sess, self.coord, daemon=True, start=True)

    def execute(self, fetches: Any, feed_dict: Mapping[Tensor, object] | None = None) -> Any:
        """One evaluation. If an input thread has failed, its exception is raised here."""
        tracing = {}
        if self.traces is not None:
            self.traces.append(tf.RunMetadata())
            options = tf.RunOptions(trace_level=tf.RunOptions.FULL_TRACE)
            tracing = {"options": options, "run_metadata": self.traces[-1]}
        try:
            return self.sess.run(fetches, feed_dict, **tracing)
        except (tf.errors.OutOfRangeError, tf.errors.CancelledError):
            self.coord.raise_requested_exception()
            raise

    def loop(self, take_step: Callable[[int], Any], hooks: Sequence[Hook], start: int, stop: int) -> Loop:
        """Run the one training loop, and return it as it ended."""
        self.start_queues()
        loop = Loop(take_step, hooks, start, stop)
        loop.run()
        return loop

    def debug_loop(
        self,
        take_step: Callable[[int], Any],
        hooks: Sequence[Hook],
        steps: range,
        folder: Folder,
        counter: Callable[[], int] | None = None,
    ) -> Loop:
        """Run the short loop of `debug_mode`. With `do_trace`, it writes timeline.json in the folder."""
        tracing = [Trace(self, Path(folder or ""), counter)] if self.do_trace else []
        return self.loop(take_step, [*tracing, *hooks], steps.start, steps.stop)

    def restore(self, checkpoint: Checkpoint) -> None:
        variables = self.ckpt_var_list or self.sess.graph.get_collection(tf.GraphKeys.GLOBAL_VARIABLES)
        restore_by_name(self.sess, checkpoint, variables)

    def roll_back(self, prefixes: Iterable[Path]) -> Checkpoint:
        """Set the variables from the first of these checkpoints that is not damaged, and return it."""
        checkpoint = first_whole(prefixes)
        self.restore(checkpoint)
        return checkpoint

    def _load(
        self,
        ckpt_folder: Folder,
        ckpt_file: str | None,
        ckpt_var_list: Sequence[Variable] | None = None,
        force_print: bool = False,
    ) -> None:
        if ckpt_var_list is not None:
            self.ckpt_var_list = ckpt_var_list
            self.saver = self.saver and self._new_saver()
        if not self.load_ckpt or ckpt_folder is None:
            return
        state = get_ckpt(ckpt_folder, ckpt_file)
        if state is None:
            FLAGS.print(f"No checkpoint in {ckpt_folder}: training starts from scratch.", force_print)
            return
        self.roll_back([Path(state.model_checkpoint_path)])
        FLAGS.print(f"Model reloaded from {state.model_checkpoint_path}.", force_print)

    def _load_to_evaluate(
        self, ckpt_folder: Folder, ckpt_file: str | None, ckpt_var_list: Sequence[Variable] | None
    ) -> None:
        """Load, and refuse a folder with no checkpoint: results from initial values would pass for the model's."""
        has_variables = bool(self.sess.graph.get_collection(tf.GraphKeys.GLOBAL_VARIABLES))
        if (
            self.load_ckpt
            and has_variables
            and ckpt_folder is not None
            and get_ckpt(ckpt_folder, ckpt_file) is None
        ):
            raise NotFoundError(f"There is no checkpoint in {ckpt_folder}.")
        self._load(ckpt_folder, ckpt_file, ckpt_var_list)

    def run_once(
        self,
        var_list: Any,
        ckpt_folder: Folder = None,
        ckpt_file: str | None = None,
        ckpt_var_list: Sequence[Variable] | None = None,
        feed_dict: Mapping[Tensor, object] | None = None,
        do_time: bool = False,
    ) -> Any:
        """Load, then evaluate `var_list` once, without UPDATE_OPS."""
        self._load_to_evaluate(ckpt_folder, ckpt_file, ckpt_var_list)
        self.start_queues()
        began = time.monotonic()
        values = self.execute(var_list, feed_dict)
        if do_time:
            FLAGS.print(f"The evaluation took {time.monotonic() - began:.3f} seconds.")
        return values

    run = run_once

    def run_m_times(
        self,
        var_list: Any,
        ckpt_folder: Folder = None,
        ckpt_file: str | None = None,
        max_iter: int = 10000,
        trace: bool = False,
        ckpt_var_list: Sequence[Variable] | None = None,
        feed_dict: Mapping[Tensor, object] | None = None,
    ) -> Any:
        """Load, then evaluate `var_list` with UPDATE_OPS, again and again. Gives the last result, or all."""
        _check_count("max_iter", max_iter, 0)
        self._load_to_evaluate(ckpt_folder, ckpt_file, ckpt_var_list)
        fetches, results = [var_list, self.sess.graph.get_collection(tf.GraphKeys.UPDATE_OPS)], []

        def evaluate(_: int) -> Any:
            values = self.execute(fetches, feed_dict)[0]
            if trace:
                results.append(values)
            return values

        began = time.monotonic()
        last = self.loop(evaluate, [], 0, max_iter).result
        FLAGS.print(f"Running {max_iter} evaluations took {time.monotonic() - began:.3f} seconds.")
        return results if trace else last

    def full_run(
        self,
        op_list: Operations,
        loss_list: Tensors,
        max_step: int,
        step_per_epoch: int | None,
        global_step: Tensor,
        summary_op: Tensor | None = None,
        summary_image_op: Tensor | None = None,
        summary_folder: Folder = None,
        ckpt_folder: Folder = None,
        ckpt_file: str | None = None,
        print_loss: bool = True,
        query_step: int = 500,
        imbalanced_update: Schedule = None,
        force_print: bool = False,
        mog_model: Any = None,
    ) -> None:
        """Load, train for `max_step` further iterations, and save. A NaN loss raises AssertionError."""
        self._check_loop(max_step, query_step)
        self._load(ckpt_folder, ckpt_file, force_print=force_print)
        simultaneous = imbalanced_update is None
        # With periods the original names an iteration by the counter before it: 4 steps give `.ckpt-3`.
        named_after = simultaneous or isinstance(imbalanced_update, str)
        iteration = Iteration(self, op_list, loss_list, global_step, imbalanced_update, named_after)
        if summary_op is not None or summary_image_op is not None:
            self._open_writer(summary_folder)

        def queried(step: int, _: int) -> bool:
            return is_query_step(step, query_step) or (simultaneous and step == 1)

        hooks: list[Hook] = [iterations.RaiseOnNaN()]
        summary_ops = [summary_op]
        if simultaneous and mog_model is not None:
            hooks.append(iterations.FitMixture(iteration, mog_model, summary_folder, query_step))
            summary_ops.append(mog_model.means_summary_op)
        if summary_op is not None:
            hooks.append(iterations.WriteSummaries(iteration, queried, summary_ops))
        if print_loss:
            hooks.append(iterations.PrintLosses(iteration, queried, step_per_epoch))
        self.loop(iteration, [*hooks, iterations.Finish(iteration, summary_image_op)], 0, max_step)

    def debug_mode(
        self,
        op_list: Operations,
        loss_list: Tensors,
        global_step: Tensor,
        summary_op: Tensor | None = None,
        summary_folder: Folder = None,
        ckpt_folder: Folder = None,
        ckpt_file: str | None = None,
        max_step: int = 200,
        print_loss: bool = True,
        query_step: int = 100,
        imbalanced_update: Schedule = None,
    ) -> None:
        """A short run that saves and stops at an abnormal loss. With `do_trace` it writes timeline.json."""
        self._check_loop(max_step, query_step)
        self._load(ckpt_folder, ckpt_file)
        simultaneous = imbalanced_update is None
        iteration = Iteration(self, op_list, loss_list, global_step, imbalanced_update, simultaneous)
        if self.do_trace or summary_op is not None:
            self._open_writer(summary_folder)
        period = query_step if query_step <= max_step else max(1, min(max_step - 1, 100))

        def printed(step: int, number: int) -> bool:
            return (step - 1 if simultaneous else number) % period == 0

        def summarised(step: int, number: int) -> bool:
            return printed(step, number) if simultaneous else is_query_step(step, 100)

        hooks: list[Hook] = [iterations.PrintLosses(iteration, printed)] if print_loss else []
        hooks.append(iterations.StopIfAbnormal(iteration, summary_op))
        if summary_op is not None:
            hooks.append(iterations.WriteSummaries(iteration, summarised, [summary_op]))
        hooks.append(iterations.Finish(iteration))
        self.debug_loop(iteration, hooks, range(int(max_step)), summary_folder, lambda: iteration.step)

    def _check_loop(self, max_step: int, query_step: int) -> None:
        _check_count("max_step", max_step, 0)
        _check_count("query_step", query_step, 1)
        if self.do_save and self.save_path is None:
            raise SettingError("do_save needs a save_path.")

    def _open_writer(self, summary_folder: Folder) -> None:
        if summary_folder is None:
            raise SettingError("Summaries and traces need a summary_folder.")
        if self.summary_writer is not None:
            self.summary_writer.close()
        self.summary_writer = event_writer(summary_folder, self.sess.graph)

    def write_summaries(self, summary_ops: Sequence[Tensor | None], step: int) -> None:
        """Evaluate and write summaries. This consumes a batch of input."""
        given = [op for op in summary_ops if op is not None]
        if given and self.summary_writer is not None:
            for summary in self.execute(given):
                self.summary_writer.add_summary(summary, step)

    def save_model(self, global_step_value: int, summary_image_op: Tensor | None) -> None:
        if self.saver is not None and self.save_path is not None:
            Path(self.save_path).parent.mkdir(parents=True, exist_ok=True)
            self.saver.save(self.sess, os.fspath(self.save_path), int(global_step_value))
        self.write_summaries([summary_image_op], global_step_value)

    def abnormal_save(self, loss_value: Any, global_step_value: int, summary_op: Tensor | None) -> bool:
        """Whether a loss is NaN or above 30000. If so, it saves and warns."""
        values = iterations.all_values(loss_value)
        is_nan = bool(np.isnan(values).any())
        if not (is_nan or (values > _ABNORMAL_LOSS).any()):
            return False
        self.save_model(global_step_value, None if is_nan else summary_op)
        cause = "is NaN" if is_nan else f"is above {_ABNORMAL_LOSS}"
        message = f"Training stopped at step {global_step_value}: a loss {cause} ({values.tolist()})."
        warnings.warn(message, RuntimeWarning, stacklevel=2)
        return True

    @staticmethod
    def print_loss(loss_value: Any, step: int = 0, epoch: int = 0) -> None:
        FLAGS.print(iterations.loss_line(loss_value, step, epoch))


def global_step_config(name: str = "global_step") -> Variable:
    """An int32 step counter, as in MMD-GAN's checkpoints; TensorFlow's own is int64 and cannot load them."""
    with tf.device("/cpu:0"):  # a GPU has no int32 variables
        return tf.get_variable(name, [], tf.int32, tf.zeros_initializer(), trainable=False)


def rollback(
    var_list: Any, ckpt_folder: str | os.PathLike[str], ckpt_file: str | None = None
) -> tuple[Any, int]:
    """Restore every global variable, and evaluate `var_list` once. Returns the values and the step."""
    counters = [variable for variable in tf.global_variables() if variable.op.name == "global_step"]
    counter = counters[0] if counters else global_step_config()
    with MySession(load_ckpt=True) as session:
        values, step = session.run_once([var_list, counter], ckpt_folder, ckpt_file)
    return values, step

"""`MySession`: a session on the default graph, with its queue runners, as a context manager."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tf_gen.compat import Variable, tf
from tf_gen.errors import UserError
from tf_gen.flags import FLAGS
from tf_gen.run.loop import Hook, Loop
from tf_gen.run.restoring import get_ckpt, restore_by_name

Folder = str | os.PathLike[str] | None
_JOIN_SECONDS = 10


class MySession:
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
        self.saver = (
            tf.train.Saver(ckpt_var_list, max_to_keep=2, save_relative_paths=True) if do_save else None
        )
        self.summary_writer: Any = None
        self.coord = tf.train.Coordinator()
        self.threads: list[Any] = []
        # While this is a list, `execute` traces, and appends each evaluation's RunMetadata.
        self.traces: list[Any] | None = None
        self._started: list[Any] = []
        self.sess = tf.Session(config=self._session_config())
        try:
            self.sess.run([tf.global_variables_initializer(), tf.local_variables_initializer()])
        except BaseException:
            self.sess.close()
            raise

    def _session_config(self) -> Any:
        return tf.ConfigProto(allow_soft_placement=True, log_device_placement=self.log_device)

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

    def execute(self, fetches: Any, feed_dict: Mapping[Any, Any] | None = None) -> Any:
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

    def _load(
        self,
        ckpt_folder: Folder,
        ckpt_file: str | None,
        ckpt_var_list: Sequence[Variable] | None = None,
        force_print: bool = False,
    ) -> None:
        if ckpt_var_list is not None:
            self.ckpt_var_list = ckpt_var_list
        if not self.load_ckpt or ckpt_folder is None:
            return
        state = get_ckpt(ckpt_folder, ckpt_file)
        if state is None:
            FLAGS.print(f"No checkpoint in {ckpt_folder}: training starts from scratch.", force_print)
            return
        variables = self.ckpt_var_list or self.sess.graph.get_collection(tf.GraphKeys.GLOBAL_VARIABLES)
        restore_by_name(self.sess, state.model_checkpoint_path, variables)
        FLAGS.print(f"Model reloaded from {state.model_checkpoint_path}.", force_print)

    def run_once(
        self,
        var_list: Any,
        ckpt_folder: Folder = None,
        ckpt_file: str | None = None,
        ckpt_var_list: Sequence[Variable] | None = None,
        feed_dict: Mapping[Any, Any] | None = None,
        do_time: bool = False,
    ) -> Any:
        """Load, then evaluate `var_list` once, without UPDATE_OPS."""
        self._load(ckpt_folder, ckpt_file, ckpt_var_list)
        self.start_queues()
        began = time.monotonic()
        values = self.execute(var_list, feed_dict)
        if do_time:
            FLAGS.print(f"The evaluation took {time.monotonic() - began:.3f} seconds.")
        return values

    run = run_once

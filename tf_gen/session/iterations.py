"""The step and the hooks of `MySession.full_run` and `MySession.debug_mode`."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeAlias

import numpy as np

from tf_gen.compat import Operation, Session, Tensor, tf
from tf_gen.errors import SettingError
from tf_gen.flags import FLAGS
from tf_gen.session import turns
from tf_gen.session.loop import Hook, Loop

Condition = Callable[[int, int], bool]
Folder = str | os.PathLike[str] | None
Operations: TypeAlias = Operation | Sequence[Operation]
Tensors: TypeAlias = Tensor | Sequence[Tensor]


class IterationSession(Protocol):
    """What these hooks need of a `MySession`."""

    sess: Session

    def execute(self, fetches: Any) -> Any: ...

    def print_loss(self, loss_value: Any, step: int, epoch: int) -> None: ...

    def write_summaries(self, summary_ops: Sequence[Tensor | None], step: int) -> None: ...

    def save_model(self, global_step_value: int, summary_image_op: Tensor | None) -> None: ...

    def abnormal_save(self, loss_value: Any, global_step_value: int, summary_op: Tensor | None) -> bool: ...


def as_list(losses: Any) -> list[Any]:
    return list(losses) if isinstance(losses, list | tuple) or np.ndim(losses) else [losses]


def all_values(losses: Any) -> np.ndarray:
    return np.concatenate([np.zeros(0), *(np.ravel(loss) for loss in as_list(losses))])


def loss_line(losses: Any, step: int, epoch: int) -> str:
    def text(loss: Any) -> str:
        return str([f"<{x:.2f}>" for x in np.ravel(loss)]) if np.ndim(loss) else f"<{loss:.3f}>"

    return f"Epoch {epoch}, global steps {step}, loss_list {[text(loss) for loss in as_list(losses)]}"


def is_query_step(step: int, query_step: int) -> bool:
    return step % query_step == query_step - 1


class Iteration:
    """One evaluation of the losses, the chosen ops and UPDATE_OPS. Only the ops move the counter."""

    def __init__(
        self,
        session: IterationSession,
        op_list: Operations,
        loss_list: Tensors,
        counter: Tensor,
        schedule: turns.Schedule,
        named_after: bool,
    ) -> None:
        """With `named_after`, an iteration goes by the counter's value after it, and otherwise by that before."""
        self.session, self._losses, self._counter, self._schedule = session, loss_list, counter, schedule
        self._ops = list(op_list) if isinstance(op_list, list | tuple) else [op_list]
        turns.check_schedule(self._ops, schedule)
        self._named_after = named_after
        self._updates = session.sess.graph.get_collection(tf.GraphKeys.UPDATE_OPS)
        self._before = self._after = self._read_counter()
        self._average, self._stalled = 0.0, 0

    @property
    def step(self) -> int:
        return self._after if self._named_after else self._before

    def _read_counter(self) -> int:
        """Read the counter alone. Fetched beside its increment, a resource variable may give either value."""
        return int(self.session.sess.run(self._counter))

    def __call__(self, _: int) -> Any:
        ops = turns.choose_ops(self._ops, self._after, self._schedule, self._average)
        losses = self.session.execute([self._losses, ops, self._updates])[0]
        self._before, self._after = self._after, self._read_counter()
        self._check_progress(len(ops))
        if self._schedule == "dynamic":
            means = [float(np.mean(loss)) for loss in as_list(losses)]
            self._average = means[2] if means[2:] else turns.dynamic_average(self._average, means[0])
        return losses

    def _check_progress(self, op_count: int) -> None:
        moved, schedule = self._after - self._before, self._schedule
        self._stalled = 0 if moved else self._stalled + 1
        if isinstance(schedule, turns.NetPicker):
            wrong = self._stalled >= schedule.dis_steps + schedule.gen_steps
        elif isinstance(schedule, str):
            wrong = not moved and op_count == len(self._ops)
        else:
            wrong = schedule is not None and moved != 1
        if wrong:
            raise SettingError(
                f"The ops that imbalanced_update chose at step {self._before} advanced global_step by {moved}, "
                "not by 1."
            )


class RaiseOnNaN(Hook):
    def after_step(self, loop: Loop) -> None:
        if np.isnan(all_values(loop.result)).any():
            losses = [np.asarray(loss).tolist() for loss in as_list(loop.result)]
            raise AssertionError(f"Model diverged with loss = {losses} at step {loop.step - 1}.")


class StopIfAbnormal(Hook):
    def __init__(self, iteration: Iteration, summary_op: Tensor | None) -> None:
        self._iteration, self._summary_op = iteration, summary_op

    def after_step(self, loop: Loop) -> None:
        loop.halted = self._iteration.session.abnormal_save(
            loop.result, self._iteration.step, self._summary_op
        )


class PrintLosses(Hook):
    """Prints the losses `when` a condition holds, which takes the step and the number of the iteration."""

    def __init__(self, iteration: Iteration, when: Condition, step_per_epoch: int | None = None) -> None:
        self._iteration, self._when, self._step_per_epoch = iteration, when, step_per_epoch

    def after_step(self, loop: Loop) -> None:
        step, number = self._iteration.step, loop.step - 1
        if self._when(step, number):
            epoch = number // self._step_per_epoch if self._step_per_epoch else 0
            self._iteration.session.print_loss(loop.result, step, epoch)


class WriteSummaries(Hook):
    def __init__(self, iteration: Iteration, when: Condition, summary_ops: Sequence[Tensor | None]) -> None:
        self._iteration, self._when, self._summary_ops = iteration, when, summary_ops

    def after_step(self, loop: Loop) -> None:
        if not loop.halted and self._when(self._iteration.step, loop.step - 1):
            self._iteration.session.write_summaries(self._summary_ops, self._iteration.step)


class Finish(Hook):
    """Saves after the last iteration, unless the loop was stopped; and says how long it took."""

    def __init__(self, iteration: Iteration, summary_image_op: Tensor | None = None) -> None:
        self._iteration, self._summary_image_op = iteration, summary_image_op

    def begin(self, loop: Loop) -> None:
        self._began = time.monotonic()

    def end(self, loop: Loop) -> None:
        if loop.step and not loop.halted:
            self._iteration.session.save_model(self._iteration.step, self._summary_image_op)
        FLAGS.print(f"Training for {loop.step} steps took {time.monotonic() - self._began:.3f} seconds.")


class FitMixture(Hook):
    """Calls a duck-typed `mog_model` round each iteration."""

    def __init__(self, iteration: Iteration, model: Any, summary_folder: Folder, query_step: int) -> None:
        self._iteration, self._model = iteration, model
        self._folder, self._query_step = summary_folder, query_step

    def begin(self, loop: Loop) -> None:
        if self._model.linked_gan.train_with_mog:
            self._model.set_batch_encoding()

    def before_step(self, loop: Loop) -> None:
        model, sess = self._model, self._iteration.session.sess
        if model.linked_gan.train_with_mog:
            model.update_by_batch(sess)
            step = self._iteration.step if loop.step else 0
            if model.store_encodings and (not loop.step or is_query_step(step, self._query_step)):
                model.store_encodings_and_params(sess, self._folder, step)

    def after_step(self, loop: Loop) -> None:
        if self._iteration.step == self._model.re_init_at_step:
            self._model.init_np_mog()

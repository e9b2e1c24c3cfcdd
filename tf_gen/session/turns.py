"""Update schedules: choosing the ops of an iteration when networks are not all updated at once."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from tf_gen.errors import SettingError

if TYPE_CHECKING:
    from tf_gen.compat import Operation

DYNAMIC_WARM_UP = 1000


class NetPicker:
    """Op 0 for `dis_steps` calls, then op 1 for `gen_steps` calls, and so on. It is not checkpointed."""

    def __init__(self, dis_steps: int, gen_steps: int) -> None:
        if not all(isinstance(x, numbers.Integral) and x > 0 for x in (dis_steps, gen_steps)):
            raise SettingError(f"A NetPicker needs at least 1 step of each, not {dis_steps} and {gen_steps}.")
        self.dis_steps, self.gen_steps = dis_steps, gen_steps
        self.train_dis, self.steps_done = True, 0

    def pick_ops(self, op_list: Sequence[Operation]) -> list[Operation]:
        check_schedule(op_list, self)
        chosen = op_list[0 if self.train_dis else 1]
        self.steps_done += 1
        if self.steps_done >= (self.dis_steps if self.train_dis else self.gen_steps):
            self.train_dis, self.steps_done = not self.train_dis, 0
        return [chosen]

    def do_mog_update(self) -> bool:
        """True just before the first call of a generator phase."""
        return not self.train_dis and self.steps_done == 0


# The values of `imbalanced_update`: a NetPicker, a period for each op, "dynamic", or None for all ops at once.
Schedule = NetPicker | Sequence[int] | str | None


def is_due(period: int, step: int) -> bool:
    """Whether an op runs at this step. A negative period means every step but those of the positive one."""
    return (step % abs(period) == 0) == (period > 0)


def dynamic_runs_all(step: int, average: float, uniform: Callable[[], float]) -> bool:
    """Whether the discriminator's op runs too. The further the generator is behind, the more often it is skipped."""
    return step < DYNAMIC_WARM_UP or uniform() < 0.1 / max(average, 0.1)


def dynamic_average(average: float, generator_loss: float) -> float:
    return 0.99 * average + 0.01 * generator_loss


def check_schedule(op_list: Sequence[Operation], schedule: Schedule) -> None:
    if isinstance(schedule, NetPicker):
        if len(op_list) != 2:
            raise AssertionError(f"A NetPicker chooses between 2 ops, not {len(op_list)}.")
    elif isinstance(schedule, list | tuple):
        if len(schedule) != len(op_list):
            raise AssertionError(f"imbalanced_update has {len(schedule)} periods for {len(op_list)} ops.")
        if not all(isinstance(period, numbers.Integral) and period for period in schedule):
            raise SettingError(f"The periods of imbalanced_update must be whole and not 0: {schedule}.")
    elif schedule not in (None, "dynamic"):
        raise SettingError(f"imbalanced_update must be periods, a NetPicker or 'dynamic', not {schedule!r}.")


def choose_ops(
    op_list: Sequence[Operation], step: int, schedule: Schedule, average: float
) -> list[Operation]:
    if isinstance(schedule, NetPicker):
        return schedule.pick_ops(op_list)
    if isinstance(schedule, list | tuple):
        return [op for op, period in zip(op_list, schedule) if is_due(period, step)]
    import numpy as np  # a family's `--help` reads this module

    return list(
        op_list if schedule is None or dynamic_runs_all(step, average, np.random.uniform) else op_list[1:]
    )


def select_ops_to_update(
    op_list: Sequence[Operation], global_step_value: int, imbalanced_update: Schedule
) -> list[Operation]:
    """The ops to run at this step, in their order. Outside a loop, 'dynamic' has seen no loss and runs all."""
    check_schedule(op_list, imbalanced_update)
    return choose_ops(op_list, global_step_value, imbalanced_update, average=0.0)

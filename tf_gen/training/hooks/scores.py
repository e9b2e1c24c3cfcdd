"""Makes each step's line of the log: training values, epoch means, held-out scores; and tracks the best."""

from __future__ import annotations

import dataclasses
import math

from tf_gen.session.loop import Hook, Loop
from tf_gen.training.context import Run


class Scores(Hook):
    """A line has `train_<name>`; at an epoch's end `mean_<name>`; after an evaluation `test_<name>`."""

    def __init__(self, run: Run) -> None:
        self._run = run

    def after_step(self, loop: Loop) -> None:
        run = self._run
        run.line, run.improved = {"step": loop.step}, []
        for name, value in loop.result.items():
            run.line[f"train_{name}"] = value
            total, count = run.sums.get(name, (0.0, 0))
            run.sums[name] = [total + value, count + 1]
        if run.due.report:
            run.line.update({f"mean_{name}": total / count for name, (total, count) in run.sums.items()})
            run.sums = {}
        if run.due.evaluate:
            with run.timed("evaluate"):
                self._evaluate(loop.step)

    def _evaluate(self, step: int) -> None:
        run, data = self._run, self._run.training.data
        for split, images in (("test", data.test), ("valid", data.valid)):
            if images is not None:
                scores = run.training.evaluate(run.session, images)
                run.line.update({f"{split}_{name}": value for name, value in scores.items()})
        if (averaged := run.training.evaluate_young_averages(run.session)) is not None:
            run.line.update({f"ema_test_{name}": value for name, value in averaged.items()})
        # `scores` are the last split's: the validation set's if there is one.
        for name in (name for name in run.training.CRITERIA if name in scores):
            if scores[name] < run.lowest_scores.get(name, {"value": math.inf})["value"]:
                run.lowest_scores[name] = {"step": step, "value": scores[name]}
                run.improved.append(name)
        if run.improved:
            run.due = dataclasses.replace(run.due, save=True)

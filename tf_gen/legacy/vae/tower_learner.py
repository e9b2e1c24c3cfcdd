"""Learners for towers that the caller has built. The original calls the first of these `Learner` too."""

from __future__ import annotations

import itertools
import logging
import math
import os
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from pathlib import Path
from typing import Any

import numpy as np

from tf_gen.checkpoints import catalog
from tf_gen.checkpoints.checkpoint import Checkpoint
from tf_gen.compat import Operation, Session, Tensor, Variable, tf
from tf_gen.errors import DataError, NotFoundError, SettingError
from tf_gen.legacy.vae import running
from tf_gen.models.vae.original import epoch_line
from tf_gen.nn.raster import pass_for_each_pixel
from tf_gen.optim.adam import adam_state, adam_updates
from tf_gen.optim.gradients import densified
from tf_gen.parallel.towers import add_in_order
from tf_gen.report.progress import say
from tf_gen.session.my_session import MySession
from tf_gen.session.restoring import restore_by_name

log = logging.getLogger(__name__)


class StepLearner(running.SessionUser):
    """Runs a ready-made step on ready-made towers.

    A data set yields one of these for each step:
    an array of images, which is rounded to 0 or 1 and shared among the towers' `inputs`;
    a list with one mapping for each tower, from the names of its placeholders to their values;
    or one such mapping, whose arrays are shared among the towers.
    """

    # How much of a data set without a length makes an epoch, and an evaluation.
    steps_per_epoch, steps_per_evaluation = 1000, 100
    dropout_p = 0.5

    def __init__(
        self,
        session: MySession | Session,
        parallel_models: Sequence[Any],
        optimize_op: Operation,
        train_set: Iterable[Any] | None = None,
        eval_set: Iterable[Any] | None = None,
        variables: Sequence[Variable] | None = None,
    ) -> None:
        if not parallel_models:
            raise SettingError("parallel_models must hold at least one tower.")
        self.session, self.parallel_models, self.optimize_op = session, list(parallel_models), optimize_op
        self.train_set, self.eval_set, self.variables = train_set, eval_set, variables
        self.nr_model = len(self.parallel_models)
        self.save_dir: str | os.PathLike[str] | None = None

    def _per_tower(self, data: Any) -> Sequence[Mapping[str, Any]]:
        if isinstance(data, np.ndarray):
            data = {"inputs": np.rint(data[..., None] if data.ndim == 3 else data)}
        if not isinstance(data, Mapping):
            if len(data) != self.nr_model:
                raise DataError(f"A step's data has {len(data)} parts for {self.nr_model} towers.")
            return data
        if odd := [len(x) for x in data.values() if len(x) % self.nr_model]:
            raise DataError(f"A batch of {odd[0]} cannot be shared evenly by {self.nr_model} towers.")
        shares = {name: np.split(np.asarray(x), self.nr_model) for name, x in data.items()}
        return [{name: parts[index] for name, parts in shares.items()} for index in range(self.nr_model)]

    def feed_dict(self, data: Any, is_training: bool = False) -> dict[Tensor, Any]:
        """The feeds of one step. A subclass may replace this to take data of any other form."""
        switches, feed = {"is_training": is_training, "dropout_p": self.dropout_p if is_training else 0.0}, {}
        for model, values in zip(self.parallel_models, self._per_tower(data)):
            present = {name: x for name, x in switches.items() if tf.is_tensor(getattr(model, name, None))}
            feed.update({getattr(model, name): value for name, value in {**present, **values}.items()})
        return feed

    @staticmethod
    def _steps(data_set: Iterable[Any] | None, limit: int) -> Iterator[Any]:
        """The data of each step. Without a data set, the towers are taken to make their own input."""
        if data_set is None:
            return itertools.repeat({}, limit)
        return iter(data_set) if isinstance(data_set, Sized) else itertools.islice(data_set, limit)

    def _losses(self) -> list[Tensor]:
        return [model.loss for model in self.parallel_models if hasattr(model, "loss")]

    def train_epoch(self) -> float | None:
        """Return the mean training loss, if the towers have a `loss`."""
        fetches, steps = [self._losses(), self.optimize_op], self._steps(self.train_set, self.steps_per_epoch)
        losses = [self.sess.run(fetches, self.feed_dict(data, is_training=True))[0] for data in steps]
        if not losses:
            raise DataError("train_set is empty or used up. Give a list, or a generator that never ends.")
        return float(np.mean(losses)) if fetches[0] else None

    def evaluate(self) -> float:
        """The towers' mean `loss` on `eval_set`; for arrays of images, in nats per pixel."""
        losses = []
        for data in self._steps(self.eval_set, self.steps_per_evaluation):
            pixels = math.prod(data.shape[1:3]) if isinstance(data, np.ndarray) else 1
            losses.append(np.mean(self.sess.run(self._losses(), self.feed_dict(data))) / pixels)
        if not losses:
            raise DataError("eval_set is empty or used up. Give a list, or a generator that never ends.")
        return float(np.mean(losses))

    def sample_from_model(self) -> np.ndarray:
        """A batch of images from every tower, drawn from zeros in raster order."""
        models = self.parallel_models
        blank = np.zeros([self.nr_model * models[0].inputs.shape[0], *models[0].inputs.shape[1:]], np.float32)
        if hasattr(models[0], "completion"):
            targets, results = zip(*(model.completion for model in models))
            nothing = dict(zip(targets, np.split(blank[..., 0], self.nr_model)))
            return np.concatenate(self.sess.run(results, self.feed_dict(blank) | nothing))

        def redraw(images: np.ndarray) -> np.ndarray:
            return np.concatenate(self.sess.run([model.x_hat for model in models], self.feed_dict(images)))

        return pass_for_each_pixel(redraw, blank, blank[..., 0])

    def _prefix(self) -> Path:
        if self.save_dir is None:
            raise SettingError("The learner has no save_dir.")
        return Path(self.save_dir, "params.ckpt")

    def save(self) -> None:
        running.save_all(self.sess, self._prefix())

    def restore(self) -> None:
        if not catalog.exists(self._prefix()):
            raise NotFoundError(f"There is no checkpoint at {self._prefix()}.")
        restore_by_name(self.sess, Checkpoint(self._prefix()), running.all_variables(self.sess))

    def run(
        self,
        num_epoch: int,
        eval_interval: int | None = 1,
        save_interval: int | None = 1,
        load_params: bool = False,
    ) -> list[dict[str, float]]:
        """Train epochs 1 to `num_epoch`, and print a line for each. Return the figures of those lines."""
        if load_params:
            self.restore()
        history: list[dict[str, float]] = []
        began = time.monotonic()

        def train() -> None:
            loss = self.train_epoch()
            history.append({} if loss is None else {"train loss": loss})

        def finish(epoch: int) -> None:
            nonlocal began
            if eval_interval and epoch % eval_interval == 0 and self.eval_set is not None:
                history[-1]["eval loss"] = self.evaluate()
            say(epoch_line(epoch, time.monotonic() - began, history[-1]))
            if (
                self.save_dir is not None
                and save_interval
                and (epoch % save_interval == 0 or epoch == num_epoch)
            ):
                self.save()
            began = time.monotonic()

        running.run_epochs(self.session, range(1, num_epoch + 1), train, finish)
        return history


class TowerLearner(StepLearner):
    """A `StepLearner` that builds its own step: Adam on the sum of the towers' `grads`."""

    def __init__(
        self,
        session: MySession | Session,
        parallel_models: Sequence[Any],
        optimize_op: Operation = None,
        train_set: Iterable[Any] | None = None,
        eval_set: Iterable[Any] | None = None,
        variables: Sequence[Variable] | None = None,
        lr: float = 0.001,
        device_type: str = "gpu",
        save_dir: str | os.PathLike[str] | None = "test",
    ) -> None:
        """`optimize_op` is discarded, as in the original. Each `grads` is in the order of `variables`."""
        super().__init__(session, parallel_models, None, train_set, eval_set, variables)
        if not variables:
            raise SettingError("TowerLearner needs `variables`: those that the towers' `grads` belong to.")
        for index, model in enumerate(self.parallel_models):
            if (count := len(getattr(model, "grads", ()))) != len(variables):
                raise SettingError(f"Tower {index} has {count} `grads` for {len(variables)} variables.")
        self.lr, self.save_dir, self.device_type = lr, save_dir, device_type
        with variables[0].graph.as_default(), tf.device(self._first_device()):
            self.aggregated_grads = add_in_order(
                [densified(variables, x.grads) for x in self.parallel_models]
            )
            # The towers' losses are reported with the step, so they too must be ready before it writes.
            with tf.control_dependencies([tf.identity(loss) for loss in self._losses()]):
                self.optimize_op = adam_updates(variables, self.aggregated_grads, lr)
        if session is not None:
            self.sess.run([x.variable.initializer for x in adam_state(self.optimize_op).values()])

    def _first_device(self) -> str:
        kind = str(self.device_type).lower()
        if kind not in ("cpu", "gpu"):
            raise SettingError(f"device_type must be cpu or gpu, not {self.device_type!r}.")
        if kind == "gpu" and not tf.config.get_visible_devices("GPU"):
            log.warning("There is no GPU, so the towers' gradients are summed on the CPU.")
            kind = "cpu"
        return f"/{kind}:0"

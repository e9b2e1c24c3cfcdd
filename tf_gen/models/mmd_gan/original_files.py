"""The lines and files that the original writes."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

import numpy as np

from tf_gen import atomic
from tf_gen.metrics.inception import Inception
from tf_gen.metrics.protocols import PROTOCOLS
from tf_gen.metrics.scoring import Scorer
from tf_gen.models.mmd_gan.mixture import Mixture
from tf_gen.report.image_files import save_picture
from tf_gen.report.progress import say, scores_text
from tf_gen.report.sprites import sprite
from tf_gen.session.iterations import is_query_step, loss_line
from tf_gen.session.loop import Hook, Loop
from tf_gen.training.context import Run

SPRITE_SIDE = 20


def _log_folder(run: Run) -> Path:
    return run.folder.path / run.config.legacy_folder("log")


def _epoch_size(run: Run) -> int:
    return run.config.n_instance or len(run.training.data.train)


def write_sprite(run: Run, step: int, samples: np.ndarray) -> None:
    name = f"{run.config.name}_g_{run.config.sub_folder}_{step}_0.png"
    save_picture(_log_folder(run) / name, sprite(samples, (SPRITE_SIDE, SPRITE_SIDE)))


class LossLines(Hook):
    """The fork's line, which has the discriminator's loss first."""

    def __init__(self, run: Run) -> None:
        self._query_step = run.config.query_step
        self._steps_per_epoch = max(
            1, _epoch_size(run) // (run.config.batch_size * run.training.towers.total)
        )

    def after_step(self, loop: Loop) -> None:
        if loop.step == 1 or is_query_step(loop.step, self._query_step):
            losses = [loop.result["loss_dis"], loop.result["loss_gen"]]
            say(loss_line(losses, loop.step, (loop.step - 1) // self._steps_per_epoch))


class Encodings(Hook):
    """`encodings_step_<s>.npz`: the mixture and the batch of the step after s, and the scores after that step."""

    def __init__(self, run: Run, mixture: Mixture, fitted_batch: Callable[[], np.ndarray]) -> None:
        self._run, self._mixture, self._fitted_batch = run, mixture, fitted_batch

    def after_step(self, loop: Loop) -> None:
        run, before = self._run, loop.step - 1
        if before and not is_query_step(before, run.config.query_step):
            return
        model, train = run.training.model(run.session), run.training.data.train

        def work(rows: np.ndarray) -> dict[str, np.ndarray]:
            labels = train.labels[rows] if model.classes and train.labels is not None else None
            return {"enc": model.discriminate(train[rows], labels)}

        atomic.write_arrays(
            _log_folder(run) / f"encodings_step_{before}.npz",
            batch=self._fitted_batch(),
            **model.in_chunks(np.arange(min(_epoch_size(run), len(train))), work, "encoding"),
            **self._mixture.as_arrays(run.session.sess),
        )


class SampleScores(Hook):
    """After each round, `scores_<step>.json`: samples against training images, by the paper's protocol."""

    def __init__(self, run: Run, inception: Inception) -> None:
        self._run, self._scorer = run, Scorer(inception, PROTOCOLS["mmd_gan"])

    def after_step(self, loop: Loop) -> None:
        run, config = self._run, self._run.config
        if not run.due.pictures:
            return
        count, train = max(2, config.n_fid_batches * config.batch_size), run.training.data.train
        real = self._scorer.real(
            train.subset(np.linspace(0, len(train) - 1, min(count, len(train))).astype(int))
        )
        scores = run.training.model(run.session).sample_scores(self._scorer, real, count, config.seed)
        record = {"step": loop.step, "split": "train", **scores}
        atomic.write_text(_log_folder(run) / f"scores_{loop.step}.json", atomic.to_json(record, 2) + "\n")
        say(f"Step {loop.step}: {scores_text(scores)}")

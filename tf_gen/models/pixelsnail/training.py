"""Training PixelSNAIL, and the files that its original writes."""

from __future__ import annotations

import dataclasses
import math
import time
from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar

from tf_gen import atomic
from tf_gen.compat import tf
from tf_gen.models.pixelcnn.original import write_figure
from tf_gen.models.pixelcnn.training import AutoregressiveTraining
from tf_gen.models.pixelsnail.config import Config
from tf_gen.models.pixelsnail.model import Model
from tf_gen.report.grids import Grid
from tf_gen.report.progress import say
from tf_gen.session.loop import Hook, Loop
from tf_gen.training.context import Due, Run


def dated_folder(run: Run) -> Path:
    """The original names a folder by the time. A resume finds it again through a note of its name."""
    note = run.folder.path / ".dated_folder"
    if not note.exists():
        atomic.write_text(note, f"pixelsnail_{run.config.data_set}_{time.strftime('%Y_%m_%d_%H_%M_%S')}")
    return run.folder.path / Path(note.read_text()).name


class PrintLog(Hook):
    """print.log, written afresh from the run's own log so that a resume repeats nothing."""

    def __init__(self, run: Run, training: Training) -> None:
        self._run, self._training = run, training
        count = sum(math.prod(variable.shape) for variable in tf.trainable_variables())
        self._opening = [
            f"input args: {atomic.to_json(run.config.settings())}",
            f"trainable parameters: {count}",
        ]

    def _write(self, blocks: Sequence[str]) -> None:
        atomic.write_text(dated_folder(self._run) / "print.log", "\n".join([*self._opening, *blocks]) + "\n")

    def begin(self, loop: Loop) -> None:
        say("\n".join(self._opening))
        if not (dated_folder(self._run) / "print.log").exists():
            self._write([])

    def after_step(self, loop: Loop) -> None:
        if not self._run.due.evaluate:
            return
        blocks = []
        for epoch in self._run.epochs(loop.step):
            figures = {
                "epoch": self._training.epoch_of(epoch.step),
                "time": round(epoch.seconds, 1),
                "lr": self._training.learning_rate(epoch.step - 1),
                "train_bpd": epoch.train["bits_per_dim"],
                "test_bpd": epoch.test.get("bits_per_dim", math.nan),
            }
            blocks.append("\n".join(["-" * 16, *(f"{name}:\t{value}" for name, value in figures.items())]))
        self._write(blocks)
        say(blocks[-1])


class Training(AutoregressiveTraining[Config]):
    MODEL: ClassVar[type[Model]] = Model
    INIT_CONV_EPSILON: ClassVar[float] = 1e-8
    ADAM_EPSILON: ClassVar[float] = 1e-6

    @classmethod
    def seed_checkpoint(cls, config: Config) -> Path | None:
        return Path(config.load_params) if config.load_params else None

    @classmethod
    def small_config(cls, config: Config) -> Config:
        blocks = min(config.nr_blocks or config.variant.blocks, 2)
        return super().small_config(config).replace(nr_blocks=blocks)

    def gradient_divisor(self) -> float:
        """Summed over a rank's towers, then averaged over the ranks."""
        return self.towers.cluster.size

    def due(self, step: int) -> Due:
        due = super().due(step)
        return dataclasses.replace(due, pictures=due.report)

    def legacy_names(self, run: Run, step: int) -> Sequence[str]:
        if not (self.due(step).save or step == self.last_step):
            return []
        return [f"{dated_folder(run).name}/{self.epoch_of(step)}/params_{self.config.data_set}.ckpt"]

    def hooks(self, run: Run) -> Sequence[Hook]:
        return [PrintLog(run, self)]

    def make_pictures(self, run: Run, step: int) -> Grid:
        samples, stem = self.global_batches_of_samples(run), f"{self.config.data_set}_samples"
        atomic.write_arrays(dated_folder(run) / f"{stem}.npy", samples)
        write_figure(
            dated_folder(run) / f"{stem}.png", samples[: math.isqrt(len(samples)) ** 2], self.config.data_set
        )
        return self.grid(samples)

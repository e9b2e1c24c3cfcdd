"""The lines and files that the original writes."""

from __future__ import annotations

import math
from collections.abc import Callable
from pathlib import Path

import numpy as np

from tf_gen import atomic, outputs
from tf_gen.report.progress import say
from tf_gen.report.sheets import tile, write_titled
from tf_gen.session.loop import Hook, Loop
from tf_gen.training.context import Run


def test_history_file(folder: Path, data_set: str) -> Path:
    return folder / f"test_bpd_{data_set}.npz"


def write_figure(path: Path, samples: np.ndarray, data_set: str) -> None:
    """The samples on a square grid, stretched to [0, 1] by their joint range."""
    stretched = (samples - samples.min()) / (np.ptp(samples) or 1)
    side = math.ceil(math.sqrt(len(samples)))
    blanks = np.ones((side * side - len(samples), *samples.shape[1:]), stretched.dtype)
    with outputs.writing(path) as partial:
        write_titled(partial, tile(np.concatenate([stretched, blanks]), gap=1, fill=1), f"{data_set} samples")


class EpochReport(Hook):
    """The arguments, a line for each epoch, and the history of test scores.

    With --energy_distance the figure is that distance, under the same name as in the original.
    """

    def __init__(self, run: Run, epoch_of: Callable[[int], int]) -> None:
        self._run, self._epoch_of = run, epoch_of
        self._score = "energy_distance" if run.config.energy_distance else "bits_per_dim"

    def begin(self, loop: Loop) -> None:
        say(f"input args: {atomic.to_json(self._run.config.settings())}")

    def after_step(self, loop: Loop) -> None:
        run = self._run
        if not run.due.evaluate:
            return
        epochs = [epoch for epoch in run.epochs(loop.step) if epoch.test]
        train, test = epochs[-1].train[self._score], epochs[-1].test[self._score]
        say(
            f"Iteration {self._epoch_of(loop.step)}, time = {epochs[-1].seconds:.0f}s, "
            f"train bits_per_dim = {train:.4f}, test bits_per_dim = {test:.4f}"
        )
        history = [
            *run.training.host_state.get("earlier_test_bpd", ()),
            *(x.test[self._score] for x in epochs),
        ]
        path = test_history_file(run.folder.path, run.config.data_set)
        atomic.write_arrays(path, test_bpd=np.array(history, np.float64))

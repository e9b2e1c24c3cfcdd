"""The lines and pictures that the originals write."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from tf_gen import atomic
from tf_gen.data.transforms import with_channels
from tf_gen.models.vae.pixels import Pixels
from tf_gen.report.image_files import save_picture
from tf_gen.report.progress import say
from tf_gen.report.sheets import tile
from tf_gen.session.loop import Hook, Loop
from tf_gen.training.context import Epoch, Run

# The original's evaluation keys, in its order, with our name and its models' attribute for each.
EVAL_KEYS = {
    "total loss": ("loss", "loss"),
    "nll loss": ("nll", "loss_nll"),
    "reg loss": ("reg", "loss_reg"),
    "bits per dim": ("bits_per_dim", "bits_per_dim"),
    "mi": ("mi", "mi"),
}
# The images, what the model saw of them, and the completions.
KINDS = ("gt", "masked", "sample")


def epoch_line(epoch: int, seconds: float, scores: Mapping[str, float]) -> str:
    return f"* epoch {epoch} {{{seconds:.2f}s}} -- " + "".join(f"{k}:{x:.3f}   " for k, x in scores.items())


def under_original_keys(config: Any, scores: Mapping[str, float]) -> dict[str, float]:
    if config.model == "mse_vae":
        return {name: scores[name] for name in ("loss", "mse", "kld")}
    # The original's bits per dim leave out the KL term.
    scores = {**scores, "bits_per_dim": scores.get("reconstruction_bits_per_dim", scores["bits_per_dim"])}
    keys = [key for key in EVAL_KEYS if key != "mi" or config.model == "pixel_vae"]
    return {key: scores[EVAL_KEYS[key][0]] for key in keys if EVAL_KEYS[key][0] in scores}


def results_folder(config: Any) -> Path:
    return config.folder / "results" / config.exp_name


def write_grid(path: Path, images: np.ndarray, columns: int) -> None:
    """uint8 NHWC as the original's grid: RGB, row by row, without borders."""
    save_picture(path, tile(with_channels(images, 3), columns, fill=0))


def with_holes(pixels: Pixels, images: np.ndarray, observed: np.ndarray) -> np.ndarray:
    return np.where(observed[..., None], images, pixels.as_uint8(np.array(pixels.HOLE)))


def write_grids(path_of: Callable[[str], Path], columns: int, *kinds: np.ndarray) -> None:
    for name, images in zip(KINDS, kinds):
        write_grid(path_of(name), images, columns)


class EpochLog(Hook):
    """Prints each epoch's line, and keeps `logfile` equal to the lines of all epochs so far."""

    def __init__(self, run: Run, steps_per_epoch: int, score_now: Callable[[], Mapping[str, float]]) -> None:
        self._run, self._steps_per_epoch, self._score_now = run, steps_per_epoch, score_now
        self._path = run.folder.path / "logfile"

    def begin(self, loop: Loop) -> None:
        # Whatever the original logged here before we took over stays.
        text = self._path.read_text(errors="replace") if self._path.is_file() else ""
        self._heading = f"tf_gen settings: {atomic.to_json(self._run.config.settings())}"
        self._earlier = text.partition("tf_gen settings: ")[0]
        if not (loop.is_last and text):
            self._write([epoch for epoch in self._run.epochs(loop.step) if epoch.is_whole])

    def after_step(self, loop: Loop) -> None:
        if self._run.due.evaluate:
            say(self._write(self._run.epochs(loop.step))[-1])

    def _line(self, epoch: Epoch) -> str:
        scores: Mapping[str, float | None]
        if self._run.config.model == "mse_vae":
            splits = {"train": epoch.train, "test": epoch.test}
            scores = {
                f"{split} {x}": own.get(x) for split, own in splits.items() for x in ("loss", "mse", "kld")
            }
        else:
            scores = self._run.training.host_state.get("epochs", {}).get(str(epoch.step)) or self._score_now()
        numbers = {key: math.nan if x is None else x for key, x in scores.items()}
        return epoch_line((epoch.step - 1) // self._steps_per_epoch, epoch.seconds, numbers)

    def _write(self, epochs: list[Epoch]) -> list[str]:
        lines = [self._line(epoch) for epoch in epochs]
        atomic.write_text(self._path, self._earlier + "".join(f"{x}\n" for x in (self._heading, *lines)))
        return lines

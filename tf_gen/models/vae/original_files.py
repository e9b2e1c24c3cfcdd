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
from tf_gen.training.context import Run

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
            self._write(self._run.reports)

    def after_step(self, loop: Loop) -> None:
        if self._run.due.evaluate:
            say(self._write(self._run.reports, unfinished=not self._run.due.report)[-1])

    def _line(self, report: Mapping[str, Any], seconds: float, scores: Mapping[str, float] | None) -> str:
        config, epoch = self._run.config, (report["step"] - 1) // self._steps_per_epoch
        if config.model == "mse_vae":
            means = {
                x: report[f"mean_{x}"] if "mean_loss" in report else self._run.epoch_mean(x)
                for x in ("loss", "mse", "kld")
            }
            scores = {f"train {x}": mean for x, mean in means.items()}
            scores |= {f"test {x}": report[f"test_{x}"] for x in means}
        elif scores is None:
            scores = self._score_now()
        return epoch_line(epoch, seconds, {key: math.nan if x is None else x for key, x in scores.items()})

    def _write(self, reports: list[dict[str, Any]], unfinished: bool = False) -> list[str]:
        """A run that ends within an epoch reports that part of it; a resume then replaces the line."""
        stored = self._run.training.memory.get("epochs", {})
        ends = [x for x in reports if "mean_loss" in x] + (reports[-1:] if unfinished else [])
        times = np.diff([0, *(x["time"] for x in ends)])
        lines = [self._line(x, seconds, stored.get(str(x["step"]))) for x, seconds in zip(ends, times)]
        atomic.write_text(self._path, self._earlier + "".join(f"{x}\n" for x in (self._heading, *lines)))
        return lines

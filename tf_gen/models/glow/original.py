"""What is known of the original: its checkpoints, its logs, its sample grids and `--inference`."""

from __future__ import annotations

import json
import logging
import re
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tf_gen import atomic, outputs
from tf_gen.checkpoints.checkpoint import Checkpoint
from tf_gen.errors import DivergenceError
from tf_gen.inference.checkpoint_format import CheckpointFormat
from tf_gen.models.glow.config import INVCONV, PROBLEMS, REVERSE, SHUFFLE, Config, FlowConfig
from tf_gen.models.glow.data import first_n_test
from tf_gen.optim.polyak import shadow_key
from tf_gen.report.grids import Grid, tile
from tf_gen.report.image_files import save_picture
from tf_gen.report.progress import say, scores_text
from tf_gen.session.loop import Hook, Loop
from tf_gen.settings.config import Shapes, Unknown
from tf_gen.training.context import Run, values_in
from tf_gen.training.modes import Invocation


def _logged_flags(path: Path) -> dict[str, Any]:
    """The first line of the original's log. Older versions wrote other keys, so few are ever read."""
    try:
        with open(path, "rb") as file:
            return dict(json.loads(file.readline()))
    except (OSError, ValueError, TypeError):
        return {}


def settings_in(shapes: Shapes, scope: str, flags_log: Path) -> dict[str, Any] | None:
    """`scope` holds the first flow's variables, and `flags_log` starts with the original's flags."""
    pattern = re.compile(rf"(?:optim_A/)?{scope}/(.*?)(?:/ExponentialMovingAverage)?")
    weights = {found[1]: shape for key, shape in shapes.items() if (found := pattern.fullmatch(key))}
    if "0/0/f1/l_last/W" not in weights:
        return None
    steps = [name.split("/")[:2] for name in weights if name.endswith("/f1/l_1/W")]
    squeezed, logged = weights["0/0/actnorm_center/b"][-1], _logged_flags(flags_log)
    lu = "0/0/invconv/L" in weights
    mixing = (
        INVCONV
        if lu or "0/0/invconv/W" in weights
        else SHUFFLE
        if "0/0/shuffle/indices" in weights
        else REVERSE
    )
    shown = {
        "channels": squeezed // 4,
        "n_levels": len({level for level, _ in steps}),
        "depth": len({step for _, step in steps}),
        "width": weights["0/0/f1/l_2/W"][-1],
        "flow_permutation": mixing,
        "lu_decomposed": lu,
        "flow_coupling": int(weights["0/0/f1/l_last/W"][-1] == squeezed),
        "learntop": "prior/p/W" in weights,
        "ycond": "prior/y_emb/W" in weights,
        "classes": weights.get("prior/y_emb/W", (None,))[0],
        "n_bits_x": logged.get("n_bits_x", Unknown()),
    }
    if "classifier/W" in weights:
        shown["weight_y"] = logged.get("weight_y", Unknown(needed_to_load=False))
    if isinstance(size := logged.get("image_size"), int) and size > 0:
        shown["image_shape"] = (size, size, squeezed // 4)
    return shown


log = logging.getLogger(__name__)

TEMPERATURES = (0.0, 0.25, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0)
SHOWN_TEMPERATURE = 0.7
_TEST_BATCH = {64: 50, 32: 25, 16: 10, 8: 5, 4: 2}
Statistics = Callable[[Mapping[str, float]], Mapping[str, float]]


class Format(CheckpointFormat[FlowConfig]):
    CLASS_AXES = {
        "y_emb/W": 0,
        "y_emb/b": None,
        "y_emb/logs": None,
        "classifier/W": 1,
        "classifier/b": 1,
        "classifier/logs": 1,
    }
    TRAINING_SCOPES = ("model/classifier/",)

    def settings_in(self, shapes: Shapes, prefix: Path) -> dict[str, Any] | None:
        return settings_in(shapes, "model", prefix.parent / "train.txt")

    def weight_keys(self, keys: Collection[str], weights: str) -> dict[str, str]:
        if shadow_key("Variable") in keys:
            # The original's save_ema wrote the raw weights under the averages' names.
            return super().weight_keys(keys, "ema") if weights == "raw" else {}
        return super().weight_keys(keys, weights)

    def original_step(self, checkpoint: Checkpoint) -> int | None:
        counters = [
            key for key in ("Variable", shadow_key("Variable"), "optim_A/Variable") if key in checkpoint
        ]
        return round(float(checkpoint[counters[0]])) - 1 if counters else None


def write_grids(
    model: Any,
    folder: Path,
    stem: str,
    class_titles: Sequence[str],
    conditions: Callable[[np.ndarray], np.ndarray],
) -> Grid:
    """`<stem>_sample_<i>.png` for each temperature. Returns the grid at 0.7, or the nearest below it."""
    side = 4 if max(model.sample_size) > 64 else 10
    labels = np.arange(side * side) % side % model.classes if model.classes else None
    y, shown = None if labels is None else conditions(labels), None
    for number, temperature in enumerate(TEMPERATURES):
        try:
            images = model.sample(side * side, y, model.config.seed, temperature)
        except DivergenceError as error:
            if shown is None:
                raise
            log.warning("No grid at temperature %s. %s", temperature, error)
            continue
        save_picture(folder / f"{stem}_sample_{number}.png", tile(images, side))
        if temperature <= SHOWN_TEMPERATURE:
            titles = [] if labels is None else [class_titles[label] for label in labels[:side]]
            shown = Grid(images, f"samples at temperature {temperature:g}", titles)
    assert shown is not None
    return shown


def _earlier_lines(path: Path, before_epoch: int) -> list[str]:
    """What the original wrote before this run took over."""
    kept = []
    for text in path.read_text(errors="replace").splitlines()[1:] if path.is_file() else ():
        try:
            if int(json.loads(text)["epoch"]) < before_epoch:
                kept.append(text)
        except (ValueError, KeyError, TypeError):
            continue
    return kept


class Logs(Hook):
    """This hook writes train.txt and test.txt, and prints a line after each epoch at which the original did."""

    def __init__(self, run: Run, suffix: str, statistics: Statistics, criteria: set[str]) -> None:
        """`statistics` turns logged values into the original's; `criteria` choose the best epoch."""
        self._run, self._suffix, self._statistics, self._criteria = run, suffix, statistics, criteria
        self._training: Any = run.training
        self._flow = suffix.replace("_", ", flow ")
        self._batch = run.config.local_batch("n_batch_train")
        # The clocks at the end of the last epoch, and the steps since.
        self._since, self._steps = self._clocks(), 0

    def _clocks(self) -> np.ndarray:
        return np.array([self._run.seconds["evaluate"], self._run.seconds["pictures"], time.monotonic()])

    def _flags(self) -> dict[str, Any]:
        config, training = self._run.config, self._training
        towers, test_batch = training.towers.total, _TEST_BATCH.get(self._batch, self._batch)
        height, width, _ = config.image_shape
        n_test = min(len(training.data.test), config.n_test if config.n_test > 0 else len(training.data.test))
        return {
            **config.settings(),
            "image_size": height if height == width else -1,
            "n_test": n_test,
            "n_y": config.classes or PROBLEMS[config.problem].classes,
            "rnd_crop": config.problem == "lsun_realnvp",
            "local_batch_train": self._batch,
            "local_batch_test": test_batch,
            "local_batch_init": config.local_batch("n_batch_init"),
            "direct_iterator": PROBLEMS[config.problem].records is not None,
            "train_its": training.steps_per_epoch,
            "test_its": -(-n_test // (config.n_batch_train * towers)),
            "full_test_its": -(-n_test // (test_batch * towers)),
            "n_bins": config.n_bins,
            "top_shape": training.flows[0].code_shapes((height, width))[-1],
        }

    def _counts(self, step: int) -> dict[str, int]:
        training = self._training
        images = step * training.towers.total * self._batch
        return {"epoch": training.epoch_of(step), "n_processed": training.processed(step), "n_images": images}

    def _entry(self, step: int, values: Mapping[str, float], **timing: int) -> str:
        figures = {name: f"{x:.4f}" for name, x in self._statistics(values).items()}
        return json.dumps({**self._counts(step), **timing, **figures})

    def _write(self, loop: Loop) -> None:
        run, epochs = self._run, self._run.epochs(loop.step)
        first_epoch = self._training.epoch_of(
            min([loop.start + 1, *(line["step"] for line in run.reports[:1])])
        )
        train = [self._entry(x.step, x.train, train_time=int(x.time)) for x in epochs if x.is_whole]
        # An evaluation that only closed an earlier start of the run is left out.
        scored = (
            x for x in epochs if x.test and (x.step == loop.step or self._training.due(x.step).evaluate)
        )
        for name, entries in (("train", train), ("test", [self._entry(x.step, x.test) for x in scored])):
            path = run.folder.path / f"{name}{self._suffix}.txt"
            lines = [atomic.to_json(self._flags()), *_earlier_lines(path, first_epoch), *entries]
            atomic.write_text(path, "\n".join(lines) + "\n")

    def begin(self, loop: Loop) -> None:
        self._write(loop)
        self._since = self._clocks()

    def before_step(self, loop: Loop) -> None:
        self._close_epoch()

    def end(self, loop: Loop) -> None:
        self._close_epoch()

    def after_step(self, loop: Loop) -> None:
        run, line = self._run, self._run.line
        self._steps += 1
        if run.config.verbose:
            say(f"step {loop.step}{self._flow}: {self._figures(line, 'train_')}")
        if run.due.report or run.due.evaluate:
            self._write(loop)

    def _figures(self, line: Mapping[str, Any], prefix: str) -> str:
        """Name the original's figures, and leave out those that say nothing without a classifier."""
        figures = dict(self._statistics(values_in(line, prefix)))
        named = {"bits_per_dim": figures.pop("bits_x")}
        if self._run.config.has_classifier and not self._suffix:
            named |= {"label bits": figures["bits_y"], "error rate": figures["pred_loss"]}
        if figures["loss"] != named["bits_per_dim"]:
            named["loss"] = figures["loss"]
        return scores_text(named | ({"code loss": figures["code_loss"]} if self._suffix else {}))

    def _close_epoch(self) -> None:
        """This is not done in `after_step`, since the line holds the time of the samples, which a later hook draws."""
        line, training, now = self._run.line, self._training, self._clocks()
        if self._steps and values_in(line, "mean_"):
            if training.prints_at(training.epoch_of(line["step"])):
                self._print(line["step"], *(now - self._since))
            self._since, self._steps = now, 0

    def _print(self, step: int, testing: float, sampling: float, total: float) -> None:
        run, line, training = self._run, self._run.line, total - testing - sampling
        rate = self._steps * self._training.towers.total * self._batch / training
        counts, parts = self._counts(step), [f"train {self._figures(line, 'mean_')}"]
        if values_in(line, "test_"):
            best = " (the best so far)" if self._criteria & set(run.improved) else ""
            parts.append(f"test {self._figures(line, 'test_')}{best}")
        parts.append(f"{counts['n_images']} images seen, {rate:.1f} a second")
        parts.append(f"{training:.1f} s training, {testing:.1f} s testing, {sampling:.1f} s sampling")
        say(f"epoch {counts['epoch']}{self._flow}: {'; '.join(parts)}")


def run_mode(call: Invocation[Config]) -> None:
    model = call.open_model(call.source("model_best_loss.ckpt"))
    config, cluster = model.config, call.cluster
    call.claim(model, config.folder / "z.npy", config.folder / "x.npy")
    images = first_n_test(config, call.test_images(model, accepts_trained=True))

    def round_trip(rows: np.ndarray) -> dict[str, np.ndarray]:
        labels = images.conditions(rows)
        codes = model.statistics(images[rows], labels, model.noise(config.seed, rows, images.shape))["code"]
        return {"z": codes, "x": model.decode(codes, labels, images.shape[:2])}

    with model:
        found = cluster.map_shares(len(images), lambda rows: model.in_chunks(rows, round_trip, "encoding"))
    for name, array in found.items() if cluster.is_chief else ():
        outputs.write_arrays(config.folder / f"{name}.npy", array)
        log.info("Wrote %s, of shape %s.", config.folder / f"{name}.npy", array.shape)

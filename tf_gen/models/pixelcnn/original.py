"""What is known of the original: its checkpoints' variables, its log lines and its files."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from tf_gen import atomic, outputs
from tf_gen.checkpoints.checkpoint import Checkpoint
from tf_gen.checkpoints.folder import RunFolder
from tf_gen.inference.checkpoint_format import INITIAL_SHARE, CheckpointFormat
from tf_gen.inference.recognition import activation_in_graph
from tf_gen.models.pixelcnn.config import AutoregressiveConfig
from tf_gen.optim.optimizer import unnamed_key
from tf_gen.report.grids import tile, write_titled
from tf_gen.report.progress import say
from tf_gen.session.loop import Hook, Loop
from tf_gen.settings.config import Shapes
from tf_gen.training.context import Run


def weight_shapes(shapes: Shapes) -> dict[str, tuple[int, ...]]:
    """List the shapes under the weights' names within `model/`, also when a checkpoint has only their shadows."""
    own = {key.removeprefix("model/"): shape for key, shape in shapes.items() if key.startswith("model/")}
    return {key.removesuffix("/ExponentialMovingAverage"): shape for key, shape in own.items()}


def count_layers(weights: Shapes, kind: str) -> int:
    return sum(bool(re.fullmatch(rf"{kind}_\d+/V", name)) for name in weights)


def settings_of_layers(weights: Shapes, gated_conv: str, prefix: Path) -> dict[str, Any]:
    """What any network of these layers shows. `gated_conv` is the first convolution of a gated block."""
    _, _, padded_channels, filters = weights["conv2d_0/V"]
    doubled = weights[f"{gated_conv}/V"][2] == 2 * filters
    classes = weights.get("conditional_weights_0/hw", (None,))[0]
    return {
        "channels": padded_channels - 1,
        "nr_filters": filters,
        "resnet_nonlinearity": "concat_elu" if doubled else activation_in_graph(prefix, ("elu", "relu")),
        "class_conditional": classes is not None,
        "classes": classes,
    }


def settings_in(shapes: Shapes, prefix: Path) -> dict[str, Any] | None:
    weights = weight_shapes(shapes)
    repeats, rest = divmod(count_layers(weights, "conv2d") - 15, 24)
    dense = count_layers(weights, "dense")
    if repeats < 1 or rest or count_layers(weights, "deconv2d") != 4 or dense - 9 * repeats not in (5, 8):
        return None
    shown = {**settings_of_layers(weights, "conv2d_3", prefix), "nr_resnet": repeats}
    shown["energy_distance"] = dense - 9 * repeats == 8
    if not shown["energy_distance"]:
        shown["nr_logistic_mix"] = weights[f"dense_{dense - 1}/V"][-1] // (
            10 if shown["channels"] == 3 else 3
        )
    return shown


def adam_counter_index(checkpoint: Checkpoint) -> int | None:
    """The number of Adam's t among the unnamed variables: a conditional model's label vectors come first."""
    index = 0
    while checkpoint.shapes.get(unnamed_key(index), ()) != ():
        index += 1
    return index if unnamed_key(index) in checkpoint else None


class Format(CheckpointFormat[AutoregressiveConfig]):
    CLASS_AXES = {"/hw": 0}
    DEFAULT_WEIGHTS = "ema"

    def settings_in(self, shapes: Shapes, prefix: Path) -> dict[str, Any] | None:
        return settings_in(shapes, prefix)

    def original_step(self, checkpoint: Checkpoint) -> int | None:
        index = adam_counter_index(checkpoint)
        return None if index is None else round(float(checkpoint[unnamed_key(index)])) - 1

    def initial_share(self, checkpoint: Checkpoint) -> float:
        state = checkpoint.state
        if "memory" not in state or INITIAL_SHARE in state["memory"]:
            return super().initial_share(checkpoint)
        # Format 1 did not count it.
        recorded = RunFolder.around(checkpoint.prefix).read_record().get("settings", {})
        return float(recorded.get("polyak_decay", self.config_kind.polyak_decay) ** state["step"])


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

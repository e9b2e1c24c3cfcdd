"""What is known of the original: its checkpoints' variables, its log lines and its pictures."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from tf_gen import atomic
from tf_gen.checkpoints.checkpoint import Checkpoint
from tf_gen.data.transforms import with_channels
from tf_gen.inference.checkpoint_format import CheckpointFormat
from tf_gen.inference.recognition import activation_in_graph
from tf_gen.models.vae.architectures import AUTOENCODERS
from tf_gen.models.vae.config import NONLINEARITIES, Config
from tf_gen.models.vae.network import NETWORKS
from tf_gen.models.vae.pixels import Pixels
from tf_gen.optim.optimizer import unnamed_key
from tf_gen.report.grids import tile
from tf_gen.report.image_files import save_picture
from tf_gen.report.progress import say
from tf_gen.session.loop import Hook, Loop
from tf_gen.settings.config import Assumed, Shapes, Unknown
from tf_gen.training.context import Epoch, Run


def _network(shapes: Shapes, start: str) -> tuple[str, dict[str, list[tuple[int, ...]]]]:
    """The scope that begins with `start`, and its kernels' shapes by kind of layer, in creation order."""
    pattern = re.compile(rf"({start}\w*)/(conv2d_transpose|conv2d|deconv2d|dense)(?:_(\d+))?/(?:V|kernel)")
    found = sorted((x for x in map(pattern.fullmatch, shapes) if x), key=lambda x: int(x[3] or 0))
    kernels: dict[str, list[tuple[int, ...]]] = {}
    for match in found:
        kernels.setdefault(match[2], []).append(shapes[match[0]])
    return (found[0][1].partition("/")[2] if found else ""), kernels


def _pixels(width: int, channels: int, binary: bool) -> dict[str, Any]:
    mixture = {} if binary else {"nr_logistic_mix": width // (10 if channels == 3 else 3)}
    return {"channels": channels, **mixture}


def _stage(shapes: Shapes, filters: int) -> dict[str, Any]:
    """Which networks were trained shows in the shapes of Adam's unnamed variables."""
    slots = {shape for key, shape in shapes.items() if key.startswith("Variable_")}
    if not slots:
        return {"phase": Unknown(("pvae", "ce"))}
    autoencoder, reverse = any(x[:2] == (4, 4) and len(x) == 4 for x in slots), (2, 1, 5, filters) in slots
    return {"phase": "ce" if reverse else "pvae", "one_stage": autoencoder and reverse}


def _settings_of_the_release(shapes: Shapes) -> dict[str, Any] | None:
    encoder_scope, encoder = _network(shapes, "model/conv_encoder_")
    forward_scope, forward = _network(shapes, "model/forward_pixel_cnn_")
    kind = next((name for name, x in AUTOENCODERS.items() if x.encoder_scope == encoder_scope), None)
    shown: dict[str, Any] = {}
    if kind is not None:
        shown |= {"network_type": kind, "img_size": AUTOENCODERS[kind].img_size}
        shown["z_dim"] = encoder["dense"][0][1]
        if not forward:
            width = _network(shapes, "model/conv_decoder_")[1]["deconv2d"][-1][2]
            return {**shown, "model": "conv_vae", **_pixels(width, encoder["conv2d"][0][2] - 1, width == 1)}
    if not forward or (kind is None and encoder):
        return None
    (_, _, padded, filters), width, convs = forward["conv2d"][0], forward["dense"][-1][1], forward["conv2d"]
    shown |= {"nr_filters": filters, **_pixels(width, padded - 1, width == 1)}
    if kind is not None:
        return {**shown, "model": "pixel_vae", "nr_resnet": (len(convs) - 3) // 4, **_stage(shapes, filters)}
    return {
        **shown,
        "model": "bidirectional" if _network(shapes, "model/reverse_pixel_cnn_")[1] else "binary_pixelcnn",
        "network_type": "binary" if width == 1 else "large",
        "img_size": 28 if "_28_" in forward_scope else 32,
        "nr_resnet": (len(convs) - 15) // 24,
    }


def _with_nonlinearity(shown: dict[str, Any] | None, prefix: Path) -> dict[str, Any] | None:
    if shown is None:
        return None
    if shown["model"] == "binary_pixelcnn":  # Its script has no such flag.
        return {**shown, "nonlinearity": Assumed("elu")}
    return {**shown, "nonlinearity": activation_in_graph(prefix, NONLINEARITIES)}


def settings_in(shapes: Shapes, prefix: Path) -> dict[str, Any] | None:
    encoder = _network(shapes, "vae/inference_network")[1]
    try:
        if not encoder:
            return _with_nonlinearity(_settings_of_the_release(shapes), prefix)
        return {
            "model": "mse_vae",
            "img_size": 2 << len(encoder["conv2d"]),
            "channels": encoder["conv2d"][0][2],
            "z_dim": encoder["dense"][0][1] // 2,
        }
    except KeyError:  # the scopes are these, but a kind of layer is missing
        return None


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


class Format(CheckpointFormat[Config]):
    SCOPES = ("model/", "vae/")

    def settings_in(self, shapes: Shapes, prefix: Path) -> dict[str, Any] | None:
        return settings_in(shapes, prefix)

    def original_step(self, checkpoint: Checkpoint) -> int | None:
        counter = unnamed_key(0)
        return round(float(checkpoint[counter])) - 1 if checkpoint.shapes.get(counter) == () else None


def epoch_line(epoch: int, seconds: float, scores: Mapping[str, float]) -> str:
    return f"* epoch {epoch} {{{seconds:.2f}s}} -- " + "".join(f"{k}:{x:.3f}   " for k, x in scores.items())


def under_original_keys(config: Config, scores: Mapping[str, float]) -> dict[str, float]:
    if not NETWORKS[config.model].HAS_LIKELIHOOD:
        return {name: scores[name] for name in ("loss", "mse", "kld")}
    # The original's bits per dim leave out the KL term.
    scores = {**scores, "bits_per_dim": scores.get("reconstruction_bits_per_dim", scores["bits_per_dim"])}
    keys = [key for key in EVAL_KEYS if key != "mi" or config.model == "pixel_vae"]
    return {key: scores[EVAL_KEYS[key][0]] for key in keys if EVAL_KEYS[key][0] in scores}


def results_folder(config: Config) -> Path:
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
        if not NETWORKS[self._run.config.model].HAS_LIKELIHOOD:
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

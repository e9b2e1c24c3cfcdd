"""What is known of the original: its checkpoints' variables, its log lines and its files."""

from __future__ import annotations

import itertools
import json
import re
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from tf_gen import atomic
from tf_gen.checkpoints.checkpoint import Checkpoint
from tf_gen.errors import CheckpointError
from tf_gen.inference.checkpoint_format import CheckpointFormat
from tf_gen.metrics.inception import Inception
from tf_gen.metrics.protocols import PROTOCOLS
from tf_gen.metrics.scoring import Scorer
from tf_gen.models.mmd_gan import published
from tf_gen.models.mmd_gan.architecture import FIRST, LAST, Design
from tf_gen.models.mmd_gan.config import Config
from tf_gen.models.mmd_gan.mixture import Mixture
from tf_gen.models.mmd_gan.network import Networks
from tf_gen.report.grids import sprite
from tf_gen.report.image_files import save_picture
from tf_gen.report.progress import say, scores_text
from tf_gen.session.iterations import is_query_step, loss_line
from tf_gen.session.loop import Hook, Loop
from tf_gen.settings.config import Assumed, Shapes
from tf_gen.training.context import Run

# `SNGan.training` leaves the settings that give its checkpoints meaning beside them, under this name.
NOTE = "networks.json"
_WEIGHT = re.compile(
    r"(gen|dis)/[^/]+/(kernel/(c_)?kernel|bias/(c_)?bias|project/kernel|\w+/SN/in_rand"
    r"|BN/(scale|offset|BN/(gamma|beta|moving_mean|moving_variance)))"
)


def weights_among(shapes: Shapes) -> dict[str, tuple[int, ...]]:
    return {key: shape for key, shape in shapes.items() if _WEIGHT.fullmatch(key)}


def _layout(weights: Shapes) -> str | None:
    """Only arrays that are laid out like an image show it: their channels lie on axis 1 or on axis 3."""
    for key, shape in weights.items():
        if len(shape) == 4 and not key.endswith("kernel"):
            channels = weights.get("/".join([*key.split("/")[:2], "kernel/kernel"]), ())[-2:]
            first, last = (shape[axis] in channels for axis in (1, 3))
            if first != last:
                return FIRST if first else LAST
    return None


def _by_shapes(weights: Shapes) -> dict[str, Any]:
    shown: dict[str, Any] = {}
    if layout := _layout(weights):
        shown["image_format"] = layout
    for key, shape in weights.items():
        if key.endswith("in_rand") and len(weights.get(key.replace("SN/in_rand", "kernel"), ())) == 4:
            shown["spectral_norm_mode"] = "default" if len(shape) == 4 else "sn_paper"
        if key.endswith(("/c_kernel", "/c_bias", "/BN/scale", "/project/kernel")):
            shown["n_class"] = shape[0]
    return shown


def _built_in(weights: Shapes, layout: str, mode: str) -> dict[str, Any]:
    """The settings of the built-in networks that have exactly these variables, if there are any."""
    last = [shape for key, shape in weights.items() if re.fullmatch(r"dis/l\d+_s/kernel/kernel", key)]
    if len(last) != 1:
        return {}
    scores, image = last[0][-1], published.MNIST_SHAPE
    for name in published.PAPER_SIZES:
        if Design.of(published.paper_networks(name, scores, layout), layout, mode).variables() == weights:
            return {"architecture": Assumed(name), "d_enc": scores}
    for gen, dis in itertools.product(published.FORK_KEYS, repeat=2):
        if (
            Design.of(published.fork_networks(gen, dis, scores, image, layout), layout, mode).variables()
            == weights
        ):
            return {"architecture_gen_key": gen, "architecture_dis_key": dis, "d_enc": scores}
    return {}


def _note(prefix: Path) -> dict[str, Any]:
    path = prefix.parent / NOTE
    try:
        return dict(json.loads(path.read_bytes())) if path.is_file() else {}
    except (ValueError, TypeError) as error:
        raise CheckpointError(
            f"{path} is damaged ({error}). Delete it, and name the architecture."
        ) from error


def settings_in(shapes: Shapes, prefix: Path) -> dict[str, Any] | None:
    weights = weights_among(shapes)
    if not any(re.fullmatch(r"gen/[^/]+/kernel/kernel", key) for key in weights):
        return None
    shown = _by_shapes(weights)
    if note := _note(prefix):
        return {**note, **shown}
    layout, mode = shown.get("image_format", FIRST), shown.get("spectral_norm_mode", "default")
    assumed = {"image_format": Assumed(FIRST), "weight_initializer": Assumed("default")}
    return {**assumed, **_built_in(weights, layout, mode), **shown}


def check_fit(
    design: Design, shapes: Shapes, prefix: Path, recorded: Mapping[str, Any], allow_more: bool = False
) -> None:
    """A dense layer has the same shape in both layouts, so shapes alone would let a wrong one through."""
    weights = weights_among(shapes)
    known = {**_note(prefix), **recorded, **_by_shapes(weights)}
    for name in ("image_format", "spectral_norm_mode"):
        if known.get(name, getattr(design, name)) != getattr(design, name):
            raise CheckpointError(
                f"{prefix} was made with {known[name]}, not {getattr(design, name)} "
                f"(see --{name}, or FLAGS.{name.upper()})."
            )
    wanted = design.variables()
    unfit = (key for key, shape in wanted.items() if weights.get(key) != shape)
    odd = next(unfit, None if allow_more else min(weights.keys() - wanted.keys(), default=None))
    if odd is not None:
        there, here = (list(x[odd]) if odd in x else "absent" for x in (weights, wanted))
        raise CheckpointError(
            f"{prefix} does not fit these networks: {odd} is {there} in it, and {here} in them. "
            "Give the architecture that it was trained with (--architecture FILE.json)"
            + ("." if odd in wanted else ", or --ignore_unused.")
        )


SPRITE_SIDE = 20


def check_checkpoint(design: Design, checkpoint: Checkpoint, allow_more: bool = False) -> None:
    recorded = checkpoint.state.get("settings", {})
    check_fit(design, checkpoint.shapes, checkpoint.prefix, recorded, allow_more)


class Format(CheckpointFormat[Config]):
    """The design lists the variables of the stock networks only, so a variant's are found by their scopes."""

    SCOPES = ("gen/", "dis/")

    def settings_in(self, shapes: Shapes, prefix: Path) -> dict[str, Any] | None:
        return settings_in(shapes, prefix)

    def weight_keys(self, keys: Collection[str], weights: str) -> dict[str, str]:
        if self.network_kind is not Networks:
            return super().weight_keys(keys, weights)
        return {key: key for key in weights_among(dict.fromkeys(keys, ())) if weights == "raw"}

    def original_step(self, checkpoint: Checkpoint) -> int | None:
        return int(checkpoint["global_step"]) if "global_step" in checkpoint else None

    def check_fit(self, config: Config, checkpoint: Checkpoint) -> None:
        if self.network_kind is Networks:
            check_checkpoint(config.design, checkpoint, config.ignore_unused)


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

"""What is known of the original: its log lines, and its modes I2L, L2I and ImgGen."""

from __future__ import annotations

import logging
import math
import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from tf_gen import atomic
from tf_gen.checkpoints import catalog
from tf_gen.checkpoints.checkpoint import write_checkpoint
from tf_gen.models.dual.config import Config
from tf_gen.models.dual.data import KEPT_NAME
from tf_gen.models.dual.network import SCOPE
from tf_gen.models.pixelcnn import original as pixelcnn_original
from tf_gen.models.pixelcnn.model import Model
from tf_gen.report.progress import say
from tf_gen.session.loop import Hook, Loop
from tf_gen.settings.config import Shapes
from tf_gen.training.context import Run, original_test_values
from tf_gen.training.modes import Invocation


class Format(pixelcnn_original.Format):
    SCOPES = ("model/", f"{SCOPE}/")

    def settings_in(self, shapes: Shapes, prefix: Path) -> dict[str, Any] | None:
        shown = super().settings_in(shapes, prefix)
        if shown is None or "I2L/logit/DW" not in shapes or shown.pop("energy_distance"):
            return None
        units = sum(bool(re.fullmatch(r"I2L/unit_1_\d+/sub1/conv1/DW", key)) for key in shapes)
        return {**shown, "resnet_units": units, "use_wide_resnet": shapes["I2L/logit/DW"][0] > 64}

    def weight_keys(self, keys: Collection[str], weights: str) -> dict[str, str]:
        only_in_training = ("/biased", "/local_step", "/global_step")
        return super().weight_keys([key for key in keys if not key.endswith(only_in_training)], weights)


def classifier_line(scores: Mapping[str, float]) -> str:
    return f"[I2L] test_nll={scores['cross_entropy']:.4f},test_acc={scores['accuracy']:.6f}"


def generator_line(scores: Mapping[str, float]) -> str:
    return f"testnll={scores['bits_per_dim']:.6f}"


class Opening(Hook):
    """Keeps the computed marginal scores, and the state after the init and the warm starts."""

    def __init__(self, run: Run) -> None:
        self._run = run

    def begin(self, loop: Loop) -> None:
        run, start = self._run, self._run.folder.path / "params_stealt_models.ckpt"
        training: Any = run.training
        if run.config.lm_model:
            atomic.write_arrays(run.folder.path / KEPT_NAME, training.marginal_bits)
        if loop.step == 0 and not run.config.load_params and not catalog.exists(start):
            write_checkpoint(start, training.checkpoint_arrays(run.session), run.saved_state(0))


class ProgressLines(Hook):
    def __init__(self, run: Run) -> None:
        self._run = run

    def after_step(self, loop: Loop) -> None:
        run, values = self._run, loop.result
        training: Any = run.training
        if (loop.step - 1) % run.config.show_interval == 0:
            batch = training.examples(training.order.indices(training.towers.draw - 1))
            averaged = (
                training.model(run.session, "ema").bits_per_dim(batch["images"], batch["labels"]).mean()
            )
            say(
                f"iter={loop.step - 1}, I2L={values['cross_entropy']:.4f}, "
                f"L2I={values['bits_per_dim']:.4f}/{averaged:.4f}, Consistent={values['consistent']:.4f}, "
                f"Overall_I2L={values['cost_I2L']:.4f}, Overall_L2I={values['cost_L2I']:.4f}"
            )
        if run.due.evaluate:
            scores = original_test_values(run.line)
            say(f"{classifier_line(scores)}\n{generator_line(scores)}")


log = logging.getLogger(__name__)


def run_mode(call: Invocation[Config]) -> None:
    with call.open_model(call.source()) as model:
        config, cluster = model.config, call.cluster
        if config.mode == "ImgGen":
            call.claim(model, path := config.folder / f"{config.data_set}_sample0.png")
            if cluster.is_chief:
                count = math.isqrt(config.batch_size * config.nr_gpu) ** 2
                pixelcnn_original.write_figure(
                    path, model.sample_floats(count, seed=config.seed), config.data_set
                )
                log.info("Wrote %s.", path)
            return
        images = call.test_images(model)

        def score(rows: np.ndarray) -> dict[str, np.ndarray]:
            if config.mode == "I2L":
                return model.score_classifier(images, rows)
            return Model.score(model, images, rows, config.seed)

        found = cluster.map_shares(len(images), lambda rows: model.in_chunks(rows, score, "scoring"))
    if cluster.is_chief:
        means = {name: float(values.mean()) for name, values in found.items()}
        say(classifier_line(means) if config.mode == "I2L" else generator_line(means))

"""Training two Glows in one simultaneous step."""

from __future__ import annotations

import functools
import logging
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import ClassVar

import numpy as np

from tf_gen.compat import Operation, Tensor, tf
from tf_gen.models.glow import original
from tf_gen.models.glow.training import FlowTraining
from tf_gen.models.glow_joint.config import DOMAINS, Config
from tf_gen.models.glow_joint.loss import GUARD, joint_statistics
from tf_gen.models.glow_joint.model import Model
from tf_gen.models.glow_joint.original import run_mode
from tf_gen.nn.randomness import Randomness
from tf_gen.report.grids import Grid
from tf_gen.session.loop import Hook
from tf_gen.training.context import Run

log = logging.getLogger(__name__)


def statistics_of(domain: str, values: Mapping[str, float]) -> dict[str, float]:
    """One domain's five figures, in the original's order."""
    own = {name: values[f"{name}_{domain}"] for name in ("loss", "bits_x")}
    return {**own, "bits_y": 0.0, "pred_loss": 1.0, "code_loss": values["code_loss"]}


class Training(FlowTraining[Config]):
    MODEL: ClassVar[type[Model]] = Model
    RUN_MODE = run_mode
    SCOPES: ClassVar[Mapping[str, str]] = {f"model_{domain}": f"optim_{domain}/" for domain in DOMAINS}
    GUARD: ClassVar[float] = GUARD
    CRITERIA: ClassVar[tuple[str, ...]] = ("loss_A", "loss_B")

    @classmethod
    def seed_checkpoint(cls, config: Config) -> Path | None:
        paths = {config.restore_path_A, config.restore_path_B} - {""}
        if len(paths) > 1:
            log.warning(
                "Each file holds both flows, so everything comes from --restore_path_B, as in the original."
            )
        return Path(config.restore_path_B or config.restore_path_A) if paths else None

    def objective(
        self, inputs: Mapping[str, Tensor], random: Randomness, mode: int, init: list[Operation] | None = None
    ) -> tuple[Tensor, dict[str, Tensor]]:
        pairs, labels = inputs["images"], inputs.get("labels")
        found = joint_statistics(
            self.flows, pairs, [labels, labels], random.uniform("noise", pairs.shape), mode, init
        )
        means = {name: tf.reduce_mean(values) for name, values in found.items()}
        total = means.pop("total")
        custom_losses = self.custom_losses(
            {"loss": total}, **inputs, **found, network=self.flows, random=random
        )
        return custom_losses.get("loss", total), {**means, **custom_losses}

    def legacy_names(self, run: Run, step: int) -> Sequence[str]:
        """Each file holds both flows."""
        return [f"model_{domain}_best_loss.ckpt" for domain in DOMAINS if f"loss_{domain}" in run.improved]

    def hooks(self, run: Run) -> Sequence[Hook]:
        return [
            original.Logs(run, f"_{x}", functools.partial(statistics_of, x), {f"loss_{x}"}) for x in DOMAINS
        ]

    def make_pictures(self, run: Run, step: int) -> Grid:
        model, stem = self.model(run.session), f"epoch_{self.epoch_of(step)}"
        a, b = (
            original.write_grids(
                model.domain(x), run.folder.path, f"{x}_{stem}", self.class_titles, self.shown_conditions
            )
            for x in DOMAINS
        )
        side = math.isqrt(len(a.images))
        beside = np.concatenate([x.images.reshape(side, side, *x.images.shape[1:]) for x in (a, b)], axis=1)
        titles = [f"{name} {title}" for name, x in zip(DOMAINS, (a, b)) for title in x.titles or [""] * side]
        return Grid(beside.reshape(-1, *a.images.shape[1:]), f"A's {a.caption}; B's {b.caption}", titles)

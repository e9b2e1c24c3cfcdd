"""Pairs of images. Each pair is one image, with the channels of domain A and then those of B."""

from __future__ import annotations

import dataclasses
import logging
from pathlib import Path

import numpy as np

from tf_gen.data.image_set import Dataset
from tf_gen.data.options import ReadOptions
from tf_gen.data.pairs import open_paired
from tf_gen.data.reading import SAMPLE
from tf_gen.data.sources import missing
from tf_gen.data.splits import TrainingData
from tf_gen.errors import SettingError
from tf_gen.models.glow import data as glow
from tf_gen.models.glow.config import FlowConfig
from tf_gen.models.glow.data import open_problem, side_of
from tf_gen.models.glow_joint.config import Config

log = logging.getLogger(__name__)


def open_pairs(
    config: FlowConfig, source: str | None, partner: str | None, options: ReadOptions | None
) -> Dataset:
    """Digits and the built-in images are paired with their negatives."""
    if partner is None and (source == SAMPLE or config.problem in ("mnist", "fashion_mnist")):
        single = open_problem(config, source, options)
        return single.mapped(lambda images: images.mapped(lambda x: np.concatenate([x, 255 - x], axis=-1)))
    if source is None and config.problem != "edges2shoes":
        raise SettingError(f"--problem {config.problem} has no pairs. Use mnist, edges2shoes, or --data.")
    if side := side_of(config, source):
        options = (
            options
            if options and options.size
            else dataclasses.replace(options or ReadOptions(), size=(side, side))
        )
    # The original reads ../edges2shoes_32, and ignores --data_dir.
    places = [config.data_dir] if config.data_dir else ["../edges2shoes_32", "data/edges2shoes_32"]
    source = source or next((x for x in places if Path(x).expanduser().exists()), None)
    if source is None:
        raise missing("glow_joint edges2shoes", places[-1])
    return open_paired(source, partner, options)


class Data(glow.Data):
    config: Config

    DOMAINS = 2

    def open(self, source: str | None, options: ReadOptions | None = None) -> Dataset:
        config = self.config
        return open_pairs(config, source, config.data_B if source == config.data else None, options)

    def fitted_config(self, data: TrainingData) -> FlowConfig:
        config = self.config
        for ignored, reason in (
            (config.optimizer != "adamax", "--optimizer has no effect: joint Glow always uses adamax"),
            (config.weight_y > 0, "--weight_y has no effect: joint Glow has no classifier"),
            (config.flip_color, "--flip_color has no effect"),
            (
                config.code_loss_fn == "l1" and "code" in config.code_loss_type,
                "--code_loss_fn applies to B_all only",
            ),
            (
                config.joint_train and config.code_loss_type == "B_all",
                "B_all has no gradient; B_all_float trains",
            ),
        ):
            if ignored:
                log.warning("%s.", reason)
        if config.ycond:
            data.count_classes("--ycond", config.classes)  # Pairs take no vectors.
        return super().fitted_config(data).replace(optimizer="adamax")

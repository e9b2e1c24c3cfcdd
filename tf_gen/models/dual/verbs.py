"""`train_dual --mode I2L`, `L2I` and `ImgGen`: test one network, or sample."""

from __future__ import annotations

import logging
import math

import numpy as np

from tf_gen.models.dual.original_files import classifier_line, generator_line
from tf_gen.models.pixelcnn import inference
from tf_gen.models.pixelcnn.original_files import write_figure
from tf_gen.report.progress import say
from tf_gen.training.modes import Invocation

log = logging.getLogger(__name__)


def run(call: Invocation) -> None:
    with call.open_model(call.source()) as model:
        config, cluster = model.config, call.cluster
        if config.mode == "ImgGen":
            call.claim(model, path := config.folder / f"{config.data_set}_sample0.png")
            if cluster.is_chief:
                count = math.isqrt(config.batch_size * config.nr_gpu) ** 2
                write_figure(path, model.sample_floats(count, seed=config.seed), config.data_set)
                log.info("Wrote %s.", path)
            return
        images = call.test_images(model)

        def score(rows: np.ndarray) -> dict[str, np.ndarray]:
            if config.mode == "I2L":
                return model.score_classifier(images, rows)
            return inference.Model.score(model, images, rows, config.seed)

        found = cluster.map_shares(len(images), lambda rows: model.in_chunks(rows, score, "scoring"))
    if cluster.is_chief:
        means = {name: float(values.mean()) for name, values in found.items()}
        say(classifier_line(means) if config.mode == "I2L" else generator_line(means))

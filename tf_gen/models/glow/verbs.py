"""`train_glow --inference`: the test set's codes and reconstructions."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from typing import Any

import numpy as np

from tf_gen import atomic
from tf_gen.data.image_set import ImageSet
from tf_gen.inference.recognition import trained_model
from tf_gen.models.glow import data as problems
from tf_gen.models.glow.inference import Model
from tf_gen.parallel.cluster import Cluster

log = logging.getLogger(__name__)


def open_test_set(model: Any, cluster: Cluster) -> ImageSet:
    config = model.config
    images = cluster.chief_first(lambda: config.open_data(config.data)).split()
    size = images.shape[:2] if config.image_size < 0 else (config.image_size,) * 2
    return problems.test_images(config.replace(image_shape=size), images)


def run(config: Any, settings: Mapping[str, Any], cluster: Cluster) -> None:
    model = trained_model(Model, config, settings, cluster, "model_best_loss.ckpt")
    images = open_test_set(model, cluster)

    def round_trip(rows: np.ndarray) -> dict[str, np.ndarray]:
        labels = None if images.labels is None else images.labels[rows]
        codes = model.statistics(images[rows], labels, model.noise(config.seed, rows, images.shape))["code"]
        return {"z": codes, "x": model.decode(codes, labels)}

    with model:
        found = cluster.map_shares(len(images), lambda rows: model.in_chunks(rows, round_trip, "encoding"))
    for name, array in found.items() if cluster.is_chief else ():
        atomic.write_arrays(config.folder / f"{name}.npy", array)
        log.info("Wrote %s, of shape %s.", config.folder / f"{name}.npy", array.shape)

"""`train_glow --inference`: the test set's codes and reconstructions."""

from __future__ import annotations

import logging

import numpy as np

from tf_gen import outputs
from tf_gen.models.glow.data import first_n_test
from tf_gen.training.modes import Invocation

log = logging.getLogger(__name__)


def run(call: Invocation) -> None:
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

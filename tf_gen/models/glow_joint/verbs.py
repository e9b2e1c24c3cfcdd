"""`train_glow_joint --inference`: the test set's codes, and its translations both ways."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from tf_gen import atomic
from tf_gen.inference.recognition import trained_model
from tf_gen.models.glow.verbs import open_test_set
from tf_gen.models.glow_joint.config import DOMAINS
from tf_gen.models.glow_joint.inference import Model
from tf_gen.models.glow_joint.objective import LAST_ENTRIES
from tf_gen.parallel.cluster import Cluster
from tf_gen.report.image_files import save_images
from tf_gen.report.progress import say

SHEET_SIDE = 10


def run(config: Any, settings: Mapping[str, Any], cluster: Cluster) -> None:
    model = trained_model(Model, config, settings, cluster, "model_B_best_loss.ckpt")
    pairs = open_test_set(model, cluster)
    labels = np.zeros(len(pairs), np.int32) if pairs.labels is None else pairs.labels

    def encode(rows: np.ndarray) -> dict[str, np.ndarray]:
        codes = {}
        for domain, images in zip(DOMAINS, np.split(pairs[rows], 2, axis=-1)):
            flow = model.domain(domain)
            codes[domain] = flow.statistics(
                images, labels[rows], flow.noise(config.seed, rows, images.shape[1:])
            )["code"]
        return codes

    with model:
        codes = cluster.map_shares(len(pairs), lambda rows: model.in_chunks(rows, encode, "encoding"))
        if not cluster.is_chief:
            return
        shown = slice(SHEET_SIDE**2)
        for source, target in (DOMAINS, DOMAINS[::-1]):
            atomic.write_arrays(config.folder / f"z_{source}.npy", codes[source])
            translated = model.decode(codes[source][shown], labels[shown], target)
            save_images(str(config.folder / f"{source}2{target}.png"), translated, SHEET_SIDE, gap=0)
    squares = np.square(codes["A"] - codes["B"])
    whole, top = squares.mean(), squares[:, -LAST_ENTRIES:].mean()
    say(f"Mean squared code difference: {whole:.4f}; over the last {LAST_ENTRIES} entries: {top:.4f}")

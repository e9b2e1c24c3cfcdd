"""`train_glow_joint --inference`: the test set's codes, and its translations both ways."""

from __future__ import annotations

from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np

from tf_gen import outputs
from tf_gen.inference.checkpoint_format import CheckpointFormat
from tf_gen.models.glow import original
from tf_gen.models.glow.data import first_n_test
from tf_gen.models.glow_joint.config import DOMAINS, Config
from tf_gen.models.glow_joint.loss import LAST_ENTRIES
from tf_gen.report.image_files import save_images
from tf_gen.report.progress import say
from tf_gen.settings.config import Shapes
from tf_gen.training.modes import Invocation

GRID_SIDE = 10


class Format(original.Format):
    SCOPES = ("model_A/", "model_B/")

    def settings_in(self, shapes: Shapes, prefix: Path) -> dict[str, Any] | None:
        return original.settings_in(shapes, "model_A", prefix.parent / "train_A.txt")

    def weight_keys(self, keys: Collection[str], weights: str) -> dict[str, str]:
        # The averages lie under the scope of their optimizer.
        stored = {key.removeprefix("optim_A/").removeprefix("optim_B/"): key for key in keys}
        found = CheckpointFormat.weight_keys(self, stored, weights)
        return {name: stored[key] for name, key in found.items()}


def run_mode(call: Invocation[Config]) -> None:
    model = call.open_model(call.source("model_B_best_loss.ckpt"))
    config, cluster = model.config, call.cluster
    call.claim(model, *(config.folder / name for name in ("z_A.npy", "z_B.npy", "A2B.png", "B2A.png")))
    pairs = first_n_test(config, call.test_images(model, accepts_trained=True))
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
        shown = slice(GRID_SIDE**2)
        for source, target in (DOMAINS, DOMAINS[::-1]):
            outputs.write_arrays(config.folder / f"z_{source}.npy", codes[source])
            translated = model.decode(codes[source][shown], labels[shown], target, pairs.shape[:2])
            save_images(str(config.folder / f"{source}2{target}.png"), translated, GRID_SIDE, gap=0)
    squares = np.square(codes["A"] - codes["B"])
    whole, top = squares.mean(), squares[:, -LAST_ENTRIES:].mean()
    say(f"Mean squared code difference: {whole:.4f}; over the last {LAST_ENTRIES} entries: {top:.4f}")

"""What a checkpoint's variables show about its network."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from tf_gen.models.pixelcnn import original
from tf_gen.models.pixelcnn.original import count_layers, settings_of_layers, weight_shapes
from tf_gen.models.pixelsnail.config import MODELS
from tf_gen.settings.config import Assumed, Shapes, Unknown

_DENSE_IN_A_BLOCK = 9


def settings_in(shapes: Shapes, prefix: Path) -> dict[str, Any] | None:
    if plain := original.settings_in(shapes, prefix):
        return None if plain.pop("energy_distance") else {**plain, "model": "pxpp"}
    weights = weight_shapes(shapes)
    dense, convolutions = count_layers(weights, "dense"), count_layers(weights, "conv2d")
    if dense <= _DENSE_IN_A_BLOCK or count_layers(weights, "deconv2d") or "conv2d_2/g" not in weights:
        return None
    # The per-channel head adds four dense layers and four convolutions for each later colour.
    blocks, later = divmod(dense - 1, _DENSE_IN_A_BLOCK)
    shown = settings_of_layers(weights, "conv2d_2", prefix)
    names = [name for name, x in MODELS.items() if x.blocks and x.per_channel == bool(later)]
    fitting = [name for name in names if MODELS[name].blocks == blocks]
    names, outputs = fitting or names, weights[f"dense_{dense - 1}/V"][-1]
    if shown["channels"] == 1:  # with one channel the two heads are one
        names = [name for name in MODELS if name.startswith(tuple(names))]
    # Pooling has no variables. With the same pooling, these models compute the same.
    poolings = {MODELS[name].pooling for name in names}
    return {
        **shown,
        "model": Unknown(names) if len(poolings) > 1 else Assumed(names[0], names),
        "nr_blocks": None if fitting else blocks,
        "nr_resnet": (convolutions - 2 - later) // (2 * blocks),
        "nr_logistic_mix": outputs // (10 if shown["channels"] == 3 and not later else 3),
    }


class Format(original.Format):
    def settings_in(self, shapes: Shapes, prefix: Path) -> dict[str, Any] | None:
        return settings_in(shapes, prefix)

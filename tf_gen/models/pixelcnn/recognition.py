"""What a checkpoint's variables show about its network."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

from tf_gen.inference.recognition import activation_in_graph
from tf_gen.settings.config import Shapes


def weight_shapes(shapes: Shapes) -> dict[str, tuple[int, ...]]:
    """List the shapes under the weights' names within `model/`, also when a checkpoint has only their shadows."""
    own = {key.removeprefix("model/"): shape for key, shape in shapes.items() if key.startswith("model/")}
    return {key.removesuffix("/ExponentialMovingAverage"): shape for key, shape in own.items()}


def count_layers(weights: Shapes, kind: str) -> int:
    return sum(bool(re.fullmatch(rf"{kind}_\d+/V", name)) for name in weights)


def settings_of_layers(weights: Shapes, gated_conv: str, prefix: Path) -> dict[str, Any]:
    """What any network of these layers shows. `gated_conv` is the first convolution of a gated block."""
    _, _, padded_channels, filters = weights["conv2d_0/V"]
    doubled = weights[f"{gated_conv}/V"][2] == 2 * filters
    classes = weights.get("conditional_weights_0/hw", (None,))[0]
    return {
        "channels": padded_channels - 1,
        "nr_filters": filters,
        "resnet_nonlinearity": "concat_elu" if doubled else activation_in_graph(prefix, ("elu", "relu")),
        "class_conditional": classes is not None,
        "classes": classes,
    }


def settings_in(shapes: Shapes, prefix: Path) -> dict[str, Any] | None:
    weights = weight_shapes(shapes)
    repeats, rest = divmod(count_layers(weights, "conv2d") - 15, 24)
    dense = count_layers(weights, "dense")
    if repeats < 1 or rest or count_layers(weights, "deconv2d") != 4 or dense - 9 * repeats not in (5, 8):
        return None
    shown = {**settings_of_layers(weights, "conv2d_3", prefix), "nr_resnet": repeats}
    shown["energy_distance"] = dense - 9 * repeats == 8
    if not shown["energy_distance"]:
        shown["nr_logistic_mix"] = weights[f"dense_{dense - 1}/V"][-1] // (
            10 if shown["channels"] == 3 else 3
        )
    return shown

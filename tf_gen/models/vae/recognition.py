"""What a checkpoint's variables show about its model."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

from tf_gen.inference.recognition import activation_in_graph
from tf_gen.models.vae.architectures import AUTOENCODERS
from tf_gen.models.vae.config import NONLINEARITIES
from tf_gen.settings.config import Assumed, Shapes, Unknown


def _network(shapes: Shapes, start: str) -> tuple[str, dict[str, list[tuple[int, ...]]]]:
    """The scope that begins with `start`, and its kernels' shapes by kind of layer, in creation order."""
    pattern = re.compile(rf"({start}\w*)/(conv2d_transpose|conv2d|deconv2d|dense)(?:_(\d+))?/(?:V|kernel)")
    found = sorted((x for x in map(pattern.fullmatch, shapes) if x), key=lambda x: int(x[3] or 0))
    kernels: dict[str, list[tuple[int, ...]]] = {}
    for match in found:
        kernels.setdefault(match[2], []).append(shapes[match[0]])
    return (found[0][1].partition("/")[2] if found else ""), kernels


def _pixels(width: int, channels: int, binary: bool) -> dict[str, Any]:
    mixture = {} if binary else {"nr_logistic_mix": width // (10 if channels == 3 else 3)}
    return {"channels": channels, **mixture}


def _stage(shapes: Shapes, filters: int) -> dict[str, Any]:
    """Which networks were trained shows in the shapes of Adam's unnamed variables."""
    slots = {shape for key, shape in shapes.items() if key.startswith("Variable_")}
    if not slots:
        return {"phase": Unknown(("pvae", "ce"))}
    autoencoder, reverse = any(x[:2] == (4, 4) and len(x) == 4 for x in slots), (2, 1, 5, filters) in slots
    return {"phase": "ce" if reverse else "pvae", "one_stage": autoencoder and reverse}


def _settings_of_the_release(shapes: Shapes) -> dict[str, Any] | None:
    encoder_scope, encoder = _network(shapes, "model/conv_encoder_")
    forward_scope, forward = _network(shapes, "model/forward_pixel_cnn_")
    kind = next((name for name, x in AUTOENCODERS.items() if x.encoder_scope == encoder_scope), None)
    shown: dict[str, Any] = {}
    if kind is not None:
        shown |= {"network_type": kind, "img_size": AUTOENCODERS[kind].img_size}
        shown["z_dim"] = encoder["dense"][0][1]
        if not forward:
            width = _network(shapes, "model/conv_decoder_")[1]["deconv2d"][-1][2]
            return {**shown, "model": "conv_vae", **_pixels(width, encoder["conv2d"][0][2] - 1, width == 1)}
    if not forward or (kind is None and encoder):
        return None
    (_, _, padded, filters), width, convs = forward["conv2d"][0], forward["dense"][-1][1], forward["conv2d"]
    shown |= {"nr_filters": filters, **_pixels(width, padded - 1, width == 1)}
    if kind is not None:
        return {**shown, "model": "pixel_vae", "nr_resnet": (len(convs) - 3) // 4, **_stage(shapes, filters)}
    return {
        **shown,
        "model": "bidirectional" if _network(shapes, "model/reverse_pixel_cnn_")[1] else "binary_pixelcnn",
        "network_type": "binary" if width == 1 else "large",
        "img_size": 28 if "_28_" in forward_scope else 32,
        "nr_resnet": (len(convs) - 15) // 24,
    }


def _with_nonlinearity(shown: dict[str, Any] | None, prefix: Path) -> dict[str, Any] | None:
    if shown is None:
        return None
    if shown["model"] == "binary_pixelcnn":  # Its script has no such flag.
        return {**shown, "nonlinearity": Assumed("elu")}
    return {**shown, "nonlinearity": activation_in_graph(prefix, NONLINEARITIES)}


def settings_in(shapes: Shapes, prefix: Path) -> dict[str, Any] | None:
    encoder = _network(shapes, "vae/inference_network")[1]
    try:
        if not encoder:
            return _with_nonlinearity(_settings_of_the_release(shapes), prefix)
        return {
            "model": "mse_vae",
            "img_size": 2 << len(encoder["conv2d"]),
            "channels": encoder["conv2d"][0][2],
            "z_dim": encoder["dense"][0][1] // 2,
        }
    except KeyError:  # the scopes are these, but a kind of layer is missing
        return None

"""The tables of encoder and decoder layers, and what a checkpoint's variables show of them."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any, NamedTuple

from tf_gen.settings.config import Assumed, Shapes


class Conv(NamedTuple):
    channels: int
    size: int = 4
    stride: int = 2
    padding: str = "SAME"


def _valid(channels: int) -> Conv:
    return Conv(channels, 4, 1, "VALID")


@dataclass(frozen=True)
class Autoencoder:
    img_size: int
    encoder_scope: str
    encoder: tuple[Conv, ...]
    heads_normalised: bool
    decoder_scope: str
    # The decoder starts with a dense layer as wide as the encoder's last.
    decoder: tuple[Conv, ...]
    # Of a decoder that gives the pixels' parameters itself, where the original has one.
    pixel_decoder_scope: str | None


# By `network_type`.
AUTOENCODERS = {
    "large": Autoencoder(
        32,
        "conv_encoder_32_large_bn_0",
        (Conv(32, 1, 1), Conv(64), Conv(128), Conv(256), _valid(512)),
        True,
        "conv_decoder_32_large_0",
        (_valid(256), Conv(128), Conv(64), Conv(32)),
        "conv_decoder_32_large_mixture_logistic_0",
    ),
    "small": Autoencoder(
        32,
        "conv_encoder_32_0",
        (Conv(64), Conv(128), Conv(128), _valid(256)),
        False,
        "conv_decoder_32_0",
        (_valid(128), Conv(128), Conv(64), Conv(32)),
        None,
    ),
    "binary": Autoencoder(
        28,
        "conv_encoder_28_binary_0",
        (Conv(32, 1, 1), Conv(64), Conv(64), _valid(128), _valid(128)),
        True,
        "conv_decoder_28_binary_0",
        (_valid(128), _valid(64), Conv(64), Conv(32)),
        "conv_decoder_28_binary_0",
    ),
}


def squared_error_layers(img_size: int) -> tuple[list[Conv], list[Conv]]:
    """Encoder and decoder of `mse_vae`: the original's at 64 and 128, and by the same rule at other sizes."""
    halvings = [Conv(32 << level, 5) for level in range(img_size.bit_length() - 3)]
    middle = _valid(2 * halvings[-1].channels)
    return [*halvings, middle], [middle, *reversed(halvings)]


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
        return {"phase": Assumed("ce")}
    autoencoder, reverse = any(x[:2] == (4, 4) and len(x) == 4 for x in slots), (2, 1, 5, filters) in slots
    return {"phase": "ce" if reverse else "pvae", "one_stage": autoencoder and reverse}


def _shown_by_release(shapes: Shapes) -> dict[str, Any] | None:
    encoder_scope, encoder = _network(shapes, "model/conv_encoder_")
    forward_scope, forward = _network(shapes, "model/forward_pixel_cnn_")
    kind = next((name for name, x in AUTOENCODERS.items() if x.encoder_scope == encoder_scope), None)
    shown: dict[str, Any] = {"nonlinearity": Assumed("elu")}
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


def shown_by(shapes: Shapes) -> dict[str, Any] | None:
    encoder = _network(shapes, "vae/inference_network")[1]
    try:
        if not encoder:
            return _shown_by_release(shapes)
        return {
            "model": "mse_vae",
            "img_size": 2 << len(encoder["conv2d"]),
            "channels": encoder["conv2d"][0][2],
            "z_dim": encoder["dense"][0][1] // 2,
        }
    except KeyError:  # the scopes are these, but a kind of layer is missing
        return None

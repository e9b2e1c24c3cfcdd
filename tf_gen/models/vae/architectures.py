"""The tables of encoder and decoder layers, and what a checkpoint's variables show of them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple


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

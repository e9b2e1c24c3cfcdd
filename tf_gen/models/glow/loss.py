"""Between 8-bit images and the flow's floats; and the loss."""

from __future__ import annotations

import math

from tf_gen.compat import Operation, Tensor, tf
from tf_gen.models.glow.config import FlowConfig
from tf_gen.models.glow.network import Flow
from tf_gen.models.glow.steps import KEEP_ALL

STATISTICS = ("loss", "bits_x", "bits_y", "pred_loss")
BIN_CENTRE = 0.5


def dequantise(config: FlowConfig, images: Tensor, noise: Tensor | float) -> Tensor:
    """`noise` is the place within each bin, from 0 to 1."""
    bins = tf.floor(tf.cast(images, tf.float32) / 2 ** (8 - config.n_bits_x))
    return bins / config.n_bins - 0.5 + noise / config.n_bins


def quantise(config: FlowConfig, values: Tensor) -> Tensor:
    """The lowest level of each bin. A value above the last bin gives 255, also with fewer than 8 bits."""
    levels = tf.floor((values + 0.5) * config.n_bins) * (256 / config.n_bins)
    return tf.cast(tf.clip_by_value(levels, 0, 255), tf.uint8)


def to_flow(images: Tensor) -> Tensor:
    """Scale float images of 0..255 without rounding. A whole level goes to the centre of its 8-bit bin."""
    return (images + BIN_CENTRE) / 256 - 0.5


def from_flow(values: Tensor) -> Tensor:
    return (values + 0.5) * 256 - BIN_CENTRE


def log_prob(flow: Flow, images: Tensor, labels: Tensor | None, mode: int = KEEP_ALL) -> Tensor:
    """Give the log of the density at float images times the volume of a bin."""
    log_volume = -math.prod(images.shape[1:]) * math.log(flow.config.n_bins)
    return flow.encode(to_flow(images), labels, mode).log_density + log_volume


def bits_per_dim(config: FlowConfig, log_density: Tensor, dimensions: int) -> Tensor:
    return config.n_bits_x - log_density / (dimensions * math.log(2))


def statistics(
    flow: Flow,
    images: Tensor,
    labels: Tensor | None,
    noise: Tensor | float,
    mode: int = KEEP_ALL,
    init: list[Operation] | None = None,
) -> dict[str, Tensor]:
    """The four `STATISTICS` for each example, and its `code`."""
    config = flow.config
    encoding = flow.encode(dequantise(config, images, noise), labels, mode, init)
    bits_x = bits_per_dim(config, encoding.log_density, math.prod(images.shape[1:]))
    loss, bits_y, wrong = bits_x, tf.zeros_like(bits_x), tf.ones_like(bits_x)
    if encoding.logits is not None and labels is not None and not labels.dtype.is_floating:
        bits_y = tf.nn.sparse_softmax_cross_entropy_with_logits(
            labels=labels, logits=encoding.logits
        ) / math.log(2)
        wrong = tf.cast(tf.not_equal(tf.argmax(encoding.logits, 1, output_type=tf.int32), labels), tf.float32)
        loss = bits_x + config.weight_y * bits_y
    return {**dict(zip(STATISTICS, (loss, bits_x, bits_y, wrong))), "code": encoding.code}

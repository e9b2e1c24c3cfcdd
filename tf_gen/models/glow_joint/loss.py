"""The losses of two flows on a batch of pairs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import cast

from tf_gen.compat import Operation, Tensor, tf
from tf_gen.models.glow.loss import from_flow, quantise, statistics
from tf_gen.models.glow.network import Flow
from tf_gen.models.glow.steps import KEEP_ALL
from tf_gen.models.glow_joint.config import Config

# The original adds this to its Gaussians' denominators.
GUARD = 1e-10
# The top level's size at 32x32 with 3 levels. The original uses it at every size.
LAST_ENTRIES = 768


def _code_loss(flow_b: Flow, codes: Sequence[Tensor], images_b: Tensor, labels_b: Tensor | None) -> Tensor:
    config = cast(Config, flow_b.config)
    if config.code_loss_type.startswith("code"):
        first = -LAST_ENTRIES if config.code_loss_type == "code_last" else 0
        return tf.reduce_mean(tf.square(codes[0] - codes[1])[:, first:], axis=1)
    decoded = flow_b.decode(codes[0], images_b.shape[1:3], labels_b)
    if config.code_loss_type == "B_all":
        levels = tf.stop_gradient(tf.cast(quantise(config, decoded), tf.float32))
    else:
        levels = from_flow(decoded)
    difference = (tf.cast(images_b, tf.float32) - levels) / 255
    return tf.reduce_mean(
        tf.abs(difference) if config.code_loss_fn == "l1" else tf.square(difference), [1, 2, 3]
    )


def joint_statistics(
    flows: Sequence[Flow],
    pairs: Tensor,
    labels: Sequence[Tensor | None],
    noise: Tensor,
    mode: int = KEEP_ALL,
    init: list[Operation] | None = None,
) -> dict[str, Tensor]:
    """For each pair, give each domain's `loss` and `bits_x`, the `code_loss`, and the `total` to descend.

    The total counts the code loss once, which gives each flow the gradient of its own loss.
    """
    config, images = cast(Config, flows[0].config), tf.split(pairs, 2, axis=-1)
    inputs = zip(flows, images, labels, tf.split(noise, 2, axis=-1))
    a, b = (statistics(flow, x, y, own_noise, mode, init) for flow, x, y, own_noise in inputs)
    code_loss = _code_loss(flows[1], [a["code"], b["code"]], images[1], labels[1])
    pull = config.code_loss_scale * code_loss if config.joint_train else 0.0
    own_a, own_b = (config.mle_loss_scale * domain["bits_x"] for domain in (a, b))
    return {
        "loss_A": own_a + pull,
        "loss_B": own_b + pull,
        "bits_x_A": a["bits_x"],
        "bits_x_B": b["bits_x"],
        "code_loss": code_loss,
        "total": own_a + own_b + pull,
    }

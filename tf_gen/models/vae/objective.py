"""One tower's loss. The results carry the names of the original models' attributes."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any

from tf_gen.compat import Tensor, tf
from tf_gen.models.vae.layers import Pass
from tf_gen.models.vae.network import Network, whole_pass
from tf_gen.models.vae.regularisers import kl_per_coordinate, regularise

_LATENT_TERMS = ("kld", "mmd", "mi", "tc", "dwkld")


def given_pixels(config: Any, input_masks: Any) -> Any:
    """The `masks` that go with generated `input_masks`: in some models and phases, none is given."""
    return 0 * input_masks if config.scores_every_pixel else input_masks


def posterior_draw(mean: Tensor, log_variance: Tensor, eps: Tensor) -> Tensor:
    return mean + tf.exp(log_variance / 2) * eps


def objective(
    network: Network,
    x: Tensor,
    masks: Tensor,
    input_masks: Tensor,
    how: Pass,
    x_bar: Tensor = None,
    choose_z: Callable[[Tensor], Tensor] = lambda z: z,
) -> dict[str, Tensor]:
    """`choose_z` maps the posterior's draw to what the decoder gets. The batch size must be static."""
    config, z = network.config, None
    assert how.random is not None
    found: dict[str, Tensor] = {"loss_reg": tf.zeros([])}
    if config.has_latents:
        fill = how.random.uniform("fill", x.shape, -1.0, 1.0)
        eps = how.random.normal("eps", [x.shape[0], config.z_dim])
        mean, log_variance = network.encode(x, input_masks, fill, how)
        for tensor in (mean, log_variance):
            tensor.set_shape(eps.shape)
        z = posterior_draw(mean, log_variance, eps)
        found = {"fill": fill, "eps": eps, "z_mu": mean, "z_log_sigma_sq": log_variance, "z": z}
        found |= regularise(config, z, mean, log_variance, how.random)
        z = choose_z(z)
    x_bar = x if x_bar is None else x_bar
    parameters = whole_pass(network, x if config.has_latents else x_bar, x_bar, masks, input_masks, z, how)
    costs = tf.reduce_sum(network.pixels.cost(x, parameters) * (1 - masks), axis=[1, 2])
    # A random mask can happen to hide nothing; such an image then counts as 0.
    dimensions = x.shape[-1] * tf.maximum(tf.reduce_sum(1 - masks, axis=[1, 2]), 1)
    if config.has_latents:
        kl = tf.reduce_sum(kl_per_coordinate(mean, log_variance), axis=1)
        found["elbo_bits_per_dim"] = tf.reduce_mean((costs + kl) / dimensions) / math.log(2)
    return {
        **found,
        "pixel_params": parameters,
        "nll_per_example": costs,
        "loss_nll": tf.reduce_mean(costs),
        "bits_per_dim": tf.reduce_mean(costs / dimensions) / math.log(2),
        "loss": tf.reduce_mean(costs) + found["loss_reg"],
    }


def latent_values(found: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """The regulariser's part of the log."""
    return {"reg": found["loss_reg"], **{name: found[name] for name in _LATENT_TERMS if name in found}}


def logged_values(config: Any, found: Mapping[str, Tensor]) -> dict[str, Tensor]:
    if config.model == "mse_vae":
        fit = {"mse": found["loss_nll"]}
    elif config.has_latents:
        fit = {
            "bits_per_dim": found["elbo_bits_per_dim"],
            "reconstruction_bits_per_dim": found["bits_per_dim"],
            "nll": found["loss_nll"],
        }
    else:
        fit = {"bits_per_dim": found["bits_per_dim"], "nll": found["loss_nll"]}
    return {"loss": found["loss"], **fit, **(latent_values(found) if config.has_latents else {})}

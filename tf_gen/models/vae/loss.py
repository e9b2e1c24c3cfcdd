"""One tower's loss, and the regularisers that hold the posteriors to the prior N(0, I)."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any

from tf_gen.compat import Tensor, tf
from tf_gen.models.vae.config import Config
from tf_gen.models.vae.layers import Pass
from tf_gen.models.vae.network import NETWORKS, Network, whole_pass
from tf_gen.nn.randomness import Randomness
from tf_gen.settings.options import filled

MMD_PRIOR_DRAWS = 256
DIMENSIONWISE_MMD_WEIGHT, MMD_TC_WEIGHT = 1e3, 1e5


def kl_per_coordinate(mean: Tensor, log_variance: Tensor) -> Tensor:
    return (tf.square(mean) + tf.exp(log_variance) - 1 - log_variance) / 2


def mmd(a: Tensor, b: Tensor) -> Tensor:
    """Between the rows of a and b, diagonals included. Earlier axes hold separate problems, and are summed.

    The bandwidth is the square of the dimension, which is why the original's beta is so large.
    """

    def mean_kernel(p: Tensor, q: Tensor) -> Tensor:
        distances = tf.reduce_sum(tf.square(p[..., :, None, :] - q[..., None, :, :]), axis=-1)
        # The kernel is close to 1. The ones cancel in the result, and leaving them out keeps its digits.
        return tf.reduce_mean(tf.expm1(-distances / a.shape[-1] ** 2), axis=[-2, -1])

    return tf.reduce_sum(mean_kernel(a, a) + mean_kernel(b, b) - 2 * mean_kernel(a, b))


def decomposition(z: Tensor, mean: Tensor, log_variance: Tensor, population: int) -> dict[str, Tensor]:
    """The original's split of the KL into `mi`, `tc` and `dwkld` (after Chen et al. 2018). Needs two rows.

    Its densities lack their -ln sigma, and `population` is not the data's size. Both are kept, since
    logged figures and the effect of beta depend on them.
    """
    count, dimension = z.shape
    standardised = (z[None] - mean[:, None]) * tf.exp(-log_variance / 2)[:, None]
    log_density = -(tf.square(standardised) + math.log(2 * math.pi)) / 2
    log_weight = (1 - tf.eye(count)) * math.log((population - 1) / (count - 1))
    joint = tf.reduce_logsumexp(log_weight + tf.reduce_sum(log_density, axis=2), axis=0)
    marginals = tf.reduce_logsumexp(log_weight[..., None] + log_density, axis=0)
    joint = tf.reduce_mean(joint) - math.log(population)
    marginals = tf.reduce_sum(marginals) / count - dimension * math.log(population)
    entropy = tf.reduce_sum(log_variance + math.log(2 * math.pi * math.e)) / (2 * count)
    kld = tf.reduce_sum(kl_per_coordinate(mean, log_variance)) / count
    return {"mi": -joint - entropy, "tc": joint - marginals, "dwkld": marginals + kld + entropy}


def _shuffle_columns(z: Tensor, random: Randomness) -> Tensor:
    """Each coordinate in an order of its own: draws from the product of the marginals."""
    order = tf.argsort(random.uniform("shuffle", z.shape), axis=0)
    return tf.reduce_sum(tf.one_hot(order, z.shape[0]) * tf.transpose(z), axis=-1)


def regularise(
    config: Config, z: Tensor, mean: Tensor, log_variance: Tensor, random: Randomness
) -> dict[str, Tensor]:
    """`loss_reg` and the terms behind it, for one tower's batch, whose size must be static."""
    kind, beta, (count, dimension) = filled(config.reg_type), config.beta, z.shape
    divergences = kl_per_coordinate(mean, log_variance)
    if NETWORKS[config.model].FREE_BITS_PER_IMAGE:
        per_image = tf.reduce_mean(divergences, axis=1)
        floored = tf.reduce_mean(tf.maximum(config.lam, per_image))
        return {"kld": tf.reduce_mean(per_image), "kld_per_example": per_image, "loss_reg": beta * floored}
    terms = {"kld": tf.reduce_sum(divergences) / count}
    if count > 1:
        terms |= decomposition(z, mean, log_variance, config.tc_population)
    if "mmd" in kind:
        prior = random.normal("prior", [MMD_PRIOR_DRAWS if kind == "mmd" else count, dimension])
        compared = [tf.transpose(x)[..., None] for x in (prior, z)] if kind == "tc-dwmmd" else [prior, z]
        terms |= {"mmd_prior": prior, "mmd": mmd(*compared)}
    if kind in ("kld", "mmd"):
        loss = beta * tf.maximum(config.lam, terms[kind])
    elif kind == "tc":
        loss = terms["mi"] + beta * terms["tc"] + terms["dwkld"]
    elif kind == "info-tc":
        loss = beta * terms["tc"] + terms["dwkld"]
    elif kind == "tc-dwmmd":
        loss = beta * terms["tc"] + DIMENSIONWISE_MMD_WEIGHT * terms["mmd"]
    elif kind == "mmd-tc":
        terms["mmd_tc"] = mmd(z[: count // 2], _shuffle_columns(z[count // 2 :], random))
        loss = MMD_TC_WEIGHT * (terms["mmd"] + beta * terms["mmd_tc"])
    else:
        loss = tf.zeros([])
    return {**terms, "loss_reg": loss}


_LATENT_TERMS = ("kld", "mmd", "mi", "tc", "dwkld")


def given_pixels(config: Config, input_masks: Any) -> Any:
    """The `masks` that go with generated `input_masks`: in some models and phases, none is given."""
    return 0 * input_masks if config.scores_every_pixel else input_masks


def posterior_draw(mean: Tensor, log_variance: Tensor, eps: Tensor) -> Tensor:
    return mean + tf.exp(log_variance / 2) * eps


def objective(
    network: Network,
    x: Tensor,
    masks: Tensor,
    input_masks: Tensor,
    pass_options: Pass,
    x_bar: Tensor = None,
    choose_z: Callable[[Tensor], Tensor] = lambda z: z,
) -> dict[str, Tensor]:
    """`choose_z` maps the posterior's draw to what the decoder gets. The batch size must be static."""
    config, z = network.config, None
    assert pass_options.random is not None
    found: dict[str, Tensor] = {"loss_reg": tf.zeros([])}
    if config.has_latents:
        fill = pass_options.random.uniform("fill", x.shape, -1.0, 1.0)
        eps = pass_options.random.normal("eps", [x.shape[0], config.z_dim])
        mean, log_variance = network.encode(x, input_masks, fill, pass_options)
        for tensor in (mean, log_variance):
            tensor.set_shape(eps.shape)
        z = posterior_draw(mean, log_variance, eps)
        found = {"fill": fill, "eps": eps, "z_mu": mean, "z_log_sigma_sq": log_variance, "z": z}
        found |= regularise(config, z, mean, log_variance, pass_options.random)
        z = choose_z(z)
    x_bar = x if x_bar is None else x_bar
    parameters = whole_pass(
        network, x if config.has_latents else x_bar, x_bar, masks, input_masks, z, pass_options
    )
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


def logged_values(config: Config, found: Mapping[str, Tensor]) -> dict[str, Tensor]:
    if not NETWORKS[config.model].HAS_LIKELIHOOD:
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

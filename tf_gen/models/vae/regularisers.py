"""The terms that hold a batch of Gaussian posteriors to the prior N(0, I)."""

from __future__ import annotations

import math
from typing import Any

from tf_gen.compat import Tensor, tf
from tf_gen.nn.randomness import Randomness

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
    config: Any, z: Tensor, mean: Tensor, log_variance: Tensor, random: Randomness
) -> dict[str, Tensor]:
    """`loss_reg` and the terms behind it, for one tower's batch, whose size must be static."""
    kind, beta, (count, dimension) = config.reg_type, config.beta, z.shape
    divergences = kl_per_coordinate(mean, log_variance)
    if config.model == "mse_vae":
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

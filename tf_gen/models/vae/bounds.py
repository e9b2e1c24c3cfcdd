"""Lower bounds on the log-probability of the scored pixels, which unlike `bits_per_dim` pay for the code z."""

from __future__ import annotations

from collections.abc import Callable, Mapping

import numpy as np

from tf_gen.inference.arguments import noise_per_image

Posterior = Mapping[str, np.ndarray]


def kl_to_prior(posterior: Posterior) -> np.ndarray:
    mean, log_variance = (posterior[name].astype(np.float64) for name in ("z_mu", "z_log_sigma_sq"))
    return np.sum(mean**2 + np.expm1(log_variance) - log_variance, axis=1) / 2


def importance_weighted(
    posterior: Posterior,
    cost: Callable[[np.ndarray], np.ndarray],
    samples: int,
    indices: np.ndarray,
    seed: int,
) -> np.ndarray:
    """The bound of Burda et al. (2016), in nats for each image. `cost` gives -ln p(x | z) for a batch of codes."""
    mean, log_variance = posterior["z_mu"], posterior["z_log_sigma_sq"]
    total = np.full(len(mean), -np.inf)
    for draw in range(samples):
        eps = noise_per_image(
            seed, f"weighted {draw}", indices, lambda random: random.standard_normal(mean.shape[1:])
        )
        z = mean + np.exp(log_variance / 2) * eps
        log_prior_over_posterior = np.sum(eps**2 - z**2 + log_variance, axis=1, dtype=np.float64) / 2
        total = np.logaddexp(total, log_prior_over_posterior - cost(z))
    return total - np.log(samples)

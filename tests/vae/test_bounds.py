"""The ELBO and the importance-weighted bound, against the likelihood of a model small enough to integrate."""

import numpy as np
import pytest
import scipy.special
import scipy.stats

from tests.support import small_images
from tests.vae.helpers import random_model
from tf_gen.data.image_set import ImageSet
from tf_gen.errors import SettingError
from tf_gen.inference.model import EXACT
from tf_gen.models.vae.model import importance_weighted

SETTINGS = {"network_type": "binary", "img_size": 28, "channels": 1, "z_dim": 1, "mask_type": "bottom_half"}


def test_the_bounds_lie_below_the_integral_and_the_weighted_one_reaches_it():
    image, grid = small_images(1, 28, 1)[0], np.linspace(-6, 6, 121, dtype=np.float32)
    observed = np.broadcast_to(np.arange(28)[:, None] < 14, (len(grid), 28, 28))
    with random_model(model="conv_vae", **SETTINGS) as model:
        x = model.network.pixels.scaled(image).repeat(len(grid), axis=0)
        given_z = -model.whole_pass(x, observed, grid[:, None])["cost"][:, 14:].sum(axis=(1, 2))
        posterior = model.posterior(x[:1], observed[:1], np.arange(1), 0)
        # Copies of one image get independent codes, so their mean is an expectation.
        found = model.score_images(ImageSet.of(image.repeat(32, axis=0)), samples=24)
        assert "the ELBO" in model.score_meaning()
    log_prior, width = scipy.stats.norm.logpdf(grid), grid[1] - grid[0]
    log_q = scipy.stats.norm.logpdf(grid, posterior["z_mu"][0], np.exp(posterior["z_log_sigma_sq"][0] / 2))
    likelihood = scipy.special.logsumexp(given_z + log_prior, b=width)
    elbo = np.sum(np.exp(log_q) * (given_z + log_prior - log_q)) * width
    nats = {name: -found.per_image[f"{name}_bits_per_dim"] * 14 * 28 * np.log(2) for name in ("elbo", "iw")}
    assert nats["elbo"].mean() == pytest.approx(elbo, abs=3 * scipy.stats.sem(nats["elbo"]))
    # What 24 draws give on average, from the same table; and with enough draws, the integral itself.
    draws = np.random.choice(len(grid), (5000, 24), p=scipy.special.softmax(log_q))
    expected = scipy.special.logsumexp((given_z + log_prior - log_q)[draws], axis=1, b=1 / 24).mean()
    assert elbo < expected < likelihood
    assert nats["iw"].mean() == pytest.approx(expected, abs=3 * scipy.stats.sem(nats["iw"]))
    wide = {"z_mu": np.zeros((1, 1)), "z_log_sigma_sq": np.full((1, 1), 1.5)}
    many = importance_weighted(wide, lambda z: -np.interp(z[:, 0], grid, given_z), 4000, np.arange(1), 0)
    assert many[0] == pytest.approx(likelihood, abs=0.25)
    kl = np.sum(np.exp(log_q) * (log_q - log_prior)) * width
    np.testing.assert_allclose(-nats["elbo"] - found.per_image["nll"], kl, rtol=1e-3)


def test_a_model_without_a_code_has_an_exact_likelihood_and_no_bound():
    with random_model(model="binary_pixelcnn", img_size=8, channels=1) as model:
        x = (small_images(2, 8, 1)[0] > 127) * 255
        np.testing.assert_allclose(model.as_module().log_prob(x), model.log_prob(x), rtol=1e-5)
        assert model.score_meaning() == EXACT
        with pytest.raises(SettingError, match="--samples needs a latent code"):
            model.score_images(ImageSet.of(x.astype(np.uint8)), samples=2)

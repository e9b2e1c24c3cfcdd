"""Properties of the networks, the samplers and the regularisers, on random weights."""

import numpy as np
import pytest
from scipy.special import logsumexp

from tests.support import small_images
from tests.vae.helpers import random_model
from tf_gen.compat import tf
from tf_gen.data.image_set import ImageSet
from tf_gen.data.masks import open_masks
from tf_gen.data.transforms import binarised
from tf_gen.errors import DataError, SettingError
from tf_gen.models.vae.config import REGULARISERS, Config
from tf_gen.models.vae.loss import regularise
from tf_gen.models.vae.pixels import Logistics
from tf_gen.nn.randomness import Randomness

VARIANTS = {
    "pixel_vae ce": {"network_type": "small", "phase": "ce", "channels": 3},
    "pixel_vae pvae binary": {"network_type": "binary", "channels": 1, "nonlinearity": "tanh"},
    "bidirectional": {"model": "bidirectional", "img_size": 8, "channels": 3},
    "conv_vae grey": {"model": "conv_vae", "network_type": "large", "channels": 1},
}


@pytest.fixture(scope="module")
def models():
    made = {}
    yield lambda name: made.get(name) or made.setdefault(name, random_model(**VARIANTS[name]))
    for model in made.values():
        model.close()


@pytest.fixture(params=VARIANTS)
def model(request, models):
    return models(request.param)


def inputs_for(model, count=3):
    x = small_images(count, model.config.img_size, model.config.channels)[0]
    return binarised(x) if model.config.binary else x, open_masks("pepper50%", count, x.shape[1:3], 0)


def codes_for(model, count=3):
    return (
        np.linspace(-1, 1, 3 * count, dtype=np.float32).reshape(-1, 3) if model.config.has_latents else None
    )


@pytest.mark.slow
def test_a_whole_pass_reproduces_the_cached_samplers_parameters(model):
    x, masks = inputs_for(model)
    known, z = model.network.pixels.scaled(x), codes_for(model)
    drawn = model.complete(known, masks, z, seed=0, parameters=True)
    np.testing.assert_array_equal(drawn["images"][masks], known[masks])
    again = model.whole_pass(drawn["images"], masks, z)["parameters"]
    np.testing.assert_allclose(drawn["parameters"], again, atol=2e-4)


@pytest.mark.slow
def test_inpainting_keeps_observed_pixels_and_never_looks_at_hidden_ones(model):
    x, masks = inputs_for(model)
    completed = model.inpaint(x, masks, seed=3)
    np.testing.assert_array_equal(completed[masks], x[masks])
    np.testing.assert_array_equal(model.inpaint(np.where(masks[..., None], x, 255 - x), masks, 3), completed)
    assert not np.array_equal(model.inpaint(x, masks, seed=4), completed)
    assert not model.config.binary or set(np.unique(completed)) == {0, 255}


def test_the_naive_sampler_draws_the_same(models):
    model = models("bidirectional")
    x, masks = inputs_for(model)
    cached, naive = (model.inpaint(x, masks, method=method).astype(int) for method in ("cached", "naive"))
    assert np.abs(cached - naive).max() <= 1


def test_a_hidden_pixel_sees_observed_ones_on_both_sides_but_not_itself(models):
    model = models("bidirectional")
    x, masks = np.zeros((4, 8, 8, 3), np.float32), np.ones((4, 8, 8), bool)
    masks[:, 4, 4] = False
    x[1, 4, 4], x[2, 3, 4], x[3, 5, 4] = 1, 1, 1
    plain, itself, above, below = model.whole_pass(x, masks, None)["parameters"][:, 4, 4]
    np.testing.assert_allclose(itself, plain, atol=1e-6)
    assert min(np.abs(above - plain).max(), np.abs(below - plain).max()) > 1e-3


def test_scores_do_not_depend_on_the_batch_size(model, monkeypatch):
    x = inputs_for(model, 5)[0]
    whole = model.score_images(ImageSet.of(x), seed=2)
    monkeypatch.setattr(model, "batch_size", 2)
    assert model.score_images(ImageSet.of(x), seed=2).summary == pytest.approx(whole.summary, rel=1e-3)
    np.testing.assert_allclose(model.bits_per_dim(x, seed=2), whole.per_image["bits_per_dim"], rtol=1e-5)


def test_a_traversal_moves_one_coordinate_and_only_hidden_pixels(models):
    model = models("pixel_vae ce")
    x, masks = inputs_for(model, 1)
    cells = model.traverse(x[0], masks[0], coordinates=[2, 2, 0], num_traversal_step=2)
    assert cells.shape == (3, 2, 32, 32, 3)
    assert (cells[:, :, masks[0]] == x[masks]).all()
    assert np.mean(cells[0] != cells[1]) < 1e-3 < np.mean(cells[0] != cells[2])


def test_bad_arguments(models):
    model = models("pixel_vae ce")
    x, masks = inputs_for(model)
    with pytest.raises(DataError, match="hides nothing"):
        model.inpaint(x, np.ones_like(masks))
    with pytest.raises(DataError, match="masks have shape"):
        model.inpaint(x, masks[:, :8])
    with pytest.raises(DataError, match="--resize 32"):
        model.encode(x[:, :28, :28])
    with pytest.raises(DataError, match=r"\[N,3\]"):
        model.decode(np.zeros((2, 4)))
    with pytest.raises(SettingError, match="no latent code"):
        models("bidirectional").encode(x)


def test_sample_range_confines_a_colour():
    with tf.Graph().as_default(), tf.Session() as session:
        uniforms = tf.constant([[0.5, 0.0, 0.5, 1.0]])
        noise = session.run(Logistics(3, 1, sample_range=1.5).noise(uniforms))
    np.testing.assert_allclose(noise[0, 1:], [-1.5, 0, 1.5], atol=1e-5)


def plain_mmd(a, b):
    def k(p, q):
        return np.exp(-((p[:, None] - q[None]) ** 2).sum(-1) / a.shape[1] ** 2).mean()

    return k(a, a) + k(b, b) - 2 * k(a, b)


def terms_of(z, mean, log_variance, **settings):
    with tf.Graph().as_default(), tf.Session() as session:
        tensors = [tf.constant(x, tf.float32) for x in (z, mean, log_variance)]
        return session.run(regularise(Config(**settings), *tensors, Randomness(0)))


@pytest.mark.parametrize("kind", REGULARISERS)
def test_regularisers_follow_their_formulas(kind):
    mean, log_variance, eps = np.random.default_rng(0).normal(size=(3, 7, 4))
    z = mean + np.exp(log_variance / 2) * eps
    found = terms_of(z, mean, log_variance, reg_type=kind, beta=3)
    kl = (mean**2 + np.exp(log_variance) - 1 - log_variance).sum(1).mean() / 2
    density = -(((z[None] - mean[:, None]) / np.exp(log_variance / 2)[:, None]) ** 2 + np.log(2 * np.pi)) / 2
    weights = (1 - np.eye(7)) * np.log(9999 / 6)
    joint = logsumexp(weights + density.sum(2), 0).mean() - np.log(1e4)
    tc = joint - (logsumexp(weights[..., None] + density, 0).sum(1).mean() - 4 * np.log(1e4))
    assert found["tc"] == pytest.approx(tc, abs=1e-4)
    assert found["mi"] + found["tc"] + found["dwkld"] == pytest.approx(kl, abs=1e-4)
    prior = found.get("mmd_prior", z).astype(float)
    assert "mmd" not in kind or len(prior) == (256 if kind == "mmd" else 7)
    expected = {
        "none": 0,
        "kld": 3 * kl,
        "mmd": 3 * plain_mmd(prior, z),
        "tc": kl + 2 * tc,
        "info-tc": 3 * tc + found["dwkld"],
        "tc-dwmmd": 3 * tc + 1000 * sum(plain_mmd(prior[:, [d]], z[:, [d]]) for d in range(4)),
        "mmd-tc": 1e5 * (plain_mmd(prior, z) + 3 * found.get("mmd_tc", 0)),
    }
    assert found["loss_reg"] == pytest.approx(expected[kind], rel=1e-4)


def test_the_estimate_of_tc_can_be_negative():
    mean, eps = np.random.default_rng(0).normal(size=(2, 16, 2))
    log_variance = np.tile([[1.0, -1.0], [-1.0, 1.0]], (8, 1))
    assert terms_of(0.1 * mean + np.exp(log_variance / 2) * eps, 0.1 * mean, log_variance)["tc"] < 0


def test_mmd_tc_sees_dependence_between_coordinates():
    independent = np.random.default_rng(0).normal(size=(200, 2)) * 2
    tied, apart = (
        terms_of(z, z, 0 * z, reg_type="mmd-tc")["mmd_tc"] for z in (independent[:, [0, 0]], independent)
    )
    assert tied > 3 * apart


@pytest.mark.parametrize("kind", ["kld", "mmd"])
def test_the_free_bits_floor(kind):
    z = np.full((4, 2), 0.1)
    assert terms_of(z, z, 0 * z, reg_type=kind, beta=2, lam=5)["loss_reg"] == 10

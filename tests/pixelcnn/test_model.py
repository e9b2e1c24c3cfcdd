"""Properties of the network, the likelihood and the samplers, on random weights."""

import numpy as np
import pytest

import tf_gen
from tests.autoregressive import SIZE, assert_cached_equals_whole, assert_causal, random_model
from tests.support import Case, small_images
from tf_gen.compat import tf
from tf_gen.errors import DataError, SettingError
from tf_gen.nn import mixture

VARIANTS = {
    "colour": {"channels": 3},
    "grey conditional": {"channels": 1, "classes": 3, "resnet_nonlinearity": "elu", "nr_resnet": 2},
    "energy": {"channels": 3, "energy_distance": True, "resnet_nonlinearity": "relu"},
}


@pytest.fixture(scope="module", params=VARIANTS)
def model(request):
    with random_model(**VARIANTS[request.param]) as model:
        yield model


@pytest.fixture(scope="module")
def colour():
    with random_model(channels=3) as model:
        yield model


@pytest.mark.slow
def test_no_output_depends_on_a_later_pixel(model):
    assert_causal(model)


def test_a_full_pass_gives_the_cached_samplers_parameters(model):
    assert_cached_equals_whole(model)


@pytest.mark.slow
def test_both_methods_complete_an_image_alike(colour):
    x, _ = small_images(2, SIZE)
    masks = np.random.default_rng(0).random((2, *SIZE)) < 0.6
    cached, naive = (colour.inpaint(x, masks, seed=3, method=method) for method in ("cached", "naive"))
    np.testing.assert_array_equal(cached[masks], x[masks])
    assert (cached[~masks] != x[~masks]).mean() > 0.5
    assert np.abs(cached.astype(int) - naive).max() <= 1


def test_results_do_not_depend_on_the_batch_size(colour, monkeypatch):
    x, _ = small_images(7, SIZE)
    scores, samples = colour.bits_per_dim(x), colour.sample(7, seed=2)
    monkeypatch.setattr(colour, "batch_size", 1)
    np.testing.assert_allclose(colour.bits_per_dim(x), scores, atol=1e-5)
    assert np.abs(colour.sample(5, seed=2).astype(int) - samples[:5]).max() <= 1
    assert (colour.sample(5, seed=3) != samples[:5]).any()


@pytest.mark.slow
def test_take_max_is_greedy(colour):
    with random_model(channels=3, take_max=True) as greedy:
        samples = greedy.sample(2, seed=1)
    np.testing.assert_array_equal(samples[0], samples[1])
    np.testing.assert_array_equal(samples[0], colour.sample(1, seed=9, temperature=0)[0])


def test_log_prob_and_its_gradient(colour):
    x = small_images(1, SIZE)[0].clip(20, 235)
    per_pixel = colour.log_prob(x, per_pixel=True)
    np.testing.assert_allclose(-per_pixel.sum() / (x.size * np.log(2)), colour.bits_per_dim(x), rtol=1e-5)
    gradient = colour.log_prob_grad(x)
    step = np.sign(gradient).astype(int)
    slope = (colour.log_prob(x + step) - colour.log_prob(x - step)) / 2
    np.testing.assert_allclose(slope, np.abs(gradient).sum(), rtol=0.02)


@pytest.mark.parametrize("channels", [1, pytest.param(3, marks=pytest.mark.slow)])
def test_probabilities_sum_to_one(channels):
    """Over one channel's 256 levels; for colour, given the earlier channels and with the later summed out."""
    random = np.random.default_rng(0)
    levels = np.linspace(-1, 1, 256, dtype=np.float32)
    parameters = random.normal(0, 0.7, mixture.parameter_count(4, channels)).astype(np.float32)
    for colour in range(channels):
        parameters[8 + 12 * colour : 12 + 12 * colour] = [-4, -3, -1, 0]
    with tf.Graph().as_default(), tf.Session() as session:
        x = tf.placeholder(tf.float32, [None, channels])
        mass = tf.reduce_sum(tf.exp(mixture.log_prob(x, tf.constant(parameters[None]))))
        if channels == 1:
            total = session.run(mass, {x: levels[:, None]})
        else:
            later = np.stack(np.meshgrid(levels, levels), axis=-1).reshape(-1, 2)
            total = sum(session.run(mass, {x: np.insert(later, 0, red, axis=1)}) for red in levels)
    assert abs(total - 1) < 1e-3


def test_bad_arguments_are_named(colour):
    x, y = small_images(2, SIZE)
    for error, words, call in [
        (DataError, "multiples of 4", lambda: colour.bits_per_dim(x[:, :6])),
        (DataError, "3 channels", lambda: colour.bits_per_dim(x[..., :1])),
        (DataError, "uint8", lambda: colour.bits_per_dim(x / 255)),
        (SettingError, "not class-conditional", lambda: colour.bits_per_dim(x, y)),
        (DataError, "hides nothing", lambda: colour.inpaint(x, np.ones(SIZE))),
        (DataError, "masks have shape", lambda: colour.inpaint(x, np.zeros((4, 4)))),
        (SettingError, "temperature", lambda: colour.sample(1, temperature=-1)),
        (SettingError, "at least 1", lambda: colour.sample(0)),
    ]:
        with pytest.raises(error, match=words):
            call()


@pytest.mark.slow
def test_model_spec_runs_an_original_program():
    """Template, init pass, averages, adam_updates and a Saver, as the original's train.py has them."""
    case = Case("pixelcnn/pixelcnnpp_unconditional")
    sizes = {name: case.flags[name] for name in ("nr_resnet", "nr_filters", "nr_logistic_mix")}
    with tf.Graph().as_default(), tf.Session() as session:
        x, model = (
            tf.constant((case.inputs["x"] - 127.5) / 127.5, tf.float32),
            tf.make_template("model", tf_gen.model_spec),
        )
        init_pass = model(x, None, init=True, dropout_p=0.0, **sizes)
        parameters = tf.trainable_variables()
        ema = tf.train.ExponentialMovingAverage(0.7)
        ema.apply(parameters)
        averaged = model(x, None, ema=ema, dropout_p=0.0, **sizes)
        tf_gen.adam_updates(
            parameters, tf_gen.discretized_mix_logistic_loss(x, model(x, **sizes)), 0.004, 0.95, 0.9995
        )
        assert {variable.op.name for variable in tf.global_variables()} == case.variables().keys()
        tf.train.Saver().restore(session, str(case.folder / "ckpt" / "params_cifar.ckpt"))

        nats = session.run(tf_gen.discretized_mix_logistic_loss(x, averaged))
        case.check(nats / (case.inputs["x"].size * np.log(2)), "bits_per_dim_batch", "bits_per_dim")
        random, greedy = (
            tf_gen.sample_from_discretized_mix_logistic(averaged, 3, flag) for flag in (False, True)
        )
        assert (session.run(random) != session.run(random)).any()
        np.testing.assert_array_equal(session.run(greedy), session.run(greedy))
        session.run(init_pass)
        case.check(session.run(parameters[1]), "init/model/conv2d_0/g", "init")

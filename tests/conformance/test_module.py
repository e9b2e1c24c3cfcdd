"""`model.as_module()` for every family, and float images in the NumPy methods."""

import math

import numpy as np
import pytest
import tensorflow as tf2

import tf_gen
from tests.conformance.test_figures import EACH
from tests.support import Case, small_images
from tf_gen.compat import tf
from tf_gen.errors import DataError


def images_for(model, count=3):
    methods = model.tensor_methods()
    *size, channels = methods.image_shape
    x = small_images(count, tuple(size), channels)[0]
    return (x > 127).astype(np.uint8) * 255 if model.bit_depth == 1 else x


def main_method(model):
    """Its name, an input, its keywords, what the NumPy method gives, and the tolerance."""
    name, x = model.tensor_methods().names[0], images_for(model)
    y = {"y": np.arange(3)} if model.classes else {}
    if name == "generate":
        z = model.codes(np.arange(3), 0)
        return name, z, y, (model.generate(z, **y) + 1) * 127.5, 1e-3
    limit = 1e-5 * x[0].size * math.log(2) if name == "log_prob" else 1e-4
    x = x.astype(np.float32)
    return name, x, y, getattr(model, name)(x, **y), limit


@pytest.mark.parametrize("family", EACH)
def test_the_module_equals_the_model_in_every_kind_of_program(family, trained):
    with tf_gen.load(trained(family).folder) as model:
        module, (name, given, y, expected, limit) = model.as_module(), main_method(model)
    method = getattr(module, name)
    assert isinstance(module, tf2.Module) and not module.variables
    np.testing.assert_allclose(method(given, **y), expected, rtol=0, atol=limit)

    @tf2.function(input_signature=[tf2.TensorSpec([None, *given.shape[1:]])])
    def traced(x):
        return method(x, **{key: labels[0] for key, labels in y.items()})

    np.testing.assert_allclose(traced(given[:1]), expected[:1], rtol=0, atol=limit)
    with tf.Graph().as_default(), tf.variable_scope("model"), tf.Session() as session:
        own = tf.get_variable("conv2d_0/V", [])
        fed = tf.placeholder(tf.float32, [None, *given.shape[1:]])
        found = session.run(method(fed, **y), {fed: given})
        assert tf.global_variables() == [own] and not tf.get_collection(tf.GraphKeys.UPDATE_OPS)
    np.testing.assert_allclose(found, expected, rtol=0, atol=limit)

    # The levels stay clear of the open bins at both ends, where a likelihood jumps.
    at = tf2.constant(given if name == "generate" else 0.8 * given + 20)
    with tf2.GradientTape() as tape:
        tape.watch(at)
        output = method(at, **y)
    gradient = tape.gradient(output, at).numpy()
    step = gradient / np.abs(gradient).max() * (0.003 if name == "generate" else 0.3)
    ahead, behind = (np.sum(method(at + sign * step, **y), dtype=np.float64) for sign in (1, -1))
    assert (ahead - behind) / 2 == pytest.approx(np.sum(gradient * step), rel=0.03)


def test_the_modules_gradient_in_a_v1_graph(trained):
    with tf_gen.load(trained("glow").folder) as model, tf.Graph().as_default(), tf.Session() as session:
        x = np.float32(images_for(model))
        given = tf.constant(x)
        gradient = session.run(tf.gradients(model.as_module().log_prob(given), given)[0])
        np.testing.assert_allclose(gradient, model.log_prob_grad(x), rtol=1e-3, atol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("family", ["pixelcnn", "pixelsnail", "glow", "mmd_gan", "vae"])
def test_the_module_samples_as_the_model_does(family, trained):
    """The two draw other noise, so they can agree only at temperature 0."""
    with tf_gen.load(trained(family).folder) as model:
        module, y = model.as_module(), {"y": 1} if model.classes else {}
        np.testing.assert_allclose(
            np.clip(module.sample(2, 0, temperature=0.0), 0, 255),
            model.sample(2, temperature=0),
            atol=0.51,
        )
    three = module.sample(3, seed=5, **y).numpy()
    np.testing.assert_allclose(module.sample(1, seed=5, **y)[0], three[0], atol=0.01)
    assert (three[0] != three[1]).any() and (module.sample(3, seed=6, **y).numpy() != three).any()


@pytest.mark.parametrize(
    "family", ["glow", *(pytest.param(x, marks=pytest.mark.slow) for x in ("genegan", "vae"))]
)
def test_the_module_decodes_as_the_model_does(family, trained):
    how = {"glow": {"rounded": False}, "genegan": {}, "vae": {"temperature": 0}}[family]
    with tf_gen.load(trained(family).folder) as model:
        codes = model.encode(images_for(model))
        np.testing.assert_allclose(model.as_module().decode(codes), model.decode(codes, **how), atol=0.01)


@pytest.mark.slow
def test_joint_glows_module_has_both_flows(trained):
    with tf_gen.load(trained("glow_joint").folder) as model:
        x, module = images_for(model), model.as_module()
        np.testing.assert_allclose(
            np.clip(module.decode_B(module.encode(x)), 0, 255), model.translate(x), atol=0.51
        )


@pytest.mark.slow
@pytest.mark.parametrize("family", ["glow", "pixelcnn"])
def test_the_module_is_a_term_of_a_keras_loss(family, trained):
    import keras

    with tf_gen.load(trained(family).folder) as model:
        prior, x, y = (
            model.as_module(),
            images_for(model, 5).astype(np.float32),
            {"y": 0} if model.classes else {},
        )
    before = prior.log_prob(x, **y).numpy()
    network = keras.Sequential([keras.Input(x.shape[1:]), keras.layers.Dense(3, "sigmoid")])
    network.compile(keras.optimizers.Adam(0.05), lambda _, drawn: -prior.log_prob(255 * drawn, **y))
    losses = network.fit(x / 255, x, batch_size=2, epochs=4, verbose=0).history["loss"]
    assert losses[-1] < losses[0] and len(network.weights) == 2
    np.testing.assert_array_equal(prior.log_prob(x, **y), before)


@pytest.mark.parametrize(
    "case",
    [
        "glow/shuffle_additive_ycond_5bit",
        pytest.param("pixelcnn/pixelcnnpp_conditional", marks=pytest.mark.slow),
    ],
)
def test_the_module_of_an_originals_checkpoint_takes_vectors(case):
    with tf_gen.load(Case(case).folder / "ckpt", **Case(case).unshown) as model:
        x, vectors = np.float32(Case(case).inputs["x"][:2]), np.random.rand(2, model.classes)
        expected = model.log_prob(x, vectors)
        np.testing.assert_allclose(model.as_module().log_prob(x, vectors), expected, rtol=2e-6)
        assert (model.log_prob(x, vectors[::-1]) != expected).all()


def test_the_module_refuses_what_it_would_misread():
    case = Case("glow/shuffle_additive_ycond_5bit")
    with tf_gen.load(case.folder / "ckpt", **case.unshown) as model:
        module, x = model.as_module(), case.inputs["x"][:2]
    for words, call in [
        ("since it is conditional", lambda: module.log_prob(x)),
        ("whole labels", lambda: module.log_prob(x, [0.5, 1.0])),
        (r"\[N,H,W,3\]", lambda: module.log_prob(x[..., :1], 0)),
        ("image_shape=", lambda: module.encode(x[:, :8], 0)),
        ("no known size", lambda: module.decode(np.zeros((1, 7)), 0)),
    ]:
        with pytest.raises(DataError, match=words):
            call()
    with pytest.raises(tf.errors.InvalidArgumentError, match="labels must be from 0 to"):
        module.log_prob(x, [0, 99])


@pytest.mark.parametrize("family", ["glow", pytest.param("pixelcnn", marks=pytest.mark.slow)])
def test_the_numpy_methods_take_floats(family, trained):
    with tf_gen.load(trained(family).folder) as model:
        x, y = images_for(model), 0 if model.classes else None
        nats = -model.bits_per_dim(x, y) * x[0].size * np.log(2)
        np.testing.assert_allclose(model.log_prob(x, y), nats, rtol=1e-6)
        if family == "glow":  # A float lies at the centre of its bin.
            nats = -model.statistics(x, y, 0.5)["bits_x"] * x[0].size * np.log(2)
        np.testing.assert_allclose(model.log_prob(np.float64(x), y), nats, rtol=1e-6)
        between = 0.8 * x + 20.3
        gradient = model.log_prob_grad(between, y)
        step = 0.3 * np.sign(gradient)
        change = (model.log_prob(between + step, y) - model.log_prob(between - step, y)) / 2
        np.testing.assert_allclose(change, np.sum(gradient * step, axis=(1, 2, 3)), rtol=0.02)
        for normalised in (x / 255, x / 127.5 - 1, (x - x.mean()) / x.std()):
            for method in (model.log_prob, model.log_prob_grad):
                with pytest.raises(DataError, match=r"scale is 0\.\.255"):
                    method(normalised, y)
        with pytest.raises(DataError, match="not finite"):
            model.log_prob(x * np.nan, y)
        if family == "glow":
            np.testing.assert_allclose(model.decode(model.encode(between), rounded=False), between, atol=1e-3)

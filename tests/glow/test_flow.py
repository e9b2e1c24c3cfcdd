"""Properties of the flow and its optimizer, on perturbed weights; and the original's model objects."""

import argparse
import itertools

import numpy as np
import pytest

import tf_gen
from tests.support import Case, arrays_of, relative_distance, small_images
from tf_gen.checkpoints.state import read_state, write_state
from tf_gen.compat import tf
from tf_gen.errors import DivergenceError
from tf_gen.legacy import glow, glow_joint
from tf_gen.models.glow.commands import Editor, read_directions
from tf_gen.models.glow.config import Config
from tf_gen.models.glow.loss import statistics
from tf_gen.models.glow.model import Model
from tf_gen.models.glow.network import Flow
from tf_gen.models.glow.optimizer import GlowOptimizer
from tf_gen.optim.gradients import plain_gradients
from tf_gen.optim.packing import by_name


@pytest.fixture
def session():
    with tf.Graph().as_default(), tf.Session() as session:
        tf.set_random_seed(0)
        yield session


def perturb(session, deviation=0.03):
    """Actnorms near the identity, and no weight left at zero."""
    session.run(tf.global_variables_initializer())
    state, random = by_name(tf.trainable_variables()), np.random.default_rng(0)
    arrays = {name: value * ("actnorm" not in name) for name, value in read_state(session, state).items()}
    write_state(
        session, state, {name: x + random.normal(0, deviation, x.shape) for name, x in arrays.items()}
    )
    return read_state(session, by_name(tf.global_variables()))


@pytest.mark.parametrize(
    "settings",
    [
        {"flow_coupling": 1, "learntop": True},
        {"lu_decomposed": True},
        {"flow_permutation": 0, "flow_coupling": 1},
    ],
    ids=["invconv", "lu", "reverse"],
)
def test_the_log_determinant_is_that_of_a_numerical_jacobian(session, settings):
    """The density of the codes is the standard normal's, so the rest of log p(x) is the log-determinant."""
    x = tf.placeholder(tf.float32, [None, 4, 8, 1])
    encoding = Flow(Config(channels=1, n_levels=2, depth=2, width=4, **settings)).encode(x)
    perturb(session, 0.1)
    point, steps = (
        np.random.default_rng(1).uniform(-0.5, 0.5, (1, 4, 8, 1)),
        1e-3 * np.eye(32).reshape(32, 4, 8, 1),
    )
    jacobian = (
        session.run(encoding.code, {x: point + steps}) - session.run(encoding.code, {x: point - steps})
    ) / 2e-3
    code, log_density = session.run([encoding.code, encoding.log_density], {x: point})
    log_det = log_density[0] + 0.5 * np.sum(np.log(2 * np.pi) + code**2)
    assert abs(log_det) > 0.5 and log_det == pytest.approx(np.linalg.slogdet(jacobian)[1], abs=0.02)


@pytest.mark.parametrize(("levels", "depth"), [(2, 3), pytest.param(3, 32, marks=pytest.mark.slow)])
@pytest.mark.slow
def test_gradient_modes_agree(session, levels, depth, record_property):
    flow = Flow(Config(channels=3, n_levels=levels, depth=depth, width=16, flow_coupling=1, learntop=True))
    images, init = tf.constant(small_images(4, 16)[0]), []
    statistics(flow, images, None, 0.5, init=init)
    losses = [tf.reduce_mean(statistics(flow, images, None, 0.5, mode)["loss"]) for mode in (0, 1, 2)]
    gradients = [plain_gradients(loss, tf.trainable_variables()) for loss in losses]
    perturb(session)
    session.run(init)
    plain, from_inputs, inverted = session.run(gradients)
    distances = relative_distance(from_inputs, plain), relative_distance(inverted, plain)
    record_property("modes 1 and 2", distances)
    assert distances[0] < 1e-5 and distances[1] < 1e-3


@pytest.fixture(scope="module")
def model():
    config = Config(channels=1, n_levels=2, depth=2, width=4, flow_coupling=1, image_shape=(8, 12, 1))
    with tf.Graph().as_default(), tf.Session() as session:
        tf.set_random_seed(0)
        Flow(config).encode(tf.zeros([1, 8, 12, 1]))
        arrays = perturb(session)
    with Model(config, arrays) as model:
        yield model


def test_the_round_trip_is_exact_on_grey_images_that_are_not_square(model):
    x, _ = small_images(5, (8, 12), 1)
    np.testing.assert_array_equal(model.decode(model.encode(x)), x)


def test_scores_and_samples_do_not_depend_on_the_batch_size(model, monkeypatch):
    x, _ = small_images(5, (8, 12), 1)
    scores, samples = model.bits_per_dim(x, seed=3), model.sample(5, temperature=0.2)
    monkeypatch.setattr(model, "batch_size", 2)
    np.testing.assert_allclose(model.bits_per_dim(x, seed=3), scores, atol=1e-5)
    assert np.abs(model.sample(3, temperature=0.2).astype(int) - samples[:3]).max() <= 1
    assert (model.bits_per_dim(x, seed=4) != scores).all()


def test_log_prob_grad(model):
    x = small_images(1, (8, 12), 1)[0].clip(9, 240)
    gradient = model.log_prob_grad(x)
    step = np.sign(gradient).astype(int)
    np.testing.assert_allclose(
        (model.log_prob(x + step) - model.log_prob(x - step)) / 2, np.abs(gradient).sum(), rtol=0.02
    )


def test_an_overflow_is_reported(model):
    with pytest.raises(DivergenceError, match="overflowed for 2 of 2"):
        model.sample(2, temperature=1e30)


def test_the_demos_operations(model, tmp_path):
    x, _ = small_images(2, (8, 12), 1)
    np.save(tmp_path / "z_manipulate.npy", np.eye(40, 96, dtype=np.float32) / 4)
    editor = Editor(model, read_directions(tmp_path / "z_manipulate.npy"))
    first, second = editor.encode(x[0]), editor.encode(x[1])
    np.testing.assert_array_equal(editor.mix_range(first, second, 3)[0][[0, 2]], x)
    moved = editor.project(editor.manipulate_range(first, 39, 3, scale=2)[1] - first)
    np.testing.assert_allclose(moved[:, 39], [-2, 0, 2], atol=1e-5)
    assert editor.directions["39"][39] == -0.25 and editor.directions["23"][23] == pytest.approx(0.3)


@pytest.mark.parametrize(("name", "beta1"), [("adamax", 0.9), ("adam", 0.9), ("adam2", 0.9), ("adam", 0.0)])
def test_update_rules(session, name, beta1):
    weight, workers = tf.Variable([1.0, -2.0], name="w"), np.array([[1.0, 3.0], [2.0, -1.0]], np.float32)
    descent = GlowOptimizer(
        [weight], Config(optimizer=name, beta1=beta1, weight_decay=0.9), steps_per_epoch=5
    )
    averaged = [(a + b) / 2 for a, b in zip(*(descent.terms([tf.constant(own)]) for own in workers))]
    step = descent.update(averaged, 0.1)
    session.run(tf.global_variables_initializer())
    expected, first, second, mean = np.array([1.0, -2.0]), 0, 0, workers.mean(0)
    for t in (1, 2):
        session.run(step)
        first = beta1 * first + (1 - beta1) * mean
        square = (workers**2).mean(0) if name == "adam2" else mean**2
        second = np.maximum(0.8 * second, abs(mean)) if name == "adamax" else 0.8 * second + 0.2 * square
        size = second if name == "adamax" else np.sqrt(second)
        expected = 0.9 * expected - 0.1 * np.sqrt(1 - 0.8**t) / (1 - beta1**t) * first / size
    np.testing.assert_allclose(session.run(weight), expected, rtol=1e-5)
    assert len(descent.unnamed_keys()) == (3 if beta1 else 2)


def test_abstract_model_xy_round_a_users_own_loss(session, tmp_path):
    feeds = {"x": tf.placeholder(tf.float32, [None]), "y": tf.placeholder(tf.float32, [None])}

    def f_loss(iterator, is_training, reuse=False):
        with tf.variable_scope("model", reuse=reuse):
            slope, offset = (tf.get_variable(name, initializer=0.0) for name in ("slope", "offset"))
        offset = offset.assign(tf.reduce_mean(feeds["y"])) if iterator is None else offset
        loss = tf.reduce_mean(tf.square(slope * feeds["x"] + offset - feeds["y"]))
        return loss, tf.stack([loss, slope])

    x, hps = np.array([-1.0, 1.0]), argparse.Namespace(train_its=10, restore_path="", direct_iterator=False)
    batches, rate = lambda: (x, 2 * x + 5), tf.placeholder(tf.float32)
    fitted = tf_gen.abstract_model_xy(
        session, hps, feeds, batches, batches, {"x": x, "y": 2 * x + 5}, rate, f_loss
    )
    assert fitted.train(0.1).tolist() == [4, 0]
    for _ in range(9):
        fitted.train(0.1)
    raw = fitted.test()
    fitted.save(str(tmp_path / "a.ckpt"))
    fitted.save_ema(str(tmp_path / "ema.ckpt"))
    fitted.polyak_swap()
    averaged = fitted.test()[1]
    assert 0 < averaged < raw[1] and arrays_of(tmp_path / "a.ckpt")["Variable"] == 11
    assert arrays_of(tmp_path / "ema.ckpt") == {
        "model/slope/ExponentialMovingAverage": averaged,
        "model/offset/ExponentialMovingAverage": 5,
    }
    fitted.restore(str(tmp_path / "a.ckpt"))
    np.testing.assert_array_equal(fitted.test(), raw)


def test_glows_model_object(session, tmp_path):
    case = Case("glow/lu_affine")
    x, y, path = case.inputs["x"], case.inputs["y"], str(case.folder / case.description["checkpoint"])
    hps = argparse.Namespace(**case.flags, **case.description["derived"], restore_path=path)
    built = glow.model(session, hps, lambda: (x, y), lambda: (x, y), {"x": x, "y": y})
    assert built.test()[1] == pytest.approx(case.expected["bits_per_dim_noise"].mean(), abs=0.02)
    assert np.abs(built.decode(y, built.encode(x, y)).astype(int) - x).max() <= 1
    assert np.abs(built.sample(y, np.zeros(4)).astype(int) - case.expected["sample_t0"]).max() <= 1
    with tf_gen.load(built.save_ema(str(tmp_path / "ema.ckpt")), n_bits_x=hps.n_bits_x) as averaged:
        case.check(averaged.bits_per_dim(x, dequantize=False), "bits_per_dim_ema", "bits_per_dim")
    assert built.train(0.01)[0] > built.test()[0]


def test_the_joint_model_object(session, tmp_path):
    x = small_images(4)[0]
    a, b = {"x": x, "y": np.zeros(4)}, {"x": 255 - x, "y": np.zeros(4)}
    hps = argparse.Namespace(
        n_levels=1, depth=1, width=4, train_its=10, joint_train=True, gradient_checkpointing=0
    )
    built = glow_joint.model(session, hps, a.values, a.values, a, b.values, b.values, b)
    saved = [arrays_of(built.save_A(str(tmp_path / "0.ckpt")))]
    for number, train in enumerate((built.train_B, built.train), 1):
        figures = train(0.01, *built.get_train_data())
        saved.append(arrays_of(built.save_B(str(tmp_path / f"{number}.ckpt"))))
    moved = [
        {key[6] for key in new if (new[key] != old[key]).any()} for old, new in itertools.pairwise(saved)
    ]
    assert moved == [{"B"}, {"A", "B"}]
    assert figures[0][0] == pytest.approx(figures[0][1] + figures[0][4]) and built.test_B().shape == (5,)
    assert built.decode(a["y"], built.encode(x, a["y"], "model_A"), "model_B").shape == x.shape

"""Properties of the layers, the losses, the schedules and the mixture."""

import math

import numpy as np
import pytest

import tf_gen
from tests.mmd_gan.small import ARCHITECTURE, CONDITIONAL, changed
from tests.support import built_training, small_images
from tf_gen.checkpoints.state import read_state
from tf_gen.compat import tf
from tf_gen.errors import SettingError
from tf_gen.models.mmd_gan import original
from tf_gen.models.mmd_gan.architecture import Design
from tf_gen.models.mmd_gan.config import Config
from tf_gen.models.mmd_gan.loss_types import LOSS_TYPES
from tf_gen.models.mmd_gan.mixture import COVARIANCES, MIXTURES, Mixture, fit_batch
from tf_gen.models.mmd_gan.network import Network
from tf_gen.models.mmd_gan.schedules import Schedule
from tf_gen.nn.randomness import Randomness

X, Y = small_images(24)


def training_with(**settings):
    return built_training("mmd_gan", {"architecture": ARCHITECTURE, "batch_size": 6, **settings}, X, Y)


def one_layer(shape, mode="default", initializer="default", **keys):
    """The design of a discriminator that starts with this layer, and that layer as a network."""
    architecture = {
        "input": [shape],
        "code": [[1, "linear"]],
        "generator": [{"name": "g", "out": math.prod(shape), "op": "d", "out_reshape": shape}],
        "discriminator": [{"name": "l", "bias": None, "out_reshape": [-1], **keys}],
    }
    design = Design.of(architecture, "channels_first", mode, initializer)
    return design, Network(design, design.discriminator)


@pytest.mark.parametrize("mode", ["PICO", "PIM"])
@pytest.mark.parametrize(
    "keys",
    [
        {"out": 3},
        {"out": 2, "kernel": 4, "strides": 2},
        {"out": 2, "dilation": 2, "padding": "VALID"},
        {"out": 2, "op": "tc", "kernel": 4, "strides": 2},
        {"out": 1, "op": "tc"},
        {"out": 4, "op": "d", "in_reshape": [70]},
    ],
    ids=str,
)
def test_spectral_norm_converges(mode, keys, graph):
    graph.seed = 1
    design, network = one_layer([2, 5, 7], mode, w_nm="s", **keys)
    operator = network(tf.reshape(tf.eye(70), [70, *design.image_shape]), training=True)
    with tf_gen.MySession() as session:
        fetches = [operator, network.norms["dis/l/kernel"], tf.trainable_variables()[0]]
        matrix, sigma, kernel = session.run_m_times(fetches, max_iter=400)
    if mode == "PICO":  # without act_k the constant is 1
        assert np.linalg.norm(matrix, 2) == pytest.approx(1, abs=2e-3)
    else:
        assert sigma == pytest.approx(np.linalg.norm(kernel.reshape(-1, kernel.shape[-1]), 2), rel=1e-4)


def test_dilation_is_tensorflows(graph):
    x = tf.constant(X[:2] / np.float32(255))
    ours = one_layer([3, 8, 8], out=2, dilation=2, out_reshape=[128])[1](x)
    theirs = tf.transpose(tf.nn.atrous_conv2d(x, tf.trainable_variables()[0], 2, "SAME"), [0, 3, 1, 2])
    with tf_gen.MySession() as session:
        np.testing.assert_allclose(*session.run([ours, tf.reshape(theirs, [2, -1])]), atol=1e-5)


@pytest.mark.parametrize(
    ("initializer", "act", "deviation"),
    [
        ("default", "relu", (2 / 200) ** 0.5),
        ("default", "sigmoid", (16 / 150) ** 0.5),
        ("default", "tanh", (1 / 150) ** 0.5),
        ("sn_paper", "relu", 0.02 * 0.88),
        ("pg_paper", "lrelu", 0.88 * (2 / 202) ** 0.5),
    ],
)
def test_initial_kernels(initializer, act, deviation, graph):
    _, network = one_layer([2, 10, 10], initializer=initializer, out=100, op="d", in_reshape=[200], act=act)
    network(tf.zeros([1, 10, 10, 2]))
    with tf_gen.MySession() as session:
        assert session.run(network.layers[0]._kernel).std() == pytest.approx(deviation, rel=0.03)


@pytest.mark.parametrize("loss", [*sorted(set(LOSS_TYPES.values())), "rep_gp", "rmb_gp", "rep_ds", "rmb_ds"])
@pytest.mark.slow
def test_every_loss_trains_both_networks(loss):
    architecture = CONDITIONAL if loss in ("wasserstein", "rmb_gp") else ARCHITECTURE
    with training_with(loss_type=loss, architecture=architecture) as (training, session):
        before = read_state(session.sess, training.state)
        session.start_queues()
        losses = [value for step in range(3) for value in training.step(session, step).values()]
        after = read_state(session.sess, training.state)
    assert all(np.isfinite(x).all() for x in (losses, *after.values()))
    moved = [key for key in after if key.endswith(("kernel", "in_rand", "average", "mean"))]
    assert all((after[key] != before[key]).any() for key in moved)


@pytest.mark.parametrize(
    ("schedule", "counts"),
    [
        (None, (12, 12)),
        ("1,5", (12, 3)),
        ("4,1", (3, 12)),
        ("-3,3", (8, 4)),
        ("3:2", (8, 4)),
        ("dynamic", (12, 12)),
    ],
)
@pytest.mark.slow
def test_each_schedule_updates_each_network_the_stated_number_of_times(schedule, counts):
    with training_with(imbalanced_update=schedule) as (training, session):
        session.loop(lambda step: training.step(session, step), [], 0, 12)
        state = read_state(session.sess, training.state)
    assert [-np.log2(state[key]) - 1 for key in ("beta1_power", "beta1_power_1")] == list(counts)
    assert state["global_step"] == 12


def test_the_dynamic_schedule_skips_the_discriminator():
    networks = Schedule.parse("dynamic").networks
    assert networks(999, 0.4, 0.9) == networks(1000, 0.4, 0.24) == ("dis", "gen")
    assert networks(1000, 0.4, 0.26) == ("gen",)


def test_same_class_batches():
    with training_with(architecture=CONDITIONAL, sample_same_class=True) as (training, session):
        session.start_queues()
        tower = training.built[0]
        batches = [session.execute([tower.inputs["labels"], tower.result.y_gen]) for _ in range(12)]
    assert {tuple(np.unique(batch)) for batch in batches} == {(0,), (1,), (2,)}


@pytest.mark.parametrize("cov_type", COVARIANCES)
def test_samples_of_the_mixture(cov_type, graph):
    sigma = {"full": [[4.0, 1.0], [1.0, 1.0]], "diag": [4.0, 0.25], "spherical": 4.0}[cov_type]
    mixture = Mixture(2, 2, cov_type)
    with tf_gen.MySession() as session:
        mixture.set(
            session.sess, (np.array([0.25, 0.75]), np.array([[-50, 0], [50, 0]]), np.array([sigma] * 2))
        )
        samples = session.run(mixture.sample(Randomness(0), 20000))
    second = samples[samples[:, 0] > 0]
    assert len(second) / 20000 == pytest.approx(0.75, abs=0.01)
    np.testing.assert_allclose(
        np.cov(second.T), sigma if cov_type == "full" else np.eye(2) * sigma, atol=0.15
    )


@pytest.mark.parametrize("key", MIXTURES)
def test_every_mixture_survives_far_and_constant_scores(key):
    random = np.random.default_rng(0)
    mixture = tf_gen.default_mogs(key, 2, 2, "full", 0.5, 1, False, None)
    mixture.random_state = np.random.RandomState(0)
    for batch in (np.zeros((20, 2)), *(random.normal(1000, 1, (200, 2)) for _ in range(30))):
        pi, mu, sigma = fit_batch(mixture, batch, "full", False, False)
        assert np.isfinite(sigma).all()
    np.testing.assert_allclose(pi @ mu, 1000, atol=0.3)
    pi, _, sigma = fit_batch(mixture, batch, "full", True, True)
    np.testing.assert_equal((pi, sigma), ([0.5, 0.5], [np.eye(2)] * 2))


@pytest.mark.parametrize(
    ("architecture", "words"),
    [
        (changed("generator", 1, op="sc"), "l2 of the generator: the op 'sc'"),
        (changed("generator", 1, type="res"), "the type 'res'"),
        (changed("generator", 1, act="crelu"), "the act 'crelu'"),
        (changed("generator", 1, scale=["avg", -2]), "`scale`"),
        (changed("generator", 1, out=2.5), "`out` must be a whole number"),
        (changed("generator", 1, name="l1"), "two layers called l1"),
        (changed("generator", 1, strides=1), r"gives \[3, 4, 4\]"),
        (changed("discriminator", 0, out_reshape=[31]), "cannot reshape"),
        (changed("discriminator", 0, out_reshape=None), "needs a vector"),
        ({**changed("generator", 0, out_reshape=[4, 4, 2]), "input": [[8, 8, 3]]}, "channels_last order"),
        ({**ARCHITECTURE, "code": 4}, "`code`"),
    ],
)
def test_a_bad_architecture_is_named(architecture, words):
    with pytest.raises(SettingError, match=words):
        Design.of(architecture)


def test_mistakes_in_the_legacy_calls(graph):
    scores = tf.zeros([4, 2])
    with pytest.raises(NotImplementedError, match="rff"):
        tf_gen.GANLoss()(scores, scores, "rff")
    for loss, keywords in (
        ("rep", {}),
        ("wasserstein", {}),
        ("rep", {"batch_size": 4, "rep_weights": [1, 1]}),
    ):
        with pytest.raises(AssertionError):
            tf_gen.GANLoss()(scores, scores, loss, **keywords)
    with pytest.raises(AssertionError, match="gen/l1 is conditional"):
        tf_gen.SNGan(CONDITIONAL).init_net()
    with pytest.raises(NotImplementedError, match="fixed_g"):
        tf_gen.SNGan(ARCHITECTURE).mmd_gradient_penalty(scores, scores, scores, scores, 4)


@pytest.mark.parametrize(
    ("preset", "last", "start", "sub_folder"),
    [
        ("cifar10", ("gen/l5_t32", "dis/l8_s"), 512 * 16, "sngan_rep_5e-04_2e-04_k1.68_0.0_-1.0"),
        ("stl10", ("gen/l5_t32", "dis/l8_s"), 512 * 36, "sngan_rep_2e-04_2e-04_k1.68_0.0_-1.0"),
        ("celeba", ("gen/l6_t32", "dis/l10_s"), 1024 * 16, "sngan_rep_1e-04_2e-04_k1.52_0.0_-1.0"),
        ("lsun", ("gen/l6_t32", "dis/l10_s"), 1024 * 16, "sngan_rep_2e-04_1e-04_k1.52_0.0_-1.0"),
    ],
)
def test_the_papers_presets(preset, last, start, sub_folder, tmp_path):
    config = Config.of(Config.explicit({"preset": preset}))
    variables = config.design.variables()
    assert (config.design.generator[-1].scope, config.design.discriminator[-1].scope) == last
    assert (variables["gen/l1/kernel/kernel"], variables[f"{last[1]}/kernel/kernel"]) == (
        (128, start),
        (start, 16),
    )
    assert ("gen/l1/BN/BN/gamma" in variables) == (preset == "stl10")
    assert config.sub_folder == sub_folder
    shown = original.settings_in(variables, tmp_path / "model.ckpt")
    assert Config(architecture=shown["architecture"].value).design == config.design

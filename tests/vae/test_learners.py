"""The Learners, with the original's model classes and with a user's own."""

import importlib
import re
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import tf_gen
from tests.support import ROOT, Case, arrays_of, write_small_data
from tests.vae.helpers import named_weight
from tf_gen.compat import tf
from tf_gen.errors import SettingError
from tf_gen.legacy import vae


@pytest.fixture(autouse=True)
def graph(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.random.seed(0)
    with tf.Graph().as_default():
        tf.set_random_seed(0)
        yield


class PerPixel:
    """A user's model: one logit for each position."""

    def __init__(self, counters):
        pass

    def build_graph(self, batch_size, img_size):
        self.x = tf.placeholder(tf.float32, [batch_size, img_size, img_size, 1])
        self.masks = tf.placeholder(tf.float32, [batch_size, img_size, img_size])
        logits = tf.get_variable("logits", self.x.shape[1:], initializer=tf.zeros_initializer()) + 0 * self.x
        nats = tf.nn.sigmoid_cross_entropy_with_logits(labels=self.x, logits=logits)[..., 0]
        self.loss = self.loss_nll = tf.reduce_sum(nats * (1 - self.masks)) / batch_size
        self.x_hat = tf.cast(logits > 0, tf.float32)


def own_learner(keys=("nll loss", "total loss")):
    learner = tf_gen.Learner(2, "run", 8, "own")
    learner.load_data(write_small_data("shapes.npz", channels=1), 4)
    learner.construct_models(PerPixel, {"batch_size": 2, "img_size": 8}, 0.1, eval_keys=keys)
    return learner


def test_a_users_model_trains_resumes_and_inpaints():
    learner, masks = own_learner(), vae.get_generator("center", 8)
    with tf_gen.MySession() as session:
        learner.set_session(session)
        learner.train(masks, masks, max_num_epoch=2, save_interval=2)
    first, *_, last = learner.monitor.past_epoch_stats
    assert list(last) == ["total loss", "nll loss"] and last["total loss"] < first[
        "total loss"
    ] < 16 * np.log(2)
    assert Path("results/own/train_shapes_sample_2.png").exists()

    with tf.Graph().as_default(), tf.Session() as session:
        learner = own_learner()
        session.run(tf.global_variables_initializer())
        learner.set_session(session)
        assert learner.eval("eval", masks) == pytest.approx(last)
        learner.train(masks, max_num_epoch=3, restore=True)
        x, masked, completed = learner.sample(next(iter(learner.test_set))[:3], masks)
    assert re.findall(r"\* epoch (\d)", Path("run/logfile").read_text()) == list("0123")
    observed = np.load("center_shapes.npz")["masks"] == 1
    assert (completed[observed] == x[observed]).all() and (masked[~observed] == 0.5).all()


def test_a_learner_names_what_is_wrong():
    with pytest.raises(SettingError, match="sets no `mi`"):
        own_learner(["mi"])
    with pytest.raises(SettingError, match="'elbo'"):
        own_learner(["elbo"])
    with pytest.raises(SettingError, match="shared evenly"):
        tf_gen.Learner(3, "run", 28).load_data("sample", 4)


def test_a_model_class_reproduces_the_reference_case():
    case, model = Case("vae/conv_vae_28"), vae.ConvVAE(counters={})
    model.build_graph(
        4, 28, z_dim=5, reg_type="mmd", beta=1000, network_type="binary", nonlinearity=tf.nn.elu
    )
    assert [x.op.name for x in tf.global_variables()] == [x for x in case.variables() if "/" in x]
    feed = {x: named_weight(x.op.name, tuple(x.shape)) for x in tf.global_variables()}
    with tf.Session() as session:
        for variable, value in feed.items():
            session.run(variable.initializer, {variable.initializer.inputs[1]: value})
        feed = {getattr(model, name): x for name, x in case.inputs.items()} | {
            model.x: case.inputs["x"] / 255
        }
        for mode in ("eval", "train"):
            loss = session.run(model.loss, {**feed, model.is_training: mode == "train"})
            assert loss == pytest.approx(case.expected[f"{mode}/loss"], rel=1e-4)


@pytest.mark.slow
def test_phase_ce_with_the_originals_classes():
    learner = vae.ControlledPixelVAELearner(2, "run", 28, 2, "ce")
    learner.load_data(write_small_data("shapes.npz", 8, 4, size=28, channels=1), 4)
    options = {"batch_size": 2, "img_size": 28, "z_dim": 2, "nr_resnet": 1, "nr_filters": 4}
    trained, masks = ["forward_pixel_cnn", "reverse_pixel_cnn"], vae.get_generator("random rec", 28)
    learner.construct_models(vae.ControlledConvPixelVAE, options, 0.01, trained, ["bits per dim", "mi"])
    with tf_gen.MySession() as session:
        learner.set_session(session)
        learner.save()
        before = arrays_of("run")
        learner.train(masks, max_num_epoch=0, save_interval=1)
        after = arrays_of("run")
        x, masked, completed = learner.sample(next(iter(learner.test_set)), masks)
        learner.inpainting(masks, layout=(2, 2))
        cells = learner.latent_traversal(x[0], num_traversal_step=2, mgen=masks)[2]
        learner.inspect(1, 2)
        learner.preload("run", ["conv_encoder"])
        with pytest.raises(SettingError, match="hides nothing"):
            learner.train(vae.get_generator("transparent", 28))
    for key in (key for key in before if "coder" in key):
        assert np.array_equal(before[key], after[key]) != ("moving" in key), key
    assert (completed == x)[masked != 0.5].all() and (completed != x).any() and cells.shape == (4, 28, 28, 1)
    assert Path("results/inspect_shapes_sample_1.png").exists()
    with tf_gen.load("run", nonlinearity="elu") as model:
        assert (model.config.phase, model.step) == ("ce", 2)


def test_get_trainable_variables():
    for name in ("a/x", "b/x", "a/y"):
        tf.get_variable(name, [])
    assert [x.op.name for x in tf_gen.get_trainable_variables(["b/", "a/"])] == ["b/x", "a/x", "a/y"]
    assert [x.op.name for x in tf_gen.get_trainable_variables(["b/", "y"], "not in")] == ["a/x"]


def test_monitor(capsys):
    x = tf.placeholder(tf.float32, [])
    monitor = tf_gen.Monitor({"a": x, "b c": 2 * x}, "settings", "log")
    with tf.Session() as session:
        for value, log in ((1, True), (2, False)):
            for offset in (0, 1):
                monitor.evaluate(session, {x: value + offset})
            monitor.summarise_epoch(time=1.234, log=log)
    tf_gen.Monitor({}, "settings", "log")
    assert Path("log").read_text() == "settings\n* epoch 0 {1.23s} -- a:1.500   b c:3.000   \n"
    assert capsys.readouterr().out.splitlines()[1].startswith("* epoch 1 {1.23s} -- a:2.500")


def test_tower_learner_needs_only_grads_and_sums_them():
    w = tf.get_variable("w", initializer=[1.0, 1.0])
    towers = [SimpleNamespace(grads=[tf.constant(g)]) for g in ([1.0, -3.0], [2.0, 1.0])]
    with pytest.raises(SettingError, match="`variables`"):
        tf_gen.TowerLearner(None, towers, None)
    with tf.Session() as session:
        session.run(w.initializer)
        learner = tf_gen.TowerLearner(session, towers, "discarded", variables=[w], lr=0.1)
        np.testing.assert_array_equal(session.run(learner.aggregated_grads), [[3, -2]])
        learner.steps_per_epoch = 2
        learner.run(2, 1, 1)
    np.testing.assert_allclose(arrays_of("test/params.ckpt")["w"], [0.6, 1.4], atol=1e-4)


@pytest.mark.slow
def test_step_learner_on_a_binary_pixelcnn():
    model, images = vae.BinaryPixelCNN(), np.full((2, 4, 4), 0.9)
    model.build_graph(2, 4, nr_resnet=1, nr_filters=4)
    step = tf_gen.adam_updates(tf.trainable_variables(), model.loss, 0.03)
    with tf_gen.MySession() as session:
        learner = vae.StepLearner(session, [model], step, [images] * 20, [images])
        first, second = learner.run(2, eval_interval=2)
        assert "eval loss" not in first and second["eval loss"] < 0.05
        assert learner.sample_from_model().mean() > 0.9


@pytest.mark.parametrize("example", ["neural_process", "maml"])
@pytest.mark.slow
def test_the_few_shot_examples_fit_unseen_sinusoids(example, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples")
    before, after = importlib.import_module(example).main(["--epochs=1", "--save_dir=run"])
    assert after < before / 4
    assert Path("run/fits.png").exists() and Path("run/params.ckpt.index").exists()


@pytest.mark.slow
def test_the_manuals_learner_example_runs():
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "legacy.md").read_text(), re.DOTALL)
    names = {}
    exec(blocks[-1], names)
    first, _, last = (line["total loss"] for line in names["learner"].monitor.past_epoch_stats)
    assert last < first and Path("results/own/train_sample_sample_2.png").exists()

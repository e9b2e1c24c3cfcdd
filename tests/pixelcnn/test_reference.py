"""The numbers that openai/pixel-cnn computed."""

import json

import numpy as np
import pytest

import tf_gen
from tests.support import Case, arrays_of, as_taken, built_training
from tf_gen.checkpoints.checkpoint import open_checkpoint
from tf_gen.checkpoints.state import read_state
from tf_gen.compat import tf
from tf_gen.models.pixelcnn.layers import Pass, layers_of
from tf_gen.nn import mixture
from tf_gen.nn.layers import to_signed_unit
from tf_gen.nn.streams import u_shaped
from tf_gen.optim.gradients import plain_gradients


def case_of(name):
    return Case(f"pixelcnn/pixelcnnpp_{name}")


def load(case, **settings):
    return tf_gen.load(
        case.folder / "ckpt", resnet_nonlinearity=case.flags["resnet_nonlinearity"], **settings
    )


@pytest.mark.parametrize("name", ["unconditional", "conditional", "v1_format"])
@pytest.mark.parametrize(("weights", "key"), [("ema", "bits_per_dim"), ("raw", "bits_per_dim_raw")])
def test_bits_per_dim(name, weights, key):
    case = case_of(name)
    with load(case, weights=weights) as model:
        case.check(model.bits_per_dim(case.inputs["x"], case.inputs.get("y")), key, "bits_per_dim")
        assert model.step == 8
        for flag in ("nr_resnet", "nr_filters", "nr_logistic_mix", "class_conditional"):
            assert getattr(model.config, flag) == case.flags[flag]


@pytest.mark.parametrize("name", ["unconditional", "conditional"])
@pytest.mark.slow
def test_activations(name):
    case = case_of(name)
    with load(case) as model:

        def build(images, labels=None):
            x, how, config = (
                to_signed_unit(images),
                Pass(condition=model.network.condition(labels)),
                model.config,
            )
            output = model.network(x, how)[0]
            with tf.variable_scope("model", reuse=True), layers_of(how, config.resnet_nonlinearity) as layers:
                streams = u_shaped(layers, x, config.nr_filters, config.nr_resnet)
            bottom = 3 * config.nr_resnet + 2
            inner = {
                "u_first_0": streams.u[0],
                "ul_first_0": streams.ul[0],
                "u_bottom_0": streams.u[bottom],
                "ul_bottom_0": streams.ul[bottom],
                "ul_last_0": streams.ul[-1],
            }
            return {"output_0": output, **{key: value[:, :8, :8] for key, value in inner.items()}}

        found = model.run(build, images=case.inputs["x"], labels=case.inputs.get("y"))
    for key, value in found.items():
        case.check(value[0], key, "activations")


def test_energy_distance():
    case = case_of("energy")
    with load(case) as model:

        def build(images):
            x, noise = to_signed_unit(images), tf.constant(case.inputs["noise"])
            samples = tf.stack(model.network.energy_samples(x, Pass(), noise), axis=1)
            return {"samples": samples, "distance": model.network.loss(x, Pass(), noise)}

        found = model.run(build, images=case.inputs["x"])
    case.check(found["samples"].swapaxes(0, 1), "samples")
    case.check(found["distance"].sum(), "energy_distance")


def test_mixture():
    case = Case("pixelcnn/mixture_loss")
    with tf.Graph().as_default(), tf.Session() as session:
        given = {key: tf.constant(value) for key, value in case.inputs.items()}
        x = to_signed_unit(given["x"])
        noise = mixture.gumbel_noise(given["u_mixture"]), mixture.logistic_noise(given["u_logistic"])
        case.check(session.run(tf_gen.discretized_mix_logistic_loss(x, given["l"], sum_all=False)), "nll")
        case.check(
            -session.run(mixture.log_prob_per_channel(x, tf.unstack(given["l_per_chn"]))).ravel(),
            "nll_per_chn",
        )
        case.check(session.run(mixture.draw(given["l"], *noise)), "sample")


@pytest.fixture
def restored():
    case = case_of("unconditional")
    with built_training("pixelcnn", case.flags, case.inputs["x"]) as (training, session):
        training.restore(session, open_checkpoint(case.folder / "ckpt"))
        yield case, training, session


def test_gradients(restored):
    case, training, session = restored
    variables = {variable.op.name: variable for variable in tf.trainable_variables()}
    loss = tf.reduce_sum(training.loss({"images": tf.constant(case.inputs["x"])}, None))
    found = dict(zip(variables, session.execute(plain_gradients(loss, list(variables.values())))))
    for name, expected in case.group("grad").items():
        np.testing.assert_allclose(
            found[name], expected, rtol=0, atol=1e-3 * np.abs(expected).max(), err_msg=name
        )


def test_two_training_steps(restored):
    case, training, session = restored
    figures = []
    for step, key in enumerate(("x", "x_step2")):
        taken = as_taken(training, images=case.inputs[key])
        figures.append(training.update.run(session, {training.rate: training.learning_rate(step)}, taken))
    case.check([figure["bits_per_dim"] for figure in figures], "train_bits_per_dim", "bits_per_dim")
    after = read_state(session.sess, training.state)
    for name in case.group("after"):
        case.check(after[name], f"after/{name}", "after")
    case.check(training.model(session).bits_per_dim(case.inputs["x"]), "bits_per_dim_after", "bits_per_dim")


@pytest.mark.slow
def test_data_dependent_init(restored):
    case, training, session = restored
    training.initialise_on(session, {"images": case.inputs["x"]})
    found = read_state(session.sess, training.state)
    for name in case.group("init"):
        case.check(found[name], f"init/{name}", "init")


@pytest.mark.parametrize("name", ["unconditional", "conditional", "energy"])
@pytest.mark.slow
def test_our_checkpoint_has_the_originals_keys(name, command, tmp_path):
    case = case_of(name)
    (tmp_path / "flags.json").write_text(json.dumps(case.flags))
    x = case.inputs["x"][:, :8, :8].repeat(5, axis=0)[:10]
    np.savez("data.npz", x_train=x, y_train=np.arange(10), x_test=x, y_test=np.arange(10))
    command("train_pixelcnn", "flags.json", "--data", "data.npz", "-o", "run", "--max_steps", 0)
    ours = {key: (value.shape, value.dtype.name) for key, value in arrays_of("run/params_cifar.ckpt").items()}
    assert ours == case.variables()

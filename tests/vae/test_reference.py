"""The numbers that the original programs computed."""

import json
import re

import numpy as np
import pytest

import tf_gen
from tests.support import Case, arrays_of, as_taken, built_training
from tests.vae.helpers import named_weight
from tf_gen.checkpoints.checkpoint import write_checkpoint
from tf_gen.checkpoints.state import read_state, write_state
from tf_gen.compat import tf
from tf_gen.data.mask_generators import get_generator
from tf_gen.models.vae.layers import Pass
from tf_gen.models.vae.loss import given_pixels, objective
from tf_gen.nn.randomness import Randomness
from tf_gen.optim.gradients import plain_gradients

RELEASE = ["conv_vae_28", "pixel_vae_32_pvae", "bidirectional_32"]
NOISE = ("eps", "fill", "mmd_prior")


def settings_of(case):
    return {"model": "mse_vae", **case.flags, "dropout_p": 0, "nr_gpu": 1}


def stored_arrays(case):
    if (case.folder / "ckpt").exists():
        return arrays_of(case.folder / "ckpt")
    return {
        name: named_weight(name, shape) if "/" in name else np.full(shape, name == "Variable", np.float32)
        for name, (shape, _) in case.variables().items()
    }


def check(case, actual, key):
    limits = {name: case.tolerance[name] for name in ("rtol", "atol")}
    if key.endswith("/mmd"):
        limits = {"rtol": 0, "atol": 1e-6}
    np.testing.assert_allclose(actual, case.expected[key], err_msg=key, **limits)


@pytest.fixture(scope="module", params=RELEASE)
def built(request):
    case = Case(f"vae/{request.param}")
    with built_training("vae", settings_of(case), case.inputs["x"]) as (training, session):
        yield case, training, session


def start(case, training, session):
    """Sets the case's weights, and returns one tower's draw and its noise as feeds."""
    write_state(session.sess, training.state, stored_arrays(case))
    x, masks = training.network.pixels.scaled(case.inputs["x"]), case.inputs["masks"].astype(np.float32)
    found = training.built[0].result
    return as_taken(training, x=x, masks=masks), {found[k]: case.inputs[k] for k in NOISE if k in case.inputs}


def test_keys_and_shapes(built):
    case, training, _ = built
    assert {key: part.shape for key, part in training.state.items()} == {
        key: shape for key, (shape, _) in case.variables().items()
    }


@pytest.mark.parametrize("mode", ["eval", "train"])
def test_forward(built, mode):
    case, training, session = built
    (inputs,), _ = start(case, training, session)
    x, seen, how = (
        tf.constant(inputs["x"]),
        tf.constant(inputs["masks"]),
        Pass(mode == "train", Randomness(0)),
    )
    found = objective(training.network, x, given_pixels(training.config, seen), seen, how)
    found["pixel_params"] = found["pixel_params"][:, ::3, ::3]
    feed = {found[name]: case.inputs[name] for name in NOISE if name in case.inputs}
    for name, value in session.execute({name: found[name] for name in case.group(mode)}, feed).items():
        check(case, value, f"{mode}/{name}")


def feeds_a_batch_norm(name):
    return re.search(r"conv_(en|de)coder.*/(b|bias)$", name)


def test_gradients_and_one_step(built):
    case, training, session = built
    if "step_names" not in case.expected:
        pytest.skip("the case records no step")
    taken, noise = start(case, training, session)
    tower = training.built[0]
    assert [x.op.name for x in training.parameters] == list(case.expected["grad_names"])
    feed = {**noise, **{tower.inputs[name]: value for name, value in taken[0].items()}}
    gradients = session.execute(plain_gradients(tower.result["loss"], training.parameters), feed)
    norms = np.array([np.linalg.norm(x) for x in gradients])
    # The gradient of a bias that feeds a batch norm is zero, so both sides hold only rounding noise.
    real = np.array([not feeds_a_batch_norm(name) for name in case.expected["grad_names"]])
    limits = {name: case.tolerance[name] for name in ("rtol", "atol")}
    np.testing.assert_allclose(norms[real], case.expected["grad_norms"][real], **limits)
    assert (norms[~real] < 1e-5 * norms.max()).all()

    training.update.run(session, noise, taken)
    after, misses = read_state(session.sess, training.state), []
    skips_moving = "skip moving means and variances" in case.tolerance["step_values"]
    assert after["Variable"] == case.expected["step_t"]
    for name, expected in zip(case.expected["step_names"], case.expected["step_values"]):
        values = after[name].ravel()[:: max(1, after[name].size // 32)][:32]
        if not feeds_a_batch_norm(name) and not (skips_moving and "/moving_" in name):
            misses.extend(np.abs(values - expected[: len(values)]) > 1e-4)
    assert np.mean(misses) <= 0.01


@pytest.mark.parametrize("name", RELEASE)
def test_masks(name):
    case = Case(f"vae/{name}")
    np.random.seed(123)
    masks = get_generator("random rec", case.flags["img_size"]).gen(case.flags["batch_size"])
    np.testing.assert_array_equal(masks, case.inputs["masks"])


@pytest.mark.parametrize("name", RELEASE)
def test_an_originals_checkpoint_is_recognised_and_scores_the_same(name, tmp_path):
    case = Case(f"vae/{name}")
    write_checkpoint(tmp_path / "params.ckpt", stored_arrays(case))
    with tf_gen.load(tmp_path, nonlinearity="elu") as model:
        shown = ("img_size", "network_type", "z_dim", "nr_resnet", "nr_filters", "phase")
        assert all(getattr(model.config, flag) == case.flags[flag] for flag in shown if flag in case.flags)
        x, masks = model.network.pixels.scaled(case.inputs["x"]), case.inputs["masks"]
        found = model.whole_pass(x, masks, case.expected.get("eval/z"))
        check(case, found["parameters"][:, ::3, ::3], "eval/pixel_params")
        if name == "conv_vae_28":
            check(case, model.encode(case.inputs["x"], masks=masks), "eval/z_mu")
        if name == "bidirectional_32":
            check(case, model.bits_per_dim(case.inputs["x"], masks=masks).mean(), "eval/bits_per_dim")
            assert model.step == 3


@pytest.mark.slow
def test_training_goes_on_from_an_originals_checkpoint(command, tmp_path):
    case = Case("vae/bidirectional_32")
    write_checkpoint(tmp_path / "run" / "params_celeba.ckpt", stored_arrays(case))
    np.savez("data.npz", x_train=case.inputs["x"], x_test=case.inputs["x"])
    (tmp_path / "flags.json").write_text(json.dumps(case.flags))
    flags = ("flags.json", "--data", "data.npz", "-sd", "run", "--max_steps", 3)
    assert "--load_params" in command.refuses("train_vae", *flags)
    command("train_vae", *flags, "-lp")
    ours, theirs = arrays_of("run"), stored_arrays(case)
    assert ours.keys() == theirs.keys()
    assert all(np.array_equal(ours[key], theirs[key]) for key in theirs)


def test_squared_error_vae():
    case = Case("vae/mse_vae_128")
    with built_training("vae", settings_of(case), case.inputs["x"]) as (training, session):
        assert {key: part.shape for key, part in training.state.items()} == {
            key: shape for key, (shape, _) in case.variables().items()
        }
        weights = {key: part for key, part in training.state.items() if "/" in key}
        write_state(session.sess, weights, {key: named_weight(key, x.shape) for key, x in weights.items()})
        tower, towers = training.built[0], []
        names = {"MSE": "nll_per_example", "KLD": "kld_per_example", "loc": "z_mu", "z": "z"}
        names |= {"log_var": "z_log_sigma_sq", "x_hat": "pixel_params", "loss": "loss"}
        for rows in (slice(0, 2), slice(2, 4)):
            feed = {
                tower.inputs["x"]: training.network.pixels.scaled(case.inputs["x"][rows]),
                tower.inputs["masks"]: case.inputs["masks"][rows],
                tower.result["eps"]: case.inputs["eps"][rows],
            }
            towers.append(session.execute({key: tower.result[ours] for key, ours in names.items()}, feed))
    check(case, np.mean([found.pop("loss") for found in towers]), "loss")
    for key in towers[0]:
        value = np.concatenate([found[key] for found in towers])
        check(case, value[:, ::5, ::5] if key == "x_hat" else value, key)

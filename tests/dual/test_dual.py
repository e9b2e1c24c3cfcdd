import os
import pickle
import re
import zlib

import numpy as np
import pytest

import tf_gen
from tests.support import Case, arrays_of, as_taken, built_training, log_of, small_images, write_small_data
from tf_gen.checkpoints.state import read_state, write_state
from tf_gen.compat import tf
from tf_gen.models.dual.network import standardise

CASE = Case("pixelcnn/dual_learning")
UNCONDITIONAL = Case("pixelcnn/pixelcnnpp_unconditional").folder / "ckpt"
SMALL = {
    "nr_resnet": 1,
    "nr_filters": 2,
    "nr_logistic_mix": 1,
    "resnet_units": 1,
    "batch_size": 2,
    "lm_constant": 3,
}


def case_weights():
    arrays = {}
    for name, (shape, dtype) in CASE.variables().items():
        rows = CASE.description["weights"]["suffix_offset_scale"]
        row = next(
            (row for row in rows if name.removesuffix("/ExponentialMovingAverage").endswith(row[0])), None
        )
        noise = np.random.RandomState(zlib.crc32(name.encode())).standard_normal(shape)
        arrays[name] = np.asarray(
            row[1] + row[2] * noise if row else np.full(shape, name == "Variable"), dtype
        )
    return arrays


def test_reference():
    x, y, scores = (CASE.inputs[name] for name in ("x", "y", "lm_score"))
    batch = {
        "images": x,
        "augmented": x,
        "labels": y.astype(np.int64),
        "marginal_bits": scores,
        "soft": np.array(False),
    }
    with built_training("dual", {**CASE.flags, "lm_constant": 1}, x, y.astype(np.int64)) as (
        training,
        session,
    ):
        ours = {key: (part.shape, part.variable.dtype.name) for key, part in training.state.items()}
        assert ours == CASE.variables()
        write_state(session.sess, training.state, case_weights())
        model = training.model(session)
        CASE.check(session.execute(standardise(tf.constant(x)))[0], "standardised_0", "all")
        CASE.check(model.classify(x), "probabilities_eval", "all")
        found = model.score(training.data.train, np.arange(len(x)), 0)
        CASE.check(found["cross_entropy"], "classifier_nll_eval", "all")
        CASE.check(found["bits_per_dim"], "bits_per_dim", "all")

        values = training.update.run(
            session, {training.rate: 0, training.classifier_rate: 0}, as_taken(training, **batch)
        )
        after, generator_names = (
            read_state(session.sess, training.state),
            [v.op.name for v in tf.trainable_variables("model/")],
        )
    for name, key in (("consistent", "consistent_loss"), ("cost_I2L",) * 2, ("cost_L2I",) * 2):
        CASE.check(values[name], key, "all")
    assert values["cross_entropy"] == pytest.approx(CASE.expected["classifier_nll_train"].mean(), abs=2e-4)
    assert values["bits_per_dim"] == pytest.approx(
        CASE.expected["generator_nll"].mean() / 3072 / np.log(2), abs=2e-4
    )
    # After one step from zero, the slots hold the gradients.
    for name in CASE.group("grad"):
        if name in generator_names:
            CASE.check(after[f"Variable_{2 * generator_names.index(name) + 2}"] / 0.05, f"grad/{name}", "all")
        else:
            CASE.check(after[f"{name}/Momentum"], f"grad/{name}", "all")


def one_step(**settings):
    with built_training("dual", {**SMALL, **settings}, *small_images(4)) as (training, session):
        before = {key: value.copy() for key, value in read_state(session.sess, training.state).items()}
        session.start_queues()
        values = training.step(session, 0)
        after = read_state(session.sess, training.state)
    return values, after, {key for key in after if (after[key] != before[key]).any()}


def test_only_the_classifier_with_debiased_statistics_and_the_other_gap():
    values, after, changed = one_step(
        oneside="I2L", nr_gpu=2, batch_size=1, L2I_normalization=True, useSoftLabel=1
    )
    assert all(key.startswith("I2L/") for key in changed) and "Variable" not in after
    scope = "I2L/unit_last/final_bn"
    assert (after["I2L/global_step"], after[f"{scope}/{scope}/moving_mean/local_step"]) == (1, 2)
    np.testing.assert_allclose(
        after[f"{scope}/moving_mean"], after[f"{scope}/{scope}/moving_mean/biased"] / 0.19, rtol=1e-5
    )
    mean_gap = (3 - values["bits_per_dim"]) * np.log(2) + values["cross_entropy"] + np.log(0.1)
    assert mean_gap**2 <= values["consistent"] < 1.5 * mean_gap**2


def test_only_the_generator_by_sgd_with_its_averages():
    _, after, changed = one_step(oneside="L2I", L2IuseSGD=True, useSoftLabel=2, use_wide_resnet=True)
    assert (
        all(key.startswith("model/") for key in changed)
        and "model/conv2d_0/g/ExponentialMovingAverage" in changed
    )
    assert not any("Momentum" in key or "Variable" in key for key in after) and after[
        "I2L/logit/DW"
    ].shape == (640, 10)


def test_the_command_its_warm_starts_and_its_modes(command, tmp_path):
    write_small_data("small.npz", 8, 5)
    (tmp_path / "g.pkl").write_bytes(
        pickle.dumps({"model/conv2d_0/g:0": [np.full(4, 0.5, "f")], "other:0": [np.ones(1)]})
    )
    (tmp_path / "c.pkl").write_bytes(pickle.dumps({"logit/biases:0": [np.arange(10, dtype="f")]}, 2))
    common = ("--preset", "tiny", "--data", "small.npz", "-o", "run")
    warm = ("--steal_params_L2I", "g.pkl", "--steal_params_I2L", "c.pkl")
    trained = command(
        "train_dual", *common, *warm, "--lm_model", UNCONDITIONAL, "--max_steps", 4, "--save_memory"
    )
    assert re.search(r"iter=0, I2L=[\d.]+, L2I=[\d.]+/[\d.]+, Consistent=[\d.]+, Overall_I2L=", trained.out)
    with tf_gen.load(UNCONDITIONAL) as marginal:
        np.testing.assert_allclose(
            np.load("run/lm_scores.npz")["arr_0"], marginal.bits_per_dim(np.load("small.npz")["x_train"])
        )
    start = arrays_of("run/params_stealt_models.ckpt")
    assert (start["model/conv2d_0/g/ExponentialMovingAverage"] == 0.5).all() and start["I2L/logit/biases"][
        9
    ] == 9
    lines = [
        command("train_dual", *common, "--mode", x, "-r", "params_1uidx4.ckpt").out for x in ("I2L", "L2I")
    ]
    logged = log_of("run")[-1]
    assert lines[0] in trained.out and f"testnll={logged['ema_test_bits_per_dim']:.6f}" in trained.out
    assert lines[1] == f"testnll={logged['test_bits_per_dim']:.6f}\n"
    command("train_dual", *common, "--mode", "ImgGen")
    assert (tmp_path / "run" / "sample_sample0.png").exists()


def test_mistakes_are_named(command, tmp_path):
    write_small_data("small.npz", 8, 5)
    np.savez("short.npz", np.ones(7))
    (tmp_path / "code.pkl").write_bytes(pickle.dumps({"a:0": [os.getcwd]}))
    (tmp_path / "text.pkl").write_bytes(pickle.dumps({"a:0": ["text"]}))
    for words, *flags in [
        ("short.npz has 7 scores, but there are 8", "--lm_scores", "short.npz"),
        ("short.npz has 7 scores, but there are 8", "--lm_scores", "short.npz", "--valid", 1),
        ("Give --lm_model", "--seed", 1),
        ("unconditional", "--lm_model", Case("pixelcnn/pixelcnnpp_conditional").folder / "ckpt"),
        ("code.pkl is truncated, or is not a pickle of arrays", "--steal_params_I2L", "code.pkl"),
        ("text.pkl may hold only arrays", "--steal_params_L2I", "text.pkl"),
        ("--load_params", "--mode", "I2L"),
        ("--mode must be one of", "--mode", "test"),
        ("--oneside must be one of", "--oneside", "both"),
    ]:
        assert words in command.refuses("train_dual", "--data", "small.npz", *flags)

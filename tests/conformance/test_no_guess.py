"""A figure is right or it is refused."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import tf_gen
from tests.support import FAMILY, Case, arrays_of, log_of, small_images
from tf_gen.checkpoints.checkpoint import write_checkpoint
from tf_gen.checkpoints.record import read_record
from tf_gen.compat import tf
from tf_gen.data.masks import open_masks
from tf_gen.errors import CheckpointError, NotFoundError
from tf_gen.models.vae import data as vae_data

pytestmark = pytest.mark.usefixtures("without_samples")


def test_an_originals_glow_needs_its_bit_depth_and_its_size(command):
    case = Case("glow/shuffle_additive_ycond_5bit")
    model = shutil.copytree(case.folder / "ckpt", "model")
    np.savez("x.npz", x=case.inputs["x"], y=case.inputs["y"])
    for line in (["evaluate", model, "--data", "x.npz"], ["export", model, "copy"], ["sample", model]):
        assert "--n_bits_x" in command.refuses("tf_gen", *line)
    assert "--image_size" in command.refuses("tf_gen", "sample", model, "--n_bits_x", 5)
    facts = command("tf_gen", "inspect", model, "--json").json()
    assert facts["settings"]["n_bits_x"] is None and facts["image_shape"] is None
    command("tf_gen", "export", model, "copy", "--n_bits_x", 5)
    answer = command("tf_gen", "evaluate", "copy", "--data", "x.npz", "--json").json()
    assert answer["bits_per_dim"] == pytest.approx(case.expected["bits_per_dim_noise"].mean(), abs=0.03)
    # The weight of the classifier's loss is unknown, and so is their sum.
    assert "bits_y" in answer and "loss" not in answer


@pytest.mark.parametrize("nonlinearity", ["relu", "elu"])
def test_the_nonlinearity_comes_from_the_meta_graph_or_is_asked_for(nonlinearity, tmp_path):
    x, prefix = small_images(2)[0], str(tmp_path / "params_cifar.ckpt")
    with tf.Graph().as_default(), tf.Session() as session:
        images = tf.constant(x / 127.5 - 1, tf.float32)
        sizes = {"nr_resnet": 1, "nr_filters": 4, "nr_logistic_mix": 2, "dropout_p": 0.0}
        output = tf.make_template("model", tf_gen.model_spec)(
            images, resnet_nonlinearity=nonlinearity, **sizes
        )
        loss = tf_gen.discretized_mix_logistic_loss(images, output)
        session.run(tf.global_variables_initializer())
        expected = session.run(loss)
        tf.train.Saver().save(session, prefix)
    with tf_gen.load(prefix) as model:
        assert model.config.resnet_nonlinearity == nonlinearity
        assert -model.log_prob(x).sum() == pytest.approx(expected, rel=1e-5)
    Path(f"{prefix}.meta").unlink()
    with pytest.raises(CheckpointError, match="--resnet_nonlinearity"):
        tf_gen.load(prefix)


def test_an_originals_genegan_is_scored_only_for_a_named_attribute(command, trained):
    run = trained("genegan")
    write_checkpoint(Path("original/model.ckpt"), arrays_of(run.folder))
    command("tf_gen", "export", "original", "copy")
    with tf_gen.load("copy") as model:
        assert model.unknown == {"attribute"}
    assert "--attribute" in command.refuses("tf_gen", "evaluate", "copy", "--data", run.data)
    command("tf_gen", "evaluate", "copy", "--data", run.data, "--attribute", 1)


@pytest.mark.slow
def test_an_average_is_used_only_once_it_has_forgotten_the_initial_weights(command, data):
    line = ("train_pixelcnn", "--preset", "tiny", "--data", data, "--run_dir", "run", "--polyak_decay", 0.5)
    command(*line, "--max_steps", 7)
    young, grown = (line for line in log_of("run") if "test_bits_per_dim" in line)
    assert (young["step"], "ema_test_bits_per_dim" in grown) == (6, False)  # 0.5 ** 6 is over 1%
    for logged, weights in ((young, "raw"), (grown, "ema")):
        answer = command("tf_gen", "evaluate", "run", "--step", logged["step"], "--json").json()
        assert answer["weights"] == weights
        assert answer["bits_per_dim"] == pytest.approx(logged["test_bits_per_dim"], abs=1e-6)
    assert np.load("run/test_bpd_sample.npz")["test_bpd"][0] == young["ema_test_bits_per_dim"]


def test_a_vaes_figure_is_its_elbo_in_the_log_and_in_evaluate(command, trained):
    folder = trained("vae").folder
    answer, logged = (
        command("tf_gen", "evaluate", folder, "--json", "--per_image", "x.npy").json(),
        log_of(folder)[-1],
    )
    assert answer["bits_per_dim"] == pytest.approx(logged["test_bits_per_dim"], rel=1e-6)
    assert answer["bits_per_dim"] == pytest.approx(np.load("x.npy").mean())
    for scores, prefix in ((answer, ""), (logged, "train_")):
        kl = scores[f"{prefix}kld"] / (28 * 28 * np.log(2))
        assert scores[f"{prefix}bits_per_dim"] == pytest.approx(
            scores[f"{prefix}reconstruction_bits_per_dim"] + kl, rel=1e-5
        )


@pytest.mark.slow
def test_a_young_vae_scores_about_what_it_trains_at(command):
    x = np.random.default_rng(0).integers(0, 100, (140, 32, 32, 3)) + small_images(140, 32)[0] // 2
    np.savez("x.npz", x_train=np.uint8(x[:120]), x_test=np.uint8(x[120:]))
    command("train_vae", "--preset", "tiny", "--data", "x.npz", "--run_dir", "run")
    logged = log_of("run")[-1]
    assert logged["test_bits_per_dim"] == pytest.approx(logged["train_bits_per_dim"], rel=0.1)
    answer = command("tf_gen", "evaluate", "run", "--json").json()
    assert answer["bits_per_dim"] == pytest.approx(logged["test_bits_per_dim"], rel=1e-6)


def test_run_once_without_a_checkpoint_is_an_error(tmp_path):
    with tf.Graph().as_default():
        weight = tf.get_variable("weight", [])
        with tf_gen.MySession(load_ckpt=True) as session:
            for method in (session.run_once, session.run_m_times):
                with pytest.raises(NotFoundError, match="no checkpoint"):
                    method(weight, tmp_path)


@pytest.mark.parametrize("name", ["bottom_half", "top_half", "left_half", "right_half"])
def test_a_half_is_a_half_outside_the_papers_presets(name):
    kind = FAMILY["vae"].config
    assert open_masks(name, 1, (28, 28), 0).mean() == 0.5
    own, published = (
        vae_data.open_masks(kind.of(kind.explicit({"preset": preset})), (28, 28), name).at(np.arange(1), 0)
        for preset in ("tiny", "conv_vae_mnist")
    )
    assert own.mean() == 0.5 and published.mean() in (12 / 28, 16 / 28)


def test_the_defaults_train_the_intended_model_and_a_stored_run_keeps_its_own(command):
    assert command("train_dnagan", "--dry_run").json()["own_labels"]
    assert not command("train_dnagan", "--preset", "celeba", "--dry_run").json()["own_labels"]
    assert command("train_glow_joint", "--dry_run").json()["joint_train"]
    Path("run.json").write_text('{"format": 1, "family": "dnagan", "settings": {}, "changes": [], "step": 1}')
    assert read_record(Path())["settings"]["own_labels"] is False

"""train_vae and the subcommands, as a user runs them."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import scipy.stats
from PIL import Image

import tf_gen
from tests.support import arrays_of, log_of, small_images, write_small_data
from tf_gen.checkpoints.checkpoint import open_checkpoint, write_checkpoint
from tf_gen.cli import train
from tf_gen.data.reading import open_dataset
from tf_gen.models.vae.config import Config
from tf_gen.models.vae.data import Data, open_masks
from tf_gen.models.vae.original import settings_in


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """Both phases on binary images, with epochs of four steps."""
    folder = tmp_path_factory.mktemp("runs")
    data = write_small_data(folder / "data.npz", 16, 7, size=28, channels=1)
    flags = ["--preset", "tiny", "--data", str(data), "--max_steps", "6"]
    assert train.main([*flags, "-sd", f"{folder}/pvae", "-b", "2e6"], "train_vae") == 0
    flags += ["-p", "ce", "-pd", f"{folder}/pvae"]
    assert train.main([*flags, "-sd", f"{folder}/ce"], "train_vae") == 0
    return folder, flags


def shown_by(run):
    checkpoint = open_checkpoint(run)
    return settings_in(checkpoint.shapes, checkpoint.prefix)


def size_of(path):
    with Image.open(path) as picture:
        return picture.size


@pytest.mark.slow
def test_phase_ce_leaves_the_frozen_weights_untouched(runs):
    first, second = arrays_of(runs[0] / "pvae"), arrays_of(runs[0] / "ce")
    for key in (key for key in first if "coder" in key):
        assert np.array_equal(first[key], second[key]) != ("moving" in key), key
    for part in ("forward", "reverse"):
        assert any(not np.array_equal(first[key], second[key]) for key in first if part in key)
    assert second["Variable"] == 7


@pytest.mark.slow
def test_beta_scales_the_term_and_the_kl_is_that_of_the_posteriors(runs):
    images = open_dataset(str(runs[0] / "data.npz")).split()
    logged = log_of(runs[0] / "pvae")[-1]
    with tf_gen.load(runs[0] / "pvae", beta=5e5) as model:
        assert model.score_images(images).summary["reg"] == pytest.approx(logged["test_reg"] / 4, rel=1e-4)
        rows = np.arange(len(images))
        seen = open_masks(model.config, (28, 28)).at(rows, 0)
        posterior = model.posterior(model.network.pixels.scaled(images[rows]), seen, rows, 0)
    density = scipy.stats.norm(posterior["z_mu"], np.exp(posterior["z_log_sigma_sq"] / 2))
    z = density.ppf((np.arange(20000)[:, None, None] + 0.5) / 20000)
    integrals = np.mean(density.logpdf(z) - scipy.stats.norm.logpdf(z), axis=0)
    assert logged["test_kld"] == pytest.approx(integrals.sum(axis=1).mean(), rel=1e-3, abs=1e-5)


@pytest.mark.slow
def test_the_originals_files(runs):
    lines = (runs[0] / "ce" / "logfile").read_text().splitlines()[1:]
    keys = "".join(
        rf"{key}:-?\d+\.\d{{3}}   " for key in ("total loss", "nll loss", "reg loss", "bits per dim", "mi")
    )
    assert len(lines) == 2 and re.fullmatch(rf"\* epoch 1 \{{\d+\.\d\ds\}} -- {keys}", lines[1])
    assert size_of(runs[0] / "ce/results/default/train_data_masked_0.png") == (5 * 28, 2 * 28)


@pytest.mark.slow
def test_a_ce_checkpoint_is_evaluated_without_the_phase(runs, command, tmp_path):
    folder, data = runs[0], ("--data", runs[0] / "data.npz", "--json")
    expected = log_of(folder / "ce")[-1]["test_bits_per_dim"]
    command("tf_gen", "export", folder / "ce", "exported")
    for model in (folder / "ce", "exported"):
        assert command("tf_gen", "evaluate", model, *data).json()["bits_per_dim"] == pytest.approx(expected)
    # An original's checkpoint has only moving statistics, so it gets those that the young run was scored with.
    with tf_gen.load(folder / "ce") as model:
        arrays = arrays_of(folder / "ce") | dict(model.arrays)
    write_checkpoint(tmp_path / "original" / "params_celeba.ckpt", arrays)
    scores = command("tf_gen", "evaluate", "original", "--nonlinearity", "elu", *data).json()
    assert scores["bits_per_dim"] == pytest.approx(expected)
    assert "--phase ce" in command.refuses("train_vae", "-sd", "original", "-lp", "-n", "elu", *data[:2])


@pytest.mark.slow
def test_inpaint_sample_and_edit(runs, command):
    model, mask = runs[0] / "ce", np.full((28, 28), 255, np.uint8)
    mask[5:20, 9:15] = 0
    Image.fromarray(mask).save("mask.png")
    command("tf_gen", "inpaint", model, "--mask", "mask.png", "-o", "done.npz", "-o", "done.png")
    done, x = np.load("done.npz")["arr_0"], (np.load(runs[0] / "data.npz")["x_test"] > 127) * 255
    np.testing.assert_array_equal(done[:, mask > 0], x[:, mask > 0])
    assert (done != x).any()
    command("tf_gen", "sample", model, "-n", 3, "-o", "new.npz")
    assert np.load("new.npz")["arr_0"].shape == (3, 28, 28, 1)
    command("tf_gen", "edit", model, "--mask", "center", "--num_traversal_step", 3, "-o", "row.png")
    assert size_of("row.png") == (3 * 29 - 1, 4 * 29 - 1)
    Image.fromarray(mask[:20]).save("short.png")
    assert "wrong size" in command.refuses("tf_gen", "inpaint", model, "--mask", "short.png")
    assert "--image_id" in command.refuses("tf_gen", "edit", model, "--image_id", 7)


@pytest.mark.slow
def test_the_originals_modes(runs, command):
    shutil.copytree(runs[0] / "ce", "run")
    log = Path("run/logfile").read_text()
    line = command("train_vae", "-sd", "run", "--mode", "test").out
    assert f"bits per dim:{log_of('run')[-1]['test_reconstruction_bits_per_dim']:.3f}" in line
    assert command("train_vae", "-sd", "run", "-um", "test", "-mt", "top half").out[-40:] != line[-40:]
    for mode in ("inpainting", "traverse", "inspect"):
        command("train_vae", "-sd", "run", "--mode", mode, "-mt", "center", "-en", "trial")
    assert size_of("run/results/trial/inpainting_data_sample.png") == (280, 28)
    assert size_of("run/results/traverse_data_sample_6_center.png") == (13 * 28, 4 * 28)
    assert size_of("run/results/inspect_data_sample_5.png") == (13 * 28, 4 * 28)
    assert Path("run/logfile").read_text() == log


@pytest.mark.slow
def test_one_stage_trains_all_four_networks_on_two_towers(command):
    write_small_data("data.npz", 8, 3, size=32)
    flags = ("--preset", "tiny", "--data", "data.npz", "-os", "-ns", "small", "-ng", 2, "-rt", "mmd-tc")
    command("train_vae", *flags, "--max_steps", 0)
    command("train_vae", *flags, "--max_steps", 1)
    before, after = arrays_of("runs/vae", 0), arrays_of("runs/vae")
    kernels = [key for key in before if key.endswith("/V")]
    assert len({key.split("/")[1] for key in kernels}) == 4
    assert not any(np.array_equal(before[key], after[key]) for key in kernels)
    shown = shown_by("runs/vae")
    assert (shown["network_type"], shown["phase"], shown["one_stage"]) == ("small", "ce", True)


@pytest.mark.parametrize(
    ("model", "size", "channels", "files"),
    [
        ("conv_vae", 28, 1, ["params_data.ckpt.index", "results/default/train_data_sample_0.png"]),
        ("mse_vae", 8, 3, ["params_celeba.ckpt.index", "celeba_vae_sample0.png"]),
        ("binary_pixelcnn", 8, 1, ["params.ckpt.index"]),
    ],
)
@pytest.mark.slow
def test_the_other_models_learn_and_load(model, size, channels, files, command):
    write_small_data("data.npz", 8, 3, size=size, channels=channels)
    flags = ("--preset", "tiny", "--data", "data.npz", "--model", model, "-si", 100, "-mt", "center")
    command("train_vae", *flags, "--max_steps", 12)
    log = log_of("runs/vae")
    assert log[-1]["mean_loss"] < log[1]["mean_loss"]
    assert all(Path("runs/vae", name).exists() for name in files)
    scores = command("tf_gen", "evaluate", "runs/vae", "--json").json()
    assert scores["loss"] == pytest.approx(log[-1]["test_loss"])
    shown = shown_by("runs/vae")
    assert (shown["model"], shown["channels"]) == (model, channels)


def test_the_originals_files_and_presets(command, tmp_path):
    shared = {"img_size": 28, "network_type": "binary", "data_set": "binarized-mnist", "sample_range": 1.0}
    shared |= {"mask_type": "random rec", "save_dir": "/elsewhere"}
    for model, keys in {
        "conv_vae": ["z_dim"],
        "bidirectional": ["nr_resnet"],
        "pixel_vae": ["z_dim", "nr_resnet"],
    }.items():
        (tmp_path / "file.json").write_text(json.dumps({**shared, **dict.fromkeys(keys, 2)}))
        found = command(
            "train_vae", "file.json", "--gpus", "0,1,2", "-nf", "7", "-sd", "x", "--dry_run"
        ).json()
        assert (found["model"], found["nr_gpu"], found["nr_filters"], found["run_dir"]) == (model, 3, 7, "x")
    names = ("batch_size", "save_interval", "nr_resnet", "nr_filters", "reg_type", "beta")
    for preset, values in {
        "controlled_pixel_vae_celeba": (128, 10, 5, 100, "mmd", 2e6),
        "controlled_pixel_vae_church_outdoor_ce": (32, 10, 5, 100, "mmd", 2e6),
        "controlled_pixel_vae_mnist_ce": (128, 5, 3, 50, "mmd", 1e4),
        "controlled_pixel_vae_mnist_tc5": (128, 5, 3, 50, "tc", 5),
        "conv_vae_celeba": (32, 5, 5, 100, "kld", 1),
    }.items():
        found = command("train_vae", "--preset", preset, "--dry_run").json()
        assert tuple(found[name] for name in names) == values


def test_the_originals_data_files(tmp_path):
    x = (small_images(5, 28, 1)[0] > 127).astype(np.uint8)
    np.savez(tmp_path / "binarized-mnist-train.npz", X=x[:3].reshape(3, -1))
    np.savez(tmp_path / "binarized-mnist-valid.npz", X=x[3:].reshape(2, -1).astype(np.float32))
    dataset = Data(Config(data_set="binarized-mnist", data_dir=str(tmp_path))).open(None)
    np.testing.assert_array_equal(dataset.split("all")[:], x * 255)
    assert len(dataset.split()) == 2


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("-bs 1 -rt tc", "--batch_size of at least 2"),
        ("-rt kl", "--reg_type must be one of none, kld"),
        ("-mt botom_half", "Did you mean bottom_half"),
        ("-mt small.png", "wrong size"),
        ("-mt white.png", "hides nothing"),
        ("-mt transparent", "hides nothing"),
        ("-mt none --model conv_vae", "hides nothing"),
        ("-n gelu", "--nonlinearity"),
        ("-is 64", "no large network for --img_size 64"),
        ("-ns larg", "Did you mean large"),
        ("-p ce", "--pvae_dir"),
        ("-p ce -pd nowhere", "--pvae_dir: there is no checkpoint"),
        ("--model conv_vae -os", "for pixel_vae"),
        ("--mode test", "no checkpoint"),
    ],
)
def test_mistakes_are_named_before_training(flags, message, command):
    Image.new("L", (9, 9)).save("small.png")
    Image.new("L", (28, 28), 255).save("white.png")
    assert message in command.refuses("train_vae", "--preset", "tiny", *flags.split())


def test_missing_data_is_named(command):
    assert "celeba32-train" in command.refuses("train_vae", "--preset", "conv_vae_celeba")

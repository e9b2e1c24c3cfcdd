import json
from pathlib import Path

import numpy as np
import pytest

from tests.support import ROOT, Case, log_of, small_images
from tf_gen.models import FAMILIES, published_runs

SMALL = (
    "--nr_resnet",
    1,
    "--nr_filters",
    2,
    "--nr_logistic_mix",
    1,
    "--batch_size",
    1,
    "--init_batch_size",
    4,
)


def reproduce(command, *flags):
    return command("tf_gen", "reproduce", *flags)


def test_the_list_has_every_published_preset(command):
    listed = reproduce(command, "--list", "--json").json()
    assert [listed[x]["value"] for x in ("pixelcnn_cifar10", "pixelsnail_cifar10", "glow_cifar10")] == [
        2.92,
        2.85,
        3.35,
    ]
    assert "TITAN X" in reproduce(command, "--list").out
    assert {run.family for run in published_runs().values()} == set(FAMILIES)
    for family in FAMILIES:
        assert family.config.FIGURES.keys() <= family.config.PRESETS.keys()
    # A step of the paper's Glow is three passes of 8.1 GFLOP over 8 x 64 images.
    glow = listed["glow_cifar10"]
    assert glow["flop"] / glow["steps"] == pytest.approx(3 * 8.1e9 * 8 * 64, rel=0.02)
    for name in listed:
        assert listed[name]["flop"] > 0
        assert json.loads(reproduce(command, name, "--dry_run").out)["run_dir"].startswith("runs/")


def test_ranks_share_the_global_batch(command, monkeypatch):
    monkeypatch.setenv("OMPI_COMM_WORLD_RANK", "0")
    monkeypatch.setenv("OMPI_COMM_WORLD_SIZE", "4")
    settings = reproduce(command, "glow-cifar10", "--dry_run").json()
    assert (settings["nr_gpu"], settings["epochs"], settings["run_dir"]) == (2, 1801, "runs/glow_cifar10")


@pytest.mark.slow
def test_a_trial_is_labelled_and_the_run_goes_on_from_it(command, data):
    flags = ("pixelcnn_cifar10", "--data", data, *SMALL, "--max_epochs", 1)
    text = reproduce(command, *flags, "--max_steps", 2).out
    assert "TRIAL" in text and "2.92" in text and "the full run of 3 steps would take" in text
    assert "test_bits_per_dim" not in log_of("runs/pixelcnn_cifar10")[-1]

    found = reproduce(command, *flags, "--json").json()
    assert (found["kind"], found["step"], found["published"], found["comparable"]) == ("run", 3, 2.92, False)
    assert found["ours"] == pytest.approx(log_of("runs/pixelcnn_cifar10")[-1]["test_bits_per_dim"])
    reasons = " ".join(found["differences"])
    assert all(
        x in reasons for x in ("--nr_filters is 2, not 160", "--max_epochs is 1", "7 images", "10,000")
    )
    assert json.loads(Path("runs/pixelcnn_cifar10/run.json").read_text())["towers"] == 8


@pytest.mark.slow
def test_an_authors_checkpoint_is_scored_and_nothing_is_written(command, data):
    model = Case("pixelcnn/pixelcnnpp_v1_format").folder / "ckpt"
    found = reproduce(command, "pixelcnn_cifar10", "--checkpoint", model, "--data", data, "--json").json()
    assert (
        found["ours"] == command("tf_gen", "evaluate", model, "--data", data, "--json").json()["bits_per_dim"]
    )
    assert found["kind"] == "checkpoint" and not any(Path.cwd().iterdir())
    other = ("reproduce", "glow_cifar10", "--checkpoint", model, "--data", data)
    assert "is a model of pixelcnn" in command.refuses("tf_gen", *other)


@pytest.mark.slow
def test_mmd_gan_trains_on_every_image_and_is_scored_against_them(command, monkeypatch, tmp_path):
    monkeypatch.setenv("TF_GEN_CACHE", str(tmp_path / "cache"))
    np.save("images.npy", small_images(12, 32)[0])
    network = ROOT / "tests/reference/mmd_gan/run_api/stand_in_inception.pb"
    flags = ("--data", "images.npy", "--batch_size", 4, "--max_steps", 1, "--inception", network, "--json")
    found = reproduce(command, "mmd_gan_cifar10", *flags).json()
    assert json.loads(Path("runs/mmd_gan_cifar10/run.json").read_text())["data"]["train"]["count"] == 12
    assert (found["scores"]["protocol"]["name"], found["scores"]["protocol"]["real_count"]) == ("mmd_gan", 12)
    assert found["ours"] is None and "needs the real Inception" in found["differences"][-1]


@pytest.mark.slow
def test_without_inception_mmd_gan_trains_and_is_scored_later(
    command, monkeypatch, tmp_path, without_samples
):
    monkeypatch.setenv("TF_GEN_CACHE", str(tmp_path / "cache"))
    np.save("images.npy", small_images(12, 32)[0])
    flags = ("mmd_gan_cifar10", "--data", "images.npy", "--batch_size", 4, "--images", 12, "--json")
    flags += ("--save_per_step", 1, "--n_iterations", 1)
    first = reproduce(command, *flags)
    assert "Training goes on without it" in first.err and first.json()["ours"] is None
    network = ROOT / "tests/reference/mmd_gan/run_api/stand_in_inception.pb"
    later = reproduce(command, *flags, "--inception", network).json()
    assert later["step"] == 1 and "frechet_distance" in later["scores"]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["glow_cifar"], "glow_cifar10"),
        ([], "--list"),
        (["glow_cifar10"], "TF_GEN_OFFLINE"),
        (["glow_cifar10", "--preset", "tiny"], "is a preset already"),
        (["glow_cifar10", "--inception", "a.pb"], "not scored by FID"),
        (["mmd_gan_cifar10", "--data", "sample", "--inception", "absent.pb"], "absent.pb"),
        (["glow_celeba"], "celeba-tfr.tar"),
        (["mmd_gan_stl10"], "48x48"),
        (["genegan_celeba"], "list_attr_celeba.txt"),
        (["glow_joint_edges2shoes"], "pix2pix"),
        (["vae_conv_vae_mnist"], "Larochelle"),
        (["pixelcnn_cifar10", "--checkpoint", "nowhere"], "nowhere"),
    ],
)
def test_refusals(command, flags, words, monkeypatch, tmp_path):
    monkeypatch.setenv("TF_GEN_CACHE", str(tmp_path / "cache"))
    assert words in command.refuses("tf_gen", "reproduce", *flags)

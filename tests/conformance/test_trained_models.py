"""The models that come with the package. They are stored runs, so every release must give their scores."""

import json
import runpy
from pathlib import Path

import numpy as np
import pytest

import tf_gen
from tests.support import FAMILY, ROOT, snapshot
from tf_gen.checkpoints import catalog
from tf_gen.data.reading import open_dataset

NAMES = ["fashion_glow", "fashion_mmd_gan", "fashion_pixelcnn"]


def test_the_package_has_three_small_finished_runs_of_their_presets():
    assert catalog.trained_names() == NAMES
    assert sum(x.stat().st_size for x in catalog.TRAINED.rglob("*") if x.is_file()) < 10e6
    for name in NAMES:
        record = json.loads((catalog.TRAINED / name / "run.json").read_text())
        preset = FAMILY[record["family"]].config.PRESETS["fashion"]
        assert record["complete"] and record["best_chosen_on"] == "valid" and not record["changes"]
        assert all(record["settings"][key] == x for key, x in preset.items() if key != "total_towers")


@pytest.mark.parametrize(("name", "bits"), [("fashion_pixelcnn", 2.7014), ("fashion_glow", 3.0510)])
def test_a_likelihood_stays_what_it_was_when_the_model_was_stored(name, bits):
    with tf_gen.load(name, "best") as model:
        found = model.bits_per_dim(open_dataset("sample").split("test")[:32])
    assert found.mean() == pytest.approx(bits, abs=1e-3)


def test_the_built_in_images_are_not_padded_for_a_model_of_their_size(command):
    found = command("tf_gen", "evaluate", "fashion_glow", "--data", "sample", "--json").json()
    assert (found["image_shape"], found["bits_per_dim"]) == ([28, 28, 1], pytest.approx(3.092, abs=1e-3))


def test_the_gan_draws_pictures_like_the_real_ones(command):
    before = snapshot(catalog.TRAINED)
    found = command("tf_gen", "evaluate", "fashion_mmd_gan", "--data", "sample", "--step", "all", "--json")
    assert found.json()["steps"][0]["pixel_mmd"] < 0.01
    assert snapshot(catalog.TRAINED) == before


def test_a_path_wins_over_a_name(command, trained):
    assert "Did you mean fashion_glow" in command.refuses("tf_gen", "sample", "fashion_glwo")
    Path("fashion_pixelcnn").symlink_to(trained("glow").folder)
    assert command("tf_gen", "inspect", "fashion_pixelcnn", "--json").json()["family"] == "glow"
    assert "no checkpoint" in command.refuses("tf_gen", "sample", "./fashion_glow")


def test_reproduce_takes_a_model_by_its_name(command):
    settings = command("tf_gen", "reproduce", "fashion_glow", "--dry_run").json()
    assert (settings["preset"], settings["valid"]) == ("fashion", "2000")


@pytest.mark.slow
def test_the_example_finds_that_a_model_of_clothes_prefers_plainer_pictures(command, monkeypatch):
    """The built-in images stand in for Fashion-MNIST, and faint copies of them for the digits."""
    sample = open_dataset("sample")
    faint = sample.mapped(lambda images: images.mapped(lambda x: x // 8))
    monkeypatch.setattr(tf_gen, "open_published", lambda name, _: faint if name == "mnist" else sample)
    example = runpy.run_path(ROOT / "examples" / "out_of_distribution.py")
    assert example["auroc"](np.array([1, 2, 3]), np.array([2, 0])) == pytest.approx(4.5 / 6)
    found = example["experiment"](Path("work"), Path("data"), [0.2], steps=2, count=16)
    assert found["likelihood_auroc"] < 0.5 and found["digits"] == 16 and Path(found["histograms"]).exists()

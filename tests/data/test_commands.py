"""The reading flags, class names and damaged pictures, through the trainers and the subcommands."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import tf_gen
from tests.support import arrays_of, assert_same_arrays, log_of, small_images
from tf_gen.data.augmentation import mirrored
from tf_gen.data.image_set import ImageSet
from tf_gen.data.reading import open_dataset
from tf_gen.data.splits import for_training, with_stand_ins
from tf_gen.errors import DamagedPicturesError
from tf_gen.report.grids import png_bytes

GLOW = ("train_glow", "--preset", "tiny", "--depth", 1, "--n_levels", 1)
CLASSES = ("dark", "grey", "light")


def write_classes(folder, size, count=8):
    images = small_images(3 * count, size)[0] // 3
    for label, name in enumerate(CLASSES):
        (folder / name).mkdir(parents=True)
        for index, image in enumerate(images[label::3]):
            (folder / name / f"{index:02d}.png").write_bytes(png_bytes(image + 80 * label))
    return folder


@pytest.mark.slow
def test_a_run_remembers_its_class_names_and_how_it_read_its_data(command, without_samples):
    write_classes(Path("photos"), (12, 16))
    shutil.rmtree(write_classes(Path("two"), (10, 14)) / "dark")
    line = (*GLOW, "--data", "photos", "--valid", "two", "--ycond", "--run_dir", "run")
    command(*line, "--resize", 8, "--channels", 1, "--max_steps", 2)
    command(*line, "--max_steps", 3)
    assert "data has changed" in command.refuses(*line, "--labels", "numbers", "--channels", 3)
    facts = command("tf_gen", "inspect", "run", "--json").json()
    assert (facts["image_shape"], facts["settings"]["class_names"]) == ([8, 8, 1], list(CLASSES))

    command("tf_gen", "prepare", "two", "two.npz", "--resize", 8, "--channels", 1)
    with tf_gen.load("run") as model:
        assert model.class_names == CLASSES
        x = np.load("two.npz")["x"]
        right, shifted = (model.bits_per_dim(x, np.repeat([1, 2], 8) - shift).mean() for shift in (0, 1))
        light, light_samples = model.bits_per_dim(x[8:], 2).mean(), model.sample(2, 2)
    assert abs(right - shifted) > 1e-4

    def score(*flags):
        return command("tf_gen", "evaluate", "run", "--json", *flags).json()["bits_per_dim"]

    assert log_of("run")[-1]["valid_bits_per_dim"] == pytest.approx(right, abs=1e-6)
    assert score("--split", "all", "--data", "two") == pytest.approx(right, abs=1e-6)
    assert score("--split", "all", "--data", "two/light") == pytest.approx(light, abs=1e-6)
    assert score("--split", "all", "--data", "two", "--labels", "numbers") == pytest.approx(shifted, abs=1e-6)
    assert score() == pytest.approx(log_of("run")[-1]["test_bits_per_dim"], abs=1e-6)
    Path("two/grey").rename("two/gray")
    assert "no class gray" in command.refuses("tf_gen", "evaluate", "run", "--split", "all", "--data", "two")

    command("tf_gen", "export", "run", "shared")
    command("tf_gen", "sample", "shared", "-n", 2, "--label", "light", "-o", "light.npy")
    np.testing.assert_array_equal(np.load("light.npy"), light_samples)
    assert "Did you mean light?" in command.refuses("tf_gen", "sample", "shared", "--label", "ligth")


def test_a_run_that_read_no_labels_knows_its_data_when_they_are_read(tmp_path):
    x, y = small_images()
    np.savez(tmp_path / "bare", x=x)
    np.savez(tmp_path / "named", x=x, y=np.array(CLASSES)[y])
    recorded, now = (for_training(open_dataset(tmp_path / f"{name}.npz"), 0) for name in ("bare", "named"))
    assert now.fingerprints != recorded.fingerprints
    assert now.as_recorded(recorded.fingerprints).fingerprints == recorded.fingerprints


@pytest.mark.slow
def test_a_damaged_picture_stops_a_run_that_then_resumes_exactly(command, monkeypatch, without_samples):
    # The folder counts as a large one: only the first picture of a split is looked at before training.
    monkeypatch.setattr("tf_gen.data.image_set.SMALL_BYTES", 8 * 8 * 3)
    monkeypatch.setattr("tf_gen.data.formats.picture_sets.SURVEYED", 1)
    for split in ("train", "test"):
        write_classes(Path("photos", split), 8, 32 if split == "train" else 1)
    damaged = [Path("photos/train/grey/05.png"), Path("photos/train/light/31.png")]
    for path in damaged:
        path.write_bytes(path.read_bytes()[:60])
    line = (*GLOW, "--data", "photos", "--ycond", "--mirror", "--max_steps", 12, "--run_dir")

    assert "took its place" in command(*line, "whole", "--skip_damaged").err
    stopped = command.attempt(*line, "run")
    assert stopped.status == 2
    assert all(words in stopped.err for words in ("grey/05.png", "light/31.png", "--skip_damaged"))
    step = json.loads(Path("run/run.json").read_text())["step"]
    assert 0 < step < 12 and f"saved at step {step}" in stopped.err
    assert "--skip_damaged" in command.refuses(*line, "run")
    message = command.refuses("tf_gen", "prepare", "photos", "photos.npz")
    assert "grey/05.png" in message and "light/31.png" in message
    command("tf_gen", "prepare", "photos", "photos.npz", "--skip_damaged")
    assert len(np.load("photos.npz")["x_train"]) == 94

    shutil.copytree("run", "other")
    command(*line, "run", "--skip_damaged")
    for path in damaged:
        path.unlink()
    command(*line, "other")
    for resumed in ("run", "other"):
        assert_same_arrays(arrays_of(resumed), arrays_of("whole"))
        assert log_of(resumed) == log_of("whole")


def test_the_next_sound_picture_of_its_class_stands_in():
    def read(indices):
        if {0, 2, 5} & set(indices):
            raise DamagedPicturesError("damaged")
        return np.uint8(indices).reshape(-1, 1, 1, 1)

    found = []
    images = with_stand_ins(ImageSet(read, 6, (1, 1, 1), np.array([0, 1, 0, 1, 0, 1])), found)
    assert images[:].ravel().tolist() == [4, 1, 4, 3, 4, 1]
    assert len(found) == 3


def test_mirror_flips_half_of_the_rows_and_keeps_pairs_together():
    x = np.arange(400 * 2, dtype=np.uint8).reshape(400, 1, 2, 1)
    batches = mirrored(lambda draw, tower: {"a": x, "b": 255 - x, "masks": x[..., 0]}, seed=1)
    batch = batches(3, 0)
    flipped = (batch["a"] != x).any(axis=(1, 2, 3))
    assert 160 < flipped.sum() < 240
    np.testing.assert_array_equal(batch["a"][flipped], x[flipped, :, ::-1])
    np.testing.assert_array_equal(batch["b"], 255 - batch["a"])
    np.testing.assert_array_equal(batch["masks"], x[..., 0])
    assert [np.array_equal(batches(*key)["a"], batch["a"]) for key in ((3, 0), (3, 1), (4, 0))] == [1, 0, 0]

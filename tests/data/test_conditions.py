"""Vectors in place of classes, and fine-tuning onto other classes."""

import numpy as np
import pytest

import tf_gen
from tests.data.writers import X, tree
from tests.support import ROOT, arrays_of, small_images
from tf_gen.data.options import ReadOptions
from tf_gen.data.reading import open_dataset
from tf_gen.errors import DataError

IMAGES = small_images(20, 4)[0]
GLOW = ("train_glow", "--preset", "tiny", "--depth", 1, "--n_levels", 1, "--epochs_warmup", 0)
FAMILIES = [
    pytest.param(GLOW, "--ycond", id="glow"),
    pytest.param(("train_pixelsnail", "--preset", "tiny"), "-c", id="pixelsnail", marks=pytest.mark.slow),
]


@pytest.mark.parametrize(
    ("y", "are_vectors"),
    [
        (np.linspace(0, 1, 20).reshape(10, 2), True),
        (np.eye(10, dtype=bool)[:, :3], True),
        (np.eye(10), False),
        (np.arange(20).reshape(10, 2), False),
    ],
    ids=["floats", "multi-hot", "one-hot", "two kinds of class"],
)
def test_which_labels_are_vectors(tmp_path, y, are_vectors):
    np.savez(tmp_path / "a.npz", x=X, y=y)
    vectors = open_dataset(tmp_path / "a.npz").split().subset(np.array([4, 1])).vectors
    assert np.allclose(vectors, y[[4, 1]]) if are_vectors else vectors is None


def test_attributes_as_vectors(tmp_path):
    tree(tmp_path, {"1.png": None, "2.png": None, "attr.csv": "id,Young,Bald\n1,1,1\n2,1,-1\n"})
    images = open_dataset(tmp_path, ReadOptions(labels="attributes")).split()
    assert (images.class_names, images.vectors.tolist()) == (("Bald", "Young"), [[1, 1], [0, 1]])


@pytest.mark.parametrize(("trainer", "switch"), FAMILIES)
def test_a_model_of_vectors_trains_scores_and_samples(command, trainer, switch):
    vectors = np.random.default_rng(0).normal(size=(20, 5)).astype(np.float32)
    np.savez("a.npz", x_train=IMAGES[4:], y_train=vectors[4:], x_test=IMAGES[:4], y_test=vectors[:4])
    np.savez("short.npz", x=IMAGES, y=vectors[:, :3])
    np.save("wanted.npy", vectors[0])
    command(*trainer, switch, "--data", "a.npz", "--run_dir", "run", "--max_steps", 3)
    command("tf_gen", "evaluate", "run", "--per_image", "each.npy")
    command("tf_gen", "sample", "run", "-n", 2, "--label", "wanted.npy", "-o", "drawn.npy")
    assert "vectors of 5 values" in command.refuses("tf_gen", "sample", "run")
    assert "vectors of 3 values" in command.refuses("tf_gen", "evaluate", "run", "--data", "short.npz")
    with tf_gen.load("run") as model:
        bits = model.bits_per_dim(IMAGES[:4], vectors[:4])
        np.testing.assert_allclose(np.load("each.npy"), bits, atol=1e-6)
        assert (model.bits_per_dim(IMAGES[:4], vectors[4:8]) != bits).all()
        np.testing.assert_array_equal(np.load("drawn.npy"), model.sample(2, vectors[:1]))
        np.testing.assert_array_equal(
            model.log_prob(IMAGES[:4], np.eye(5)[[2]]), model.log_prob(IMAGES[:4], 2)
        )
        with pytest.raises(DataError, match=r"need \(4, 5\)"):
            model.log_prob(IMAGES[:4], vectors[:3])


@pytest.mark.slow
@pytest.mark.parametrize(("trainer", "switch"), FAMILIES)
def test_fine_tuning_keeps_the_known_classes_and_the_first_output(command, trainer, switch, without_samples):
    def tune(name, classes, parent, steps, *flags):
        np.savez(name, x=IMAGES, y=np.resize(classes.split(), len(IMAGES)))
        line = (*trainer, "--data", f"{name}.npz", "--run_dir", name, "--max_steps", steps, *flags)
        return command(*line, *(["--init_from", parent] if parent else [])).err

    def outputs(run, *labels):
        with tf_gen.load(run) as model:
            return model.class_names, [model.log_prob(IMAGES[:2], label).tolist() for label in labels]

    flags = (switch, "--weight_y", 0.1) if trainer is GLOW else (switch,)
    tune("plain", "a b", None, 1)
    assert "start afresh: cat, dog, fox" in tune("first", "cat dog fox", "plain", 0, *flags)
    np.testing.assert_allclose(outputs("first", 1)[1], outputs("plain", None)[1], rtol=1e-6)

    tune("three", "cat dog fox", "plain", 3, *flags)
    assert "start afresh: ant, bee, elk" in tune("five", "ant bee cat elk fox", "three", 0, *flags)
    (_, (cat, fox)), (names, after) = outputs("three", 0, 2), outputs("five", 2, 4)
    assert cat != fox and names == ("ant", "bee", "cat", "elk", "fox")
    np.testing.assert_allclose(after, [cat, fox], rtol=1e-6)
    if trainer is GLOW:
        old, new = (arrays_of(run)["model/classifier/W"] for run in ("three", "five"))
        np.testing.assert_array_equal(new[:, [2, 4]], old[:, [0, 2]])
        assert "afresh" not in tune("two", "dog fox", "three", 0)
        assert outputs("two", 2) == (("cat", "dog", "fox"), [fox])


def test_a_run_is_scored_with_its_own_weight_of_the_classifier():
    with tf_gen.load(ROOT / "tests/conformance/format_1") as model:
        assert model.config.weight_y == 0.1


def test_withheld_test_labels_leave_the_validation_split_to_test_on(command, without_samples):
    x, y = IMAGES, np.arange(20) % 2
    splits = {"train": (x[:12], y[:12]), "valid": (x[12:17], y[12:17]), "test": (x[17:], [-1] * 3)}
    np.savez("a.npz", **{f"{key}_{split}": v for split, pair in splits.items() for key, v in zip("xy", pair)})
    command(*GLOW, "--ycond", "--data", "a.npz", "--run_dir", "run", "--max_steps", 1)
    figure = command("tf_gen", "evaluate", "run", "--json").json()
    assert (figure["split"], figure["count"]) == ("valid", 5)

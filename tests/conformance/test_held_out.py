"""Held out means never trained on, and the test set chooses nothing."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import tf_gen
from tests.support import log_of, small_images
from tf_gen.checkpoints.record import read_record
from tf_gen.data.options import ReadOptions
from tf_gen.data.reading import open_dataset
from tf_gen.data.splits import for_training
from tf_gen.report.grids import png_bytes

pytestmark = pytest.mark.usefixtures("without_samples")
FLOW = ("train_glow", "--preset", "tiny", "--n_levels", 1, "--max_steps", 2)
X = small_images(300)[0]
UNSPLIT = Path(__file__).parent / "format_1_unsplit"


def rows_in(images):
    """The places in X of some of its images."""
    places = {x.tobytes(): row for row, x in enumerate(X)}
    return {places[x.tobytes()] for x in images[:]}


def divided(images):
    np.save("divided.npy", images)
    return {name: rows_in(x) for name, x in for_training(open_dataset("divided.npy")).splits.items()}


def scored_rows(command, *line):
    command("tf_gen", "evaluate", *line, "--per_image", "each.csv")
    return set(np.loadtxt("each.csv", delimiter=",", skiprows=1, usecols=0, dtype=int, ndmin=1).tolist())


def test_whether_an_image_is_held_out_depends_on_the_image_alone(command):
    whole, part = divided(X), divided(X[::-1][:200])
    assert 18 <= len(whole["test"]) <= 42 and 6 <= len(whole["valid"]) <= 24
    assert part == {name: rows & set(range(100, 300)) for name, rows in whole.items()}
    Path("pictures").mkdir()
    for row, image in enumerate(X):
        Path(f"pictures/{row:03d}.png").write_bytes(png_bytes(image))
    for source in ("pictures", "divided.npy"):
        np.save("divided.npy", X)
        converted = for_training(open_dataset(source, ReadOptions(size=(4, 4), channels=1)))
        assert set(converted.held_rows["test"].tolist()) == whole["test"]


def test_no_training_image_is_scored_after_the_data_grows(command):
    np.save("x.npy", X[:299])
    command(*FLOW, "--data", "x.npy", "--run_dir", "parent")
    held = divided(X[:299])["test"]
    assert scored_rows(command, "parent") == held
    np.save("x.npy", X)
    np.save("copy.npy", np.roll(X, 1, axis=0))
    command("tf_gen", "export", "parent", "small")
    for model in ("parent", "small"):
        assert scored_rows(command, model, "--data", "copy.npy") == {0} | {row + 1 for row in held}
    command(*FLOW, "--data", "x.npy", "--init_from", "parent", "--seed", 5, "--run_dir", "child")
    assert scored_rows(command, "child") - {299} == held


def test_what_a_parent_trained_on_is_never_tested_on(command):
    np.savez("parent.npz", x_train=X[:200], x_test=X[200:210])
    command(*FLOW, "--data", "parent.npz", "--run_dir", "parent")
    np.save("all.npy", X)
    command(*FLOW, "--data", "all.npy", "--init_from", "parent", "--run_dir", "child")
    assert scored_rows(command, "child") == {row for row in divided(X)["test"] if row >= 200}
    np.save("seen.npy", X[:100])
    np.savez("swapped.npz", x_train=X[200:], x_test=X[:20])
    for data in ("seen.npy", "swapped.npz"):
        assert "--no_hold_out" in command.refuses(
            *FLOW, "--data", data, "--init_from", "child", "--run_dir", "new"
        )
    assert "--split all" in command.refuses("tf_gen", "evaluate", "child", "--data", "seen.npy")
    assert (
        "trained on 100 of these"
        in command("tf_gen", "evaluate", "child", "--data", "seen.npy", "--split", "all").out
    )


def test_a_run_of_format_1_keeps_its_hold_out(command):
    """It was written by `train_glow --preset tiny --n_levels 1 --data x.npy --seed 3 --max_steps 2`."""
    shutil.copytree(UNSPLIT, "run")
    np.save("x.npy", X[:60])
    logged, held = log_of("run")[-1], scored_rows(command, "run")
    answer = command("tf_gen", "evaluate", "run", "--seed", 3, "--step", "best", "--json").json()
    assert (answer["count"], answer["chosen_on"]) == (6, "test")
    assert answer["bits_per_dim"] == pytest.approx(logged["test_bits_per_dim"], abs=1e-5)
    np.save("more.npy", np.roll(X[:61], 1, axis=0))
    unseen = {0} | {row + 1 for row in held}
    assert scored_rows(command, "run", "--data", "more.npy") == unseen
    command(*FLOW, "--data", "more.npy", "--init_from", "run", "--run_dir", "child")
    assert scored_rows(command, "child") <= unseen
    shutil.copy("more.npy", "x.npy")
    assert "has changed" in command.refuses(
        *FLOW, "--data", "x.npy", "--init_from", "run", "--run_dir", "new"
    )
    np.save("x.npy", X[:60])
    for steps in (3, 4):  # The second resume is from format 2.
        command("train_glow", "--run_dir", "run", "--max_steps", steps)
    record = read_record(Path("run"))
    assert (record["format"], record["data"]) == (2, read_record(UNSPLIT)["data"])
    assert scored_rows(command, "run") == held


def test_only_validation_images_choose_the_best(command):
    # Scores on noise get worse as training goes on.
    x, noise = X[:40], np.random.default_rng(0).integers(0, 256, X[:20].shape, np.uint8)
    flags = ("--n_train", 16, "--lr", 0.002, "--epochs_full_valid", 1, "--max_steps", 4)
    np.savez("two.npz", x_train=x[:32], x_test=noise)
    np.savez("three.npz", x_train=x[:32], x_valid=noise, x_test=x[32:])
    for name, split in (("two", "test"), ("three", "valid")):
        command(*FLOW, *flags, "--data", f"{name}.npz", "--run_dir", name)
        lowest = min(log_of(name), key=lambda line: line[f"{split}_bits_per_dim"])["step"]
        record = read_record(Path(name))
        assert lowest < 4 and record["data"]["train"]["count"] == 32
        with tf_gen.load(name, "best") as best, tf_gen.load(f"{name}/model_best_loss.ckpt") as legacy:
            assert (best.step, legacy.step) == (lowest if split == "valid" else 4, lowest)
        assert record["best_chosen_on"] == ("valid" if split == "valid" else None)
    np.save("tested.npy", noise[::2])
    np.save("trained.npy", x[:8])
    for valid, words in (
        ("two.npz", "no validation split"),
        ("tested.npy", "test images"),
        ("trained.npy", "training images"),
    ):
        assert words in command.refuses(*FLOW, "--data", "two.npz", "--valid", valid, "--run_dir", "new")


def test_a_replaced_test_split_is_noticed(command):
    np.savez("data.npz", x_train=X[:24], x_test=X[24:30])
    command(*FLOW, "--data", "data.npz", "--run_dir", "run")
    np.savez("data.npz", x_train=X[:24], x_test=X[30:36])
    assert "has changed" in command.refuses("tf_gen", "evaluate", "run")
    assert command("tf_gen", "evaluate", "run", "--data", "data.npz", "--json").json()["count"] == 6

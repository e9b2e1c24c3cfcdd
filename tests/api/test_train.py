"""Training, scoring and comparing from Python."""

import gc
import os
import signal
import weakref
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import tf_gen
from tests.support import FAMILY, arrays_of, assert_same_arrays, small_images
from tf_gen import extend
from tf_gen.checkpoints.record import read_record
from tf_gen.extend import tf

X, Y = small_images(60)
FLOW = {"preset": "tiny", "n_levels": 1, "depth": 1, "n_batch_train": 1}
FLAGS = [word for name, value in FLOW.items() for word in (f"--{name}", value)]
GLOW = extend.family("glow")


@pytest.fixture(autouse=True)
def in_a_folder(command, without_samples):
    pass


def test_it_trains_resumes_and_scores_as_the_commands_do(command):
    np.savez("data.npz", x=X, y=Y)
    command(
        "train_glow",
        *FLAGS,
        "--data",
        "data.npz",
        "--ycond",
        "--lr",
        0.01,
        "--max_steps",
        3,
        "--run_dir",
        "a",
    )
    tf_gen.train("glow", (X, Y), "b", ycond=True, learning_rate=0.01, max_steps=1, **FLOW)
    with pytest.raises(tf_gen.UserError, match="Give the data again"):
        tf_gen.train("glow", run_dir="b", max_steps=3)
    with pytest.raises(tf_gen.UserError, match="data has changed"):
        tf_gen.train("glow", (X[1:], Y[1:]), "b", max_steps=3)
    run = tf_gen.train("glow", (X, Y), "b", max_steps=3)
    assert tf.executing_eagerly()
    weights = [{key: x for key, x in arrays_of(name).items() if key != "tf_gen/state"} for name in "ab"]
    assert_same_arrays(*weights)
    assert (run.path, run.step, run.complete, run.settings["lr"]) == (Path("b"), 3, True, 0.01)
    assert [row["step"] for row in tf_gen.open_run("b").history] == [1, 2, 3]

    printed = command("tf_gen", "evaluate", "a", "--json").json()
    with tf_gen.load("a") as model:
        assert model.evaluate() == printed
        # Of the same images in memory, those that it was trained on are left out.
        assert model.evaluate((X, Y))["bits_per_dim"] == printed["bits_per_dim"]
        trained_on = read_record(Path("a"))["data"]["train"]["count"]
        assert model.evaluate((X, Y), split="all")["trained_on"] == trained_on < 60
        with pytest.raises(tf_gen.UserError, match="no setting called sead"):
            model.evaluate(sead=1)
    with run.load() as model:
        assert model.evaluate()["bits_per_dim"] == printed["bits_per_dim"]


def test_a_callback_gets_the_log_and_ends_the_run_after_a_save():
    rows = []
    run = tf_gen.train("glow", X, "run", [rows.append, lambda row: row["step"] == 2], max_steps=9, **FLOW)
    assert (run.step, run.complete, rows) == (2, False, run.history)
    with pytest.raises(ZeroDivisionError):
        tf_gen.train("glow", X, "run", [lambda row: 1 / (row["step"] - 4)])
    assert run.step == 4


@pytest.mark.parametrize(
    ("number", "raised"), [(signal.SIGINT, KeyboardInterrupt), (signal.SIGTERM, SystemExit)]
)
def test_a_signal_saves_and_then_ends_the_program(number, raised):
    with pytest.raises(raised):
        tf_gen.train(
            "glow", X, "run", [lambda row: os.kill(os.getpid(), number) if row["step"] == 1 else None], **FLOW
        )
    assert tf_gen.open_run("run").step == 2


def test_a_finished_run_leaves_no_graph_behind():
    graphs = []
    tf_gen.train(
        "glow", X, "run", [lambda _: graphs.append(weakref.ref(tf.get_default_graph()))], max_steps=1, **FLOW
    )
    gc.collect()
    assert graphs[0]() is None


def test_eval_steps_gives_best_more_to_choose_from():
    data = {"train": X[:32], "valid": 255 - X[32:50], "test": X[50:]}
    run = tf_gen.train("glow", data, "run", eval_steps=2, max_steps=5, **FLOW)
    scored = {row["step"]: row["valid_bits_per_dim"] for row in run.history if "valid_count" in row}
    assert list(scored) == [2, 4, 5] and [row["step"] for row in run.history if "test_count" in row] == [5]
    with run.load("best") as best:
        assert best.step == min(scored, key=scored.get)
    with pytest.raises(tf_gen.UserError, match="--valid N"):
        tf_gen.train("glow", {"train": X[:50], "test": X[50:]}, "other", eval_steps=2, **FLOW)


@pytest.mark.parametrize("name", FAMILY)
def test_every_trainer_takes_learning_rate_and_batch_size(command, name):
    line = (
        FAMILY[name].trainer,
        "--preset",
        "tiny",
        "--learning_rate",
        0.125,
        "--batch_size",
        7,
        "--dry_run",
    )
    settings = command(*line).json()
    rates = {"learning_rate", "lr", "lr_dis", "lr_gen", "g_lr", "d_lr"} & settings.keys()
    assert {settings[rate] for rate in rates} == {0.125}
    assert settings.get("batch_size", settings.get("n_batch_train")) == 7


def test_two_names_for_one_setting_must_agree(command):
    assert "--learning_rate and --lr disagree" in command.refuses(
        "train_glow", "--learning_rate", 1, "--lr", 2
    )


VARIANT = """
from tf_gen import extend
FAMILY = extend.family("glow").derive("{}", loss=lambda terms: {} * terms.loss)
"""


@pytest.mark.slow
def test_compare_takes_stock_models_and_variants_together(command):
    np.save("x.npy", X)
    for name, factor in (("up", -1), ("twice", 2)):
        Path(f"{name}.py").write_text(VARIANT.format(name, factor))
    families = {"up": "up.py", "stock": "glow", "twice": "twice.py"}
    settings = {**FLOW, "lr": 0.01, "epochs_warmup": 0, "max_steps": 2}
    runs = [tf_gen.train(family, "x.npy", name, **settings) for name, family in families.items()]
    rows = command(
        "tf_gen", "compare", *families, "--family", "up.py", "--family", "twice.py", "--json"
    ).json()["rows"]
    assert [row["rank"] for row in rows] == sorted(row["rank"] for row in rows) and rows[-1]["family"] == "up"
    table = tf_gen.compare(runs)
    assert [row["bits_per_dim"] for row in table.rows] == [row["bits_per_dim"] for row in rows]
    assert r"\toprule" in table.format("latex") and "<td>twice</td>" in table._repr_html_()
    refused = command.attempt("tf_gen", "compare", "stock", "up", "twice")
    assert refused.status == 2 and "Scoring" not in refused.err
    assert "up: " in refused.err and "twice: " in refused.err


def test_a_grid_is_enlarged_without_smoothing(command, trained):
    picture = np.asarray(tf_gen.grid(X[:6], scale=3, columns=3))
    assert picture.shape == (2 * 24 + 1, 3 * 24 + 2, 3)
    np.testing.assert_array_equal(picture[:24:3, 25:49:3], X[1])
    with pytest.raises(tf_gen.UserError, match="uint8"):
        tf_gen.grid(X / 255)
    command("tf_gen", "sample", trained("glow").folder, "-n", 4, "--scale", 5, "-o", "a.png", "-o", "a.npy")
    np.testing.assert_array_equal(Image.open("a.png"), tf_gen.grid(np.load("a.npy"), scale=5))


def test_the_main_names_are_not_buried():
    assert {"train", "open_run", "load", "compare", "grid"} <= set(dir(tf_gen)) and len(dir(tf_gen)) < 20

"""`tf_gen compare`: its table in every form, its groups and marks, and its plot."""

import csv
import dataclasses
import json
import shutil
import statistics
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.support import log_of, small_images
from tf_gen.report.leaderboard import Entry, Leaderboard
from tf_gen.report.leaderboard_formats import formatted

FLOW = ("--preset", "tiny", "--n_levels", 1, "--depth", 1, "--max_steps", 2)


def entry(name, bits=3.0, seed=0, length=10, settings=None, shape=(8, 8, 3), **result):
    usual = {"family": "glow", "step": length, "parameters": 1000, "bit_depth": 8, "data_fingerprint": "a"}
    usual |= {
        "bits_per_dim_is": "exact",
        "unused_variables": [],
        "weights": "raw",
        "image_shape": list(shape),
    }
    usual |= {"count": 100, "trained_on": 0, "chosen_on": None, "conditional": False}
    scores = {"bits_per_dim": bits} if bits else {"pixel_mmd": 0.1}
    return Entry(name, usual | result, scores, settings or {"lr": 1}, seed, length, 160, 5.0)


def test_seeds_share_a_row_and_the_scores_are_those_of_evaluate(command, data, without_samples):
    runs = {"a": ("--seed", 1), "b": ("--seed", 2), "coarse": ("--seed", 1, "--n_bits_x", 5)}
    for name, flags in runs.items():
        command("train_glow", *FLOW, "--data", data, "--run_dir", name, *flags)
    alone = [command("tf_gen", "evaluate", name, "--json").json() for name in "ab"]
    seeds, coarse = command("tf_gen", "compare", *runs, "--data", data, "--json").json()["rows"]
    bits = [x["bits_per_dim"] for x in alone]
    assert (seeds["model"], seeds["runs"], seeds["parameters"]) == ("a, b", 2, alone[0]["parameters"])
    assert seeds["bits_per_dim"] == pytest.approx(statistics.mean(bits))
    assert seeds["bits_per_dim_deviation"] == pytest.approx(statistics.stdev(bits))
    assert seeds["images_seen"] == log_of("a")[-1]["images"] and seeds["seconds"] > 0
    assert (seeds["settings"], coarse["settings"]) == ({"n_bits_x": 8}, {"n_bits_x": 5})
    assert coarse["rank"] is None and coarse["does_not_compare"] == ["it is for 5 bits, not 8 bits"]
    assert Image.open("comparison.png").width > 400


def test_runs_on_other_data_under_one_path_are_no_seeds(command, without_samples):
    x, test = small_images(48)[0], small_images(7, seed=1)[0][:, ::-1]
    for seed, name in enumerate("ab"):
        np.savez("data.npz", x_train=x[seed::2], x_test=test)
        command("train_glow", *FLOW, "--data", "data.npz", "--run_dir", name, "--seed", seed)
    rows = command("tf_gen", "compare", "a", "b", "--json").json()["rows"]
    assert sorted(row["rank"] for row in rows) == [1, 2] and "train images" in rows[0]["settings"]
    # Each is compared with a model that never saw these images.
    np.save("seen_by_a.npy", x[::2])
    b, a = command("tf_gen", "compare", "a", "b", "--data", "seen_by_a.npy", "--json").json()["rows"]
    assert (a["does_not_compare"], b["does_not_compare"]) == (
        ["it was trained on 100% of the scored images"],
        [],
    )


def test_neither_a_conditional_likelihood_nor_a_cycle_error_is_ranked(
    command, data, trained, without_samples
):
    for name, flags in (("plain", []), ("given", ["--ycond"])):
        command("train_glow", *FLOW, "--data", data, "--run_dir", name, *flags)
    rows = command("tf_gen", "compare", "plain", "given", "--json").json()["rows"]
    assert [row["rank"] for row in rows] == [None, None] and "given the label" in rows[1]["does_not_compare"][
        0
    ]
    swaps = [
        dataclasses.replace(entry(name), scores={"cycle_error": x}) for name, x in (("a", 0.0), ("b", 0.1))
    ]
    assert [row.rank for row in Leaderboard(swaps).rows] == [None, None]


def test_the_standard_error_is_that_of_the_scores_of_the_images(command, trained):
    found = command("tf_gen", "evaluate", trained("glow").folder, "--json", "--per_image", "each.csv").json()
    each = [float(row["bits_per_dim"]) for row in csv.DictReader(Path("each.csv").read_text().splitlines())]
    assert found["standard_error"] == pytest.approx(statistics.stdev(each) / len(each) ** 0.5, rel=1e-3)


def test_an_export_and_an_odd_name_are_compared_too(command, trained):
    run = trained("glow")
    shutil.copytree(run.folder, "_$x^$")
    command("tf_gen", "export", run.folder, "small")
    result = command("tf_gen", "compare", "_$x^$", "small", "--data", run.data, "-o", "table.csv")
    whole, small = csv.DictReader(Path("table.csv").read_text().splitlines())
    assert whole["model"] == "_$x^$" and whole["bits_per_dim"] == small["bits_per_dim"]
    assert small["images_seen"] == "" and "leaves out small" in result.err


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["nowhere"], "nowhere"),
        (["--json", "-o", "a.csv"], "asks for csv"),
        (["-o", "a.xlsx"], "--format"),
        (["--plot", "a.txt"], "--plot"),
        (["--step", "all"], "--step"),
    ],
)
def test_mistakes_are_refused(command, trained, flags, words):
    assert words in command.refuses("tf_gen", "compare", trained("glow").folder, *flags)


@pytest.mark.parametrize(
    ("other", "reason"),
    [
        ({"bit_depth": 1}, "binarised data"),
        ({"bits_per_dim_is": "an upper bound"}, "an upper bound"),
        ({"data_fingerprint": "b"}, "other images"),
        ({"shape": (4, 4, 3)}, "4x4x3"),
        ({"bits": None}, "no bits_per_dim"),
        ({"bits": float("nan")}, "not finite"),
        ({"unused_variables": ["w"]}, "--ignore_unused"),
        ({"conditional": True}, "given the labels"),
        ({"trained_on": 90}, "trained on 90%"),
        ({"chosen_on": "test"}, "test images chose"),
        ({"precision": "bfloat16"}, "precision is bfloat16"),
        ({"anything else": 1}, "anything else is 1"),
    ],
)
def test_a_figure_that_does_not_compare_is_marked_and_not_ranked(other, reason):
    board = Leaderboard([entry("odd", **{"bits": 1.0, **other}), entry("worse", 4.0), entry("better", 3.0)])
    assert [(row.rank, row.mark) for row in board.rows] == [(1, ""), (2, ""), (None, "a")]
    assert reason in board.notes[-1]
    assert json.loads(formatted(board, "json"))["rows"][-1]["rank"] is None


@pytest.mark.parametrize(
    "other",
    [
        {"seed": 0},
        {"seed": None},
        {"length": 20},
        {"settings": {"lr": 2}},
        {"shape": (4, 4, 3)},
        {"data_fingerprint": "b"},
        {"weights": "ema"},
    ],
)
def test_only_another_seed_of_the_same_experiment_joins_a_row(other):
    assert len(Leaderboard([entry("a"), entry("b", seed=1)]).rows) == 1
    assert len(Leaderboard([entry("a"), entry("b", **{"seed": 1, **other})]).rows) == 2


@pytest.mark.parametrize(
    ("form", "written"),
    [
        ("text", "=a|b_c&<i>\\n"),
        ("markdown", r"=a\|b_c\&\<i\>\\n"),
        ("latex", r"=a\textbar{}b\_c\&\textless{}i\textgreater{}\textbackslash{}n"),
        ("html", "=a|b_c&amp;&lt;i&gt;\\n"),
        ("csv", '"\'=a|b_c&<i>\n"'),
    ],
)
def test_a_name_stays_text(form, written):
    assert written in formatted(Leaderboard([entry("=a|b_c&<i>\n"), entry("b", 4.0)]), form)

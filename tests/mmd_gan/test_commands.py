"""`train_mmd_gan`, and the subcommands on its models."""

import json
import shutil
from pathlib import Path

import imageio.v3 as imageio
import numpy as np
import pytest

import tf_gen
from tests.legacy_support import STAND_IN, events_in
from tests.mmd_gan.small import ARCHITECTURE, CONDITIONAL, changed
from tests.support import (
    Case,
    arrays_of,
    assert_same_arrays,
    finish,
    log_of,
    small_images,
    spawn,
    subprocess_environment,
    write_small_data,
)
from tf_gen.checkpoints.checkpoint import write_checkpoint


@pytest.fixture
def small(command):
    write_small_data("data.npz")
    for name, architecture in (("net", ARCHITECTURE), ("conditional", CONDITIONAL)):
        Path(f"{name}.json").write_text(json.dumps(architecture))
    return ["train_mmd_gan", "--data", "data.npz", "--architecture", "net.json", "-bs", 6]


def test_a_misspelt_key_is_refused(command, small):
    Path("net.json").write_text(json.dumps(changed("generator", 1, dilations=2)), encoding="utf-8-sig")
    assert "`dilations`. Did you mean dilation?" in command.refuses(*small, "--dry_run")


def test_the_forks_command_line(command, flags):
    flags.DEFAULT_IN = "Data/fashion_NCHW"
    tf_gen.my_np2tfrecord("fashion", small_images(40, 28, 1)[0].reshape(40, -1))
    line = "-data fashion -file try -loss rmb -archg diminuitive -archd min -d 3 -lr-dis 1e-3 -rep-w1 1 -rep-w2 0"
    rounds = "-bs 8 --save-per-step 3 -n-it 2 -qstep 4 -fid --n-fid-batches 2 --inception"
    out = command("train_mmd_gan", *line.split(), *rounds.split(), STAND_IN).out
    assert "Epoch 0, global steps 3, loss_list ['<" in out
    run, sub = Path("runs/fashion_try"), "rmb_1e-03_2e-04_1.0_0.0"
    assert imageio.imread(run / f"fashion_try_log/{sub}/fashion_try_g_{sub}_3_0.png").shape == (560, 560, 3)
    scores = json.loads((run / f"fashion_try_log/{sub}/scores_6.json").read_text())
    assert (scores["protocol"]["generated_count"], scores["protocol"]["samples_rounded"]) == (16, False)
    assert len(events_in(run).Scalars("train/loss_gen")) == 6

    # As the original would have left it: its variables alone say which of the built-in networks these are.
    write_checkpoint(Path("old/fashion.ckpt-6"), arrays_of(run / f"fashion_try_ckpt/{sub}"))
    command("tf_gen", "sample", "old", "-n", 4, "-o", "a.png", "-o", "a.npz")
    assert imageio.imread("a.png").shape == (57, 57)
    with tf_gen.load(run, batch_size=3) as model:
        np.testing.assert_array_equal(np.load("a.npz")["arr_0"], model.sample(4))


def test_the_subcommands_and_fine_tuning(command, small):
    for last in (["--trace"], ["--max_steps", 11]):
        command(*small, "--architecture", "conditional.json", "--run_dir", "run", "--valid", 6, *last)
    assert json.loads(Path("run/timeline.json").read_text())["traceEvents"]
    command("tf_gen", "export", "run", "shared", "--step", "best")
    assert not any("Adam" in key for key in arrays_of("shared"))
    assert command("tf_gen", "inspect", "shared", "--json").json()["settings"]["n_class"] == 3
    plain = command("tf_gen", "evaluate", "run", "--json").json()
    assert (plain["count"], plain["pixel_mmd"]) == (7, log_of("run")[-1]["test_pixel_mmd"])
    flags = ["--data", "data.npz", "--inception", STAND_IN, "--samples", 20, "--json"]
    by_default = command("tf_gen", "evaluate", "shared", *flags).json()
    assert (by_default["split"], by_default["protocol"]["real_count"]) == ("train", 24)
    scored = command("tf_gen", "evaluate", "shared", *flags, "--split", "test").json()
    assert scored["pixel_mmd"] == plain["pixel_mmd"]
    assert scored["frechet_distance"] > 0
    assert scored["protocol"].items() >= {"name": "mmd_gan", "real_count": 7, "generated_count": 20}.items()
    assert "absent.pb" in command.refuses("tf_gen", "evaluate", "run", "--inception", "absent.pb")

    command(
        "train_mmd_gan", "--data", "data.npz", "--init_from", "shared", "--run_dir", "child", "--max_steps", 0
    )
    child = arrays_of("child")
    assert_same_arrays({key: child[key] for key in arrays_of("shared")}, arrays_of("shared"))
    assert child["global_step"] == 0
    assert "--architecture is a dictionary of 2 + 2" in command.refuses(*small, "--run_dir", "run")


def test_an_originals_checkpoint_needs_its_own_architecture_and_layout(command):
    case = Case("mmd_gan/rep_nchw")
    shutil.copytree(case.folder / "ckpt", "old")
    Path("net.json").write_text(json.dumps(case.flags["architecture"]))
    sample = ["tf_gen", "sample", "old", "-o", "a.npz"]
    assert "--architecture FILE.json" in command.refuses(*sample)
    sample += ["--architecture", "net.json"]
    assert "made with channels_first" in command.refuses(*sample, "--image_format", "channels_last")
    assert "made with default" in command.refuses(*sample, "--spectral_norm_mode", "PIM")
    command(*sample)
    assert np.load("a.npz")["arr_0"].shape == (16, 16, 16, 3)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--architecture odd.json", "odd.json: Layer l2 of the generator: the op 'avg'"),
        ("--architecture absent.json", "absent.json"),
        ("--architecture cifar10", "the networks take 32x32x3"),
        ("--architecture conditional.json --n-class 2", "label 2"),
        ("--image_format channels_last", "channels_first order"),
        ("-loss dp_rff", "dp_rff"),
        ("-rep-w1 2", "must differ by 1"),
        ("-bs 1", "at least 2"),
        ("--imbalanced-update 2,3", "'2,3'"),
        ("--imbalanced-update sometimes", "'sometimes'"),
        ("--data short_NCHW.tfrecords", "short_NCHW.tfrecords: a record has 100 values, not 192"),
        ("-fid --inception absent.pb", "absent.pb"),
        ("-mog map -loss rmb", "needs the loss rep"),
        ("-mog map -cov diag", "full covariances"),
        ("-mog nowlan", "--decay-gamma"),
        ("-mog kmeans", "kmeans"),
        ("--l2-clip-loss 1", "--l2-clip-loss"),
    ],
)
def test_mistakes_are_named_and_nothing_is_written(command, small, flags, words, monkeypatch):
    monkeypatch.setattr(tf_gen.FLAGS, "DEFAULT_IN", ".")
    tf_gen.my_np2tfrecord("short_NCHW", np.zeros((9, 100), np.uint8))
    Path("odd.json").write_text(json.dumps(changed("generator", 1, op="avg")))
    assert words in command.refuses(*small, *flags.split())


@pytest.mark.slow
def test_two_ranks_equal_two_towers(command, small):
    flags = [*small, "-mog", "map_lhs", "-n-comp", 2, "--max_steps", 5]
    # Rounding depends on the threads, of which a rank would get fewer.
    environment = {**subprocess_environment(), "TF_NUM_INTRAOP_THREADS": "1"}
    for folder, towers, launcher in [
        ("towers", 2, []),
        ("ranks", 1, ["mpirun", "-np", "2", "--bind-to", "none"]),
    ]:
        job = spawn(*flags, "--run_dir", folder, "--nr_gpu", towers, launcher=launcher, env=environment)
        status, output = finish(job)
        assert status == 0, output
    assert_same_arrays(arrays_of("ranks"), arrays_of("towers"))


@pytest.mark.slow
def test_a_step_of_the_papers_cifar_networks(command):
    command("train_mmd_gan", "--preset", "cifar10", "--data", "sample", "-bs", 4, "--max_steps", 1)
    assert np.isfinite(list(log_of("runs/mmd_gan")[0].values())).all()

"""A command replaces only what tf_gen wrote, and never an input."""

import errno
import os
import shutil
from pathlib import Path

import numpy as np
import pytest

from tests.support import small_images, snapshot
from tf_gen.data.reading import open_dataset
from tf_gen.report.grids import png_bytes

pytestmark = pytest.mark.usefixtures("without_samples")
MINE = png_bytes(small_images(1)[0][0])


def users_file(name):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(MINE)


@pytest.mark.parametrize(
    ("family", "subcommand", "flags", "file"),
    [
        ("glow", "sample", ["-n", 2, "-o", "mine/"], "mine/000001.png"),
        ("glow", "sample", ["-n", 2, "-o", "mydata.npz"], "mydata.npz"),
        ("glow", "sample", ["-n", 2], "samples.png"),
        ("glow", "evaluate", ["--per_image", "x.csv"], "x.csv"),
        ("glow", "evaluate", ["--step", "all", "--plot", "x.pdf"], "x.pdf"),
        ("glow", "compare", ["-o", "paper.tex"], "paper.tex"),
        ("glow", "edit", ["-i", "sample:0", "-t", "sample:1", "-o", "x.gif"], "x.gif"),
        ("genegan", "edit", ["-i", "sample:0", "-t", "sample:1"], "out2.jpg"),
        pytest.param("mmd_gan", "edit", [], "edited.png", marks=pytest.mark.slow),
        pytest.param("vae", "edit", ["--coordinates", 0], "traversal.png", marks=pytest.mark.slow),
        pytest.param("vae", "inpaint", ["--mask", "center"], "inpainted.png", marks=pytest.mark.slow),
    ],
)
def test_a_users_file_needs_overwrite_and_our_own_does_not(family, subcommand, flags, file, trained, command):
    line = ("tf_gen", subcommand, trained(family).folder, *flags)
    users_file(file)
    message = command.refuses(*line)
    assert file in message and "--overwrite" in message
    command(*line, "--overwrite")
    assert Path(file).read_bytes() != MINE
    command(*line)
    users_file(file)  # An output that its owner has changed is theirs.
    assert file in command.refuses(*line)


@pytest.mark.parametrize("attributes", [True, False])
def test_fewer_samples_replace_more_but_never_the_users_pictures(attributes, trained, command, monkeypatch):
    def unsupported(*_):
        raise OSError(errno.ENOTSUP, "Operation not supported")

    if not attributes:
        monkeypatch.setattr(os, "setxattr", unsupported)
    line = ("tf_gen", "sample", trained("glow").folder, "-o", "out/", "-o", "x.npy")
    command(*line, "-n", 8)
    command(*line, "-n", 3, "--seed", 1)
    np.testing.assert_array_equal(open_dataset("out").split()[:], np.load("x.npy"))
    users_file("out/000005.png")
    assert "000005.png would be mixed" in command.refuses(*line, "-n", 3, "--overwrite")


def test_an_input_is_never_replaced(trained, command):
    run = trained("glow")
    command("tf_gen", "sample", run.folder, "-n", 30, "-o", "x.npy", "-o", "drawn/")
    command("train_glow", *run.flags, "--data", "drawn", "--run_dir", "child")
    Path("link.npy").symlink_to("x.npy")
    for line in (
        ["evaluate", run.folder, "--data", "x.npy", "--per_image", "x.npy"],
        ["evaluate", run.folder, "--data", "link.npy", "--per_image", "x.npy"],
        ["sample", run.folder, "-o", run.data],
        ["sample", "child", "-o", "drawn/"],
        ["sample", "child", "-o", "drawn/000003.png"],
        ["compare", "child", "-o", "child/run.json"],
        ["edit", run.folder, "-i", "x.npy", "-t", "x.npy", "-o", "x.npy"],
        ["prepare", run.data, run.data],
    ):
        assert "is an input" in command.refuses("tf_gen", *line, "--overwrite")


def test_a_data_set_that_we_prepared_is_not_replaced_unasked(trained, command):
    run = trained("glow")
    command("tf_gen", "prepare", run.data, "set.npz")
    assert "--overwrite" in command.refuses("tf_gen", "sample", run.folder, "-o", "set.npz")
    assert "--overwrite" in command.refuses("tf_gen", "prepare", run.data, "set.npz")
    command("tf_gen", "prepare", run.data, "set.npz", "--resize", 4, "--overwrite")
    assert open_dataset("set.npz").split().shape == (4, 4, 3)


@pytest.mark.parametrize("file", ["train.txt", "run.json", "curves.png"])
def test_a_new_run_leaves_the_files_in_its_folder(file, trained, command):
    users_file(f"mine/{file}")
    assert file in command.refuses("train_glow", *trained("glow").flags, "--run_dir", "mine")


def test_the_originals_inference_mode_leaves_a_users_array(trained, command):
    shutil.copytree(trained("glow").folder, "run")
    users_file("run/x.npy")
    assert "x.npy" in command.refuses("train_glow", "--run_dir", "run", "--inference")


def test_an_export_goes_into_the_current_folder_only_if_that_is_empty(trained, command):
    command("tf_gen", "export", trained("glow").folder, ".")
    before = snapshot(Path.cwd())
    assert "not an empty folder" in command.refuses(
        "tf_gen", "export", trained("glow").folder, ".", "--overwrite"
    )
    assert Path("model.ckpt.index").absolute() in before

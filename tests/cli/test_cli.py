"""Flags, launchers and what importing the package may not do."""

import json
import os
import re
import runpy
import signal
import subprocess
import sys
from unittest import mock

import pytest

from tests.support import BIN, ROOT, finish, spawn, subprocess_environment
from tf_gen import compat
from tf_gen.api.quiet import gpu_warnings
from tf_gen.cli.subcommands import SUBCOMMANDS
from tf_gen.cli.train import build_parser
from tf_gen.models import FAMILIES


def python(code):
    return subprocess.run(
        [sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True, check=True
    ).stdout


def test_help_and_bad_arguments_need_no_tensorflow():
    code = f"""
import contextlib, sys
from tf_gen.cli import train, subcommands
for arguments in (["--help"], ["--no-such-flag"]):
    for trainer in {[family.trainer for family in FAMILIES]}:
        with contextlib.suppress(SystemExit):
            assert train.main(arguments, trainer) == 2
    for subcommand in {list(SUBCOMMANDS)}:
        with contextlib.suppress(SystemExit):
            assert subcommands.main([subcommand, *arguments]) == 2
print(sorted({{"tensorflow", "matplotlib", "scipy"}} & set(sys.modules)))
"""
    assert python(code).splitlines()[-1] == "[]"


def test_data_is_inspected_without_tensorflow():
    code = """
import sys
from tf_gen.cli import subcommands
print(subcommands.main(["inspect", "sample"]), "tensorflow" in sys.modules)
"""
    assert python(code).splitlines()[-1] == "0 False"


@pytest.mark.slow
def test_importing_changes_no_global_state():
    code = """
import numpy as np, sys
np.random.seed(5)
import tf_gen
assert "tensorflow" not in sys.modules
import tensorflow as tf
np.random.seed(5)
[getattr(tf_gen, name) for name in tf_gen.__all__]
tf32 = tf.config.experimental.tensor_float_32_execution_enabled()
print(tf.executing_eagerly(), tf32, np.random.rand() == np.random.RandomState(5).rand())
"""
    assert python(code).split() == ["True"] * 3


@pytest.mark.parametrize("family", FAMILIES, ids=lambda family: family.name)
def test_each_family_has_its_launcher_and_its_presets(family, command):
    assert f"    {family.trainer} = tf_gen.cli.train:main" in (ROOT / "setup.cfg").read_text()
    answer = subprocess.run(
        [BIN / family.trainer, "--preset", "tiny", "--dry_run"], capture_output=True, check=True
    )
    assert 30 <= json.loads(answer.stdout)["max_steps"] <= 60
    for preset in {"demo", *family.config.PRESETS}:
        assert command(family.trainer, "--preset", preset, "--dry_run").json()["preset"] == preset
        assert re.search(rf"(?m)^  {preset} +\w", build_parser(family).format_help())


def test_precedence_and_prefixes(command, tmp_path):
    (tmp_path / "s.json").write_bytes(
        b'\xef\xbb\xbf{"nr_filters": 9, "batch_size": 7, "class_conditional": true}\r\n'
    )
    flags = (
        "--preset",
        "tiny",
        "--config",
        "s.json",
        "-b",
        5,
        "--max_e=2e3",
        "--lear",
        0.5,
        "-ed",
        "-o",
        "x",
    )
    found = command("train_pixelcnn", *flags, "--dry_run").json()
    wanted = {"lr_decay": 0.999995, "nr_resnet": 1, "nr_filters": 9, "batch_size": 5, "max_epochs": 2000}
    assert wanted.items() <= found.items()
    assert (found["learning_rate"], found["energy_distance"], found["run_dir"]) == (0.5, True, "x")
    assert command("train_pixelcnn", "--max", 3, "--dry_run").json()["max_epochs"] == 3
    assert command("train_pixelcnn", "--check", 3, "--dry_run").json()["checkpoint_steps"] == 3
    assert "--ch is ambiguous" in command.refuses("train_pixelcnn", "--ch", 3, "--dry_run")
    assert [path.name for path in tmp_path.iterdir()] == ["s.json"]


@pytest.mark.parametrize(
    ("flags", "towers"),
    [
        ((), 1),
        (("--preset", "cifar10"), 4),
        (("--preset", "cifar10", "-g", 3), 3),
        (("--cluster", "alone"), 8),
    ],
)
def test_towers_under_a_launcher(command, monkeypatch, flags, towers):
    monkeypatch.setenv("OMPI_COMM_WORLD_RANK", "0")
    monkeypatch.setenv("OMPI_COMM_WORLD_SIZE", "2")
    assert command("train_pixelcnn", *flags, "--dry_run").json()["nr_gpu"] == towers


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (("-z", "tanh"), "--resnet_nonlinearity must be one of concat_elu, elu, relu"),
        (("-d", "mnist"), "--data_set must be cifar, imagenet or fashion_mnist"),
        (("-b", 0), "--batch_size must be at least 1"),
        (("-l", "nan"), "--learning_rate must be a finite number"),
        (("-q", 1.5), "--nr_resnet must be a whole number"),
        (("-c", "-d", "imagenet"), "needs labels"),
        (("--preset", "tinny"), "Did you mean tiny?"),
        (("--nr_filtres", 3), "Did you mean --nr_filters?"),
        (("--nr", 3), "ambiguous"),
        (("-o", "a", "--run_dir", "b"), "two folders"),
        (("missing.json",), "does not exist"),
    ],
)
def test_bad_flags(command, flags, words):
    assert words in command.refuses("train_pixelcnn", *flags)


def test_only_warnings_about_a_present_gpu_are_shown():
    chatter = (
        "I0000 00:00:1 cpu_feature_guard.cc] optimized\nW0000 00:00:1 gpu_device.cc] Cannot dlopen libraries"
    )
    assert gpu_warnings(chatter, has_gpu=True) == chatter.splitlines()[1:]
    assert gpu_warnings(chatter, has_gpu=False) == []


@pytest.mark.slow
def test_doctor(command):
    findings = command("tf_gen", "doctor", "--json").json()
    assert findings["tensorflow"]["found"].startswith("2.")
    assert "Open MPI" in findings["mpi4py"]["found"] and findings["mpi4py"]["advice"] is None


def test_tensorflows_last_words_survive_an_abort_in_its_import(tmp_path):
    (tmp_path / "tensorflow.py").write_text("import os\nos.write(2, b'This CPU lacks AVX.')\nos.abort()\n")
    environment = subprocess_environment()
    environment["PYTHONPATH"] = os.pathsep.join([str(tmp_path), environment["PYTHONPATH"]])
    status, output = finish(spawn("train_glow", "--preset", "tiny", env=environment, cwd=tmp_path))
    assert status == -signal.SIGABRT and "This CPU lacks AVX." in output


def test_importing_compat_leaves_the_environment_alone():
    with mock.patch.dict(os.environ, clear=True):
        runpy.run_path(compat.__file__)
        assert not os.environ

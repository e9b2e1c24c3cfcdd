"""Helpers for all tests: reference cases, commands, and a family's training without its run folder."""

import contextlib
import csv
import json
import os
import subprocess
import sys
import sysconfig
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import numpy as np

from tf_gen.checkpoints.checkpoint import open_checkpoint
from tf_gen.cli import subcommands, train
from tf_gen.compat import tf
from tf_gen.data.image_set import ImageSet
from tf_gen.data.reading import open_dataset
from tf_gen.data.splits import TrainingData
from tf_gen.models import FAMILIES
from tf_gen.parallel.cluster import Cluster
from tf_gen.parallel.devices import Devices
from tf_gen.training import trainer

ROOT = Path(__file__).parent.parent
BIN = ROOT / "bin"
FAMILY = {family.name: family for family in FAMILIES}


class Case:
    """A folder of tests/reference."""

    def __init__(self, name):
        self.folder = ROOT / "tests" / "reference" / name
        self.description = json.loads((self.folder / "case.json").read_text())
        self.flags = self.description.get("flags", {})
        self.tolerance = self.description["tolerance"]
        self.inputs = dict(np.load(self.folder / "inputs.npz"))
        self.expected = dict(np.load(self.folder / "expected.npz"))

    @property
    def unshown(self):
        """The case's flags that its checkpoint may not show."""
        return {
            k: x
            for k, x in self.flags.items()
            if k in ("n_bits_x", "resnet_nonlinearity", "nonlinearity", "model")
        }

    def variables(self):
        """Name to (shape, type), in creation order."""
        with open(self.folder / "variables.tsv") as file:
            rows = csv.DictReader(file, delimiter="\t")
            return {row["name"]: (tuple(json.loads(row["shape"])), row["dtype"]) for row in rows}

    def group(self, prefix):
        """The expected arrays `<prefix>/<name>`, by name."""
        found = {
            k.removeprefix(f"{prefix}/"): v for k, v in self.expected.items() if k.startswith(f"{prefix}/")
        }
        assert found
        return found

    def check(self, actual, key, tolerance=None):
        limits = {"rtol": 0, "atol": 0, **self.tolerance[tolerance or key]}
        np.testing.assert_allclose(actual, self.expected[key], err_msg=key, **limits)


@dataclass
class Result:
    status: int
    out: str
    err: str

    def json(self):
        return json.loads(self.out)


class Command:
    def __init__(self, capsys):
        self._capsys = capsys

    def attempt(self, program, *arguments):
        self._capsys.readouterr()
        argv = [str(argument) for argument in arguments]
        status = subcommands.main(argv) if program == "tf_gen" else train.main(argv, program)
        return Result(status, *self._capsys.readouterr())

    def __call__(self, program, *arguments):
        result = self.attempt(program, *arguments)
        assert result.status == 0, result.err
        return result

    def refuses(self, program, *arguments):
        """The command must end with status 2 and write nothing in the current folder. Returns its message."""
        before = snapshot(Path.cwd())
        result = self.attempt(program, *arguments)
        assert result.status == 2, result.err
        assert snapshot(Path.cwd()) == before
        return result.err[result.err.index(": error: ") :]


def snapshot(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def subprocess_environment():
    """This environment's programs first, and Open MPI on loopback, as any user, on any number of cores."""
    return {
        **{name: value for name, value in os.environ.items() if name != "TF_CPP_MIN_LOG_LEVEL"},
        "PATH": os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]]),
        "PYTHONPATH": str(ROOT),
        "OMPI_ALLOW_RUN_AS_ROOT": "1",
        "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
        "OMPI_MCA_rmaps_base_oversubscribe": "1",
        # A waiting rank would otherwise spin on the core that another worker needs.
        "OMPI_MCA_mpi_yield_when_idle": "1",
        "OMPI_MCA_oob_tcp_if_include": "lo",
        "OMPI_MCA_btl_tcp_if_include": "lo",
    }


def spawn(program, *arguments, launcher=(), **keywords):
    """Start one of bin/, or a module of the tests, in a process of its own."""
    target = ["-m", program] if program.startswith("tests.") else [str(BIN / program)]
    line = [*launcher, sys.executable, *target, *map(str, arguments)]
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    return subprocess.Popen(line, text=True, **{"env": subprocess_environment(), **pipes, **keywords})


def finish(process, seconds=900):
    """The status and the output of a spawned process, which must end in time."""
    try:
        output, _ = process.communicate(timeout=seconds)
    except subprocess.TimeoutExpired:
        process.terminate()
        raise
    return process.returncode, output


def small_images(count=24, size=8, channels=3, seed=0):
    """Real images with labels 0..2, shrunk to `size` or (height, width)."""
    height, width = (size, size) if isinstance(size, int) else size
    source = open_dataset("sample").split("train")
    chosen = np.random.default_rng(seed).choice(np.flatnonzero(source.labels < 3), count, replace=False)
    rows, columns = np.linspace(2, 25, height).astype(int), np.linspace(2, 25, width).astype(int)
    grey = source[chosen][:, rows][:, :, columns]
    return np.concatenate([grey, grey[:, ::-1], 255 - grey][:channels], axis=-1), source.labels[chosen]


def write_small_data(path, count=24, test_count=7, **keywords):
    x, y = small_images(count + test_count, **keywords)
    np.savez(path, x_train=x[:count], y_train=y[:count], x_test=x[count:], y_test=y[count:])
    return path


def arrays_of(model, step="latest"):
    checkpoint = open_checkpoint(model, step)
    return {key: checkpoint[key] for key in checkpoint.shapes}


def log_of(folder):
    """The lines of log.jsonl, without their times."""
    lines = map(json.loads, (Path(folder) / "log.jsonl").read_text().splitlines())
    return [{key: value for key, value in line.items() if key != "time"} for line in lines]


def assert_same_arrays(actual, expected):
    assert actual.keys() == expected.keys()
    for key in expected:
        np.testing.assert_array_equal(actual[key], expected[key], err_msg=key)


def relative_distance(actual, expected):
    """Between two lists of arrays, as a share of the second's norm."""
    a, b = (np.concatenate([np.ravel(x) for x in arrays]).astype(np.float64) for arrays in (actual, expected))
    return float(np.linalg.norm(a - b) / np.linalg.norm(b))


@contextlib.contextmanager
def built_training(family, settings, x, y=None, devices=None):
    """A family's training on the images x, and its session. The queues have not been started."""
    images = x if isinstance(x, ImageSet) else ImageSet.of(x, y)
    data, devices = TrainingData(images, images), devices or Devices.find()
    config = FAMILY[family].model.DATA(FAMILY[family].config.of(settings)).fitted_config(data)
    # Small networks too take the traced blocks of the papers' sizes.
    with tf.Graph().as_default(), mock.patch("tf_gen.training.base.TRACED_FROM", 1):
        training = trainer.build_training(FAMILY[family].training, config, data, Cluster(), devices)
        with trainer.TrainingSession(devices) as session, contextlib.closing(training):
            yield training, session


def as_taken(training, **arrays):
    """The arrays as one tower's draw, for `Update.run(..., taken=...)`."""
    return [training.towers.element(lambda *_: arrays, 0, 0)]

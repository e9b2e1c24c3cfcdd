"""The checks. Each raises an AssertionError that says what differs."""

from __future__ import annotations

import functools
import json
import os
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from tf_gen.checkpoints.checkpoint import open_checkpoint
from tf_gen.checkpoints.folder import RunFolder
from tf_gen.conformance.faults import poison, with_fault, without_samples
from tf_gen.finding import find_family
from tf_gen.parallel.devices import Devices
from tf_gen.session.loop import Loop
from tf_gen.training.trainer import train

STEPS = 4
MPIRUN = ("mpirun", "--bind-to", "none", "-np", "2")
SECONDS_PER_JOB = 600


def _arrays(model: Path, step: int | str = "latest") -> dict[str, np.ndarray]:
    checkpoint = open_checkpoint(model, step)
    return {key: checkpoint[key] for key in checkpoint.shapes}


def _log(folder: Path) -> list[dict[str, Any]]:
    return [{k: x for k, x in line.items() if k != "time"} for line in RunFolder(folder).read_log()]


def _assert_equal(found: Mapping[str, Any], expected: Mapping[str, Any], what: str) -> None:
    np.testing.assert_equal(dict(found), dict(expected), err_msg=what)


def _in_other_processes(launcher: Sequence[str], jobs: list[Any], status: int) -> None:
    line = [*launcher, sys.executable, "-m", "tf_gen.conformance.worker", json.dumps(jobs, default=str)]
    ended = subprocess.run(
        line, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=SECONDS_PER_JOB * len(jobs)
    )
    if ended.returncode != status:
        raise AssertionError(f"Training ended with status {ended.returncode}:\n{ended.stdout}{ended.stderr}")


class Suite:
    """Trains `family`, a name or a file, for a few steps in a new `folder`.

    The `settings` default to `--preset tiny`."""

    CHECKS: ClassVar[tuple[str, ...]] = ("towers", "ranks", "kill_and_resume", "rollback")

    def __init__(
        self, family: str | os.PathLike[str], folder: str | os.PathLike[str], **settings: Any
    ) -> None:
        self.named, self.family, self.folder = os.fspath(family), find_family(family), Path(folder).resolve()
        self._typed = {"preset": "tiny", "max_steps": STEPS, "checkpoint_steps": 1, "nr_gpu": 2, **settings}

    def settings(self, name: str, **changes: Any) -> dict[str, Any]:
        return self.family.config.explicit({**self._typed, "run_dir": self.folder / name, **changes})

    def run(
        self,
        name: str,
        training: Any = None,
        devices: Devices | None = None,
        concludes: bool = False,
        **changes: Any,
    ) -> Loop:
        """Train, or resume, the run of this name in this process."""
        settings, kind = self.settings(name, **changes), training or self.family.training
        return train(
            self.family.config, without_samples(kind), settings, devices=devices, concludes=concludes
        )

    @functools.cached_property
    def unbroken(self) -> Path:
        """The run that the others are compared with: two towers, with nothing going wrong."""
        if not RunFolder(self.folder / "unbroken").read_record().get("complete"):
            self.run("unbroken", concludes=True)
        return self.folder / "unbroken"

    def assert_starts_alike(self, name: str) -> None:
        """The first step shows that the batches are the same, and the second that the update is."""
        for found, expected in zip(_log(self.folder / name)[:2], _log(self.unbroken)[:2], strict=True):
            for key in (key for key in expected if key.startswith("train_")):
                what = f"{self.family.name}: {key} at step {found['step']} of the run '{name}'"
                np.testing.assert_allclose(found[key], expected[key], rtol=1e-3, atol=1e-4, err_msg=what)

    def assert_ends_alike(self, name: str) -> None:
        folder = self.folder / name
        _assert_equal(_arrays(folder), _arrays(self.unbroken), "A resumed run has other variables.")
        _assert_equal(
            open_checkpoint(folder).state, open_checkpoint(self.unbroken).state, "Its state differs."
        )
        np.testing.assert_equal(_log(folder), _log(self.unbroken), err_msg="Its log differs.")

    def towers(self) -> None:
        """Towers on two devices share their variables, and compute what two towers on one device do."""
        self.run("two devices", devices=Devices.logical_cpus(2), max_steps=2)
        self.assert_starts_alike("two devices")

    def ranks(self, launcher: Sequence[str] = MPIRUN) -> None:
        """Two ranks of one tower hold identical variables, and compute what one rank of two towers does."""
        check_ranks([self], launcher)

    def kill_and_resume(self) -> None:
        """A run that is killed and started again ends with the same bits as one that was left alone."""
        _in_other_processes((), [(self.named, self.settings("killed"), STEPS - 1)], -signal.SIGKILL)
        np.testing.assert_equal(
            self.run("killed", concludes=True).start, STEPS - 2, "It resumed at another step."
        )
        self.assert_ends_alike("killed")

    def rollback(self) -> None:
        """A run whose weights turn into NaN goes back to its last checkpoint, and reaches its end."""
        self.run("diverged", with_fault(self.family.training, 2, poison), on_nan="rollback", max_steps=2)
        folder = self.folder / "diverged"
        np.testing.assert_equal([line["step"] for line in _log(folder)], [1, 2], "The log has other steps.")
        _assert_equal(
            _arrays(folder, 1), _arrays(self.unbroken, 1), "The checkpoint before the fault differs."
        )
        for key, value in _arrays(folder).items():
            np.testing.assert_(np.isfinite(value).all(), f"{key} is not finite after the rollback.")


def check_ranks(suites: Sequence[Suite], launcher: Sequence[str] = MPIRUN) -> None:
    """Do `Suite.ranks` for several families in one launch. `launcher` must start two processes."""
    name = f"ranks of {Path(launcher[0]).name}"
    _in_other_processes(
        launcher, [(x.named, x.settings(name, nr_gpu=1, max_steps=2), None) for x in suites], 0
    )
    for suite in suites:
        first, second = (np.load(suite.folder / f"{name}.rank{rank}.npz") for rank in (0, 1))
        with first, second:
            _assert_equal(first, second, f"The ranks of {suite.family.name} have drifted apart.")
        suite.assert_starts_alike(name)

"""What every trainer must do. The table of families drives it, so a new family is tested by being listed."""

import json
import os
import shutil
import signal

import numpy as np
import pytest

from tests.cluster.launch import LAUNCHERS, assert_ranks_agree, on_two_ranks
from tests.support import BIN, FAMILY, arrays_of, assert_same_arrays, log_of
from tf_gen.checkpoints.checkpoint import open_checkpoint
from tf_gen.checkpoints.state import read_state, write_state
from tf_gen.training.trainer import train

pytestmark = pytest.mark.slow
STEPS = 4
SETTINGS = {"preset": "tiny", "valid": 16, "max_steps": STEPS, "checkpoint_steps": 1}


def run(name, folder, training=None, **settings):
    family = FAMILY[name]
    explicit = family.config.explicit({**SETTINGS, "run_dir": folder, **settings})
    return train(family.config, training or family.training, explicit)


def with_fault(name, at, fault):
    """The family's training, which calls `fault(training, session)` once, before its step number `at`."""
    pending = [fault]

    class Training(FAMILY[name].training):
        def step(self, session, step):
            if step + 1 == at and pending:
                pending.pop()(self, session)
            return super().step(session, step)

    return Training


def test_every_launcher_is_in_the_table():
    assert {path.name for path in BIN.glob("train_*")} == {family.trainer for family in FAMILY.values()}
    assert len(FAMILY) >= 9


@pytest.mark.parametrize("name", FAMILY)
def test_a_run_survives_and_can_be_handed_on(name, command, tmp_path, monkeypatch):
    """One test, since each start of a trainer takes seconds and each part needs the run before it."""
    run(name, "unbroken", nr_gpu=2)
    record = json.loads((tmp_path / "unbroken" / "run.json").read_text())
    assert (record["complete"], record["towers"], record["best_chosen_on"]) == (True, 2, "valid")

    # A second job, a signal, and then damage to the checkpoint that it saved.
    def interrupt(*_):
        second = command.attempt(FAMILY[name].trainer, "--preset", "tiny", "--run_dir", "broken")
        assert second.status == 2 and "Another job" in second.err
        os.kill(os.getpid(), signal.SIGTERM)

    monkeypatch.setattr("tf_gen.checkpoints.lock.WAIT_SECONDS", 0)
    stopped = run(name, "broken", with_fault(name, 3, interrupt), nr_gpu=2)
    assert (stopped.halted, stopped.step) == (True, 3)
    newest = tmp_path / "broken" / "checkpoints" / "step-00000003.data-00000-of-00001"
    newest.write_bytes(newest.read_bytes()[:100])
    shutil.move("broken", "moved")
    assert run(name, "moved", nr_gpu=2).start == 2
    assert_same_arrays(arrays_of("moved"), arrays_of("unbroken"))
    assert open_checkpoint("moved").state == open_checkpoint("unbroken").state
    assert log_of("moved") == log_of("unbroken")
    changed = ("--preset", "tiny", "--run_dir", "unbroken", "--valid", 17)
    assert "data has changed" in command.refuses(FAMILY[name].trainer, *changed)

    # An export is enough to fine-tune from; and that run recovers from weights that turn bad.
    def poison(training, session):
        arrays = read_state(session.sess, training.state)
        write_state(
            session.sess, training.state, {k: x * np.nan if x.ndim == 4 else x for k, x in arrays.items()}
        )

    command("tf_gen", "export", "unbroken", "exported")
    run(
        name,
        "tuned",
        with_fault(name, 2, poison),
        init_from="exported",
        on_nan="rollback",
        max_steps=2,
        seed=7,
    )
    start = arrays_of("tuned", 0)
    for key, value in arrays_of("exported").items():
        np.testing.assert_array_equal(start[key], value, err_msg=key)
    assert all(np.isfinite(value).all() for value in arrays_of("tuned").values())
    assert [line["step"] for line in log_of("tuned")] == [1, 2]


@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_two_ranks_hold_identical_variables(launcher, tmp_path):
    jobs = [(name, {**SETTINGS, "max_steps": 2, "run_dir": tmp_path / name}) for name in FAMILY]
    status, output = on_two_ranks(launcher, *jobs, seconds=1200)
    assert status == 0, output
    for name in FAMILY:
        assert_ranks_agree(tmp_path / name)

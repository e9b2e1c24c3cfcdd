"""What every trainer must do. The table of families drives it, so a new family is tested by being listed."""

import json
import os
import re
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest
from filelock import FileLock

from tests.mmd_gan.small import CONDITIONAL
from tests.parallel.launch import LAUNCHERS, MPIRUN
from tests.support import BIN, FAMILY, ROOT, arrays_of, log_of, subprocess_environment
from tf_gen.cli.train import parse
from tf_gen.conformance import Suite, check_ranks
from tf_gen.conformance.faults import poison, with_fault
from tf_gen.errors import DataError

pytestmark = pytest.mark.slow
EXAMPLES = {name: ROOT / "examples" / f"{name}.py" for name in ("scaled_pixelcnn", "denoiser")}
NAMED = {**dict(zip(FAMILY, FAMILY)), **EXAMPLES}


@pytest.fixture
def suite_of(shared_folder, trained_data, monkeypatch):
    for name, value in subprocess_environment().items():
        monkeypatch.setenv(name, value)

    def suite(name):
        data, settings = trained_data(name)
        made = Suite(NAMED[name], shared_folder / f"suite of {name}", data=data, valid=4, **settings)
        with FileLock(f"{made.folder}.lock"):
            record = json.loads((made.unbroken / "run.json").read_text())
        # Nothing chooses GeneGAN's best checkpoint, since doing nothing wins its only score.
        chooser = None if name in ("genegan", "dnagan") else "valid"
        assert (record["complete"], record["towers"], record["best_chosen_on"]) == (True, 2, chooser)
        return made

    return suite


def test_every_launcher_is_in_the_table():
    assert {path.name for path in BIN.glob("train_*")} == {family.trainer for family in FAMILY.values()}
    assert len(FAMILY) >= 9


@pytest.mark.parametrize("check", [check for check in Suite.CHECKS if check != "ranks"])
@pytest.mark.parametrize("name", EXAMPLES)
def test_the_examples_pass_the_public_suite(name, check, suite_of):
    getattr(suite_of(name), check)()


@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_two_ranks_hold_identical_variables(launcher, suite_of):
    """No family knows how its sums travel, so Horovod gets one family for each kind of update."""
    names = NAMED if launcher == MPIRUN else ("glow_joint", "mmd_gan", "genegan")
    check_ranks([suite_of(name) for name in names], launcher)


@pytest.mark.parametrize("name", FAMILY)
def test_a_run_survives_and_can_be_handed_on(name, suite_of, command, monkeypatch):
    """One test, since each start of a trainer takes seconds and each part needs the run before it."""
    suite, trainer = suite_of(name), FAMILY[name].trainer

    # A second job, a signal, and then damage to the checkpoint that it saved.
    def interrupt(*_):
        second = command.attempt(trainer, "--preset", "tiny", "--run_dir", suite.folder / "broken")
        assert second.status == 2 and "Another job" in second.err
        os.kill(os.getpid(), signal.SIGTERM)

    monkeypatch.setattr("tf_gen.checkpoints.lock.WAIT_SECONDS", 0)
    stopped = suite.run("broken", with_fault(suite.family.training, 3, interrupt))
    assert (stopped.halted, stopped.step) == (True, 3)
    moved = shutil.move(suite.folder / "broken", suite.folder / "moved")
    newest = moved / "checkpoints" / "step-00000003.data-00000-of-00001"
    newest.write_bytes(newest.read_bytes()[:100])
    assert suite.run("moved", concludes=True).start == 2
    suite.assert_ends_alike("moved")
    assert original_logs(moved) == original_logs(suite.unbroken)
    with pytest.raises(DataError, match="data has changed"):
        suite.run("moved", valid=5)

    # An export is enough to fine-tune from; and that run recovers from weights that turn bad.
    command("tf_gen", "export", suite.unbroken, "exported")
    poisoned, tuned = with_fault(suite.family.training, 2, poison), suite.folder / "tuned"
    suite.run("tuned", poisoned, init_from="exported", on_nan="rollback", max_steps=2, seed=7)
    assert all(np.isfinite(value).all() for value in arrays_of(tuned).values())
    assert [line["step"] for line in log_of(tuned)] == [1, 2]
    start = arrays_of(tuned, 0)
    for key, value in arrays_of("exported").items():
        np.testing.assert_array_equal(start[key], value, err_msg=key)


@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("mmd_gan", "--loss-type sgm --imbalanced-update 2:1 -opt_dis momentum"),
        ("mmd_gan", "-mog sklearn -cov diag -n-comp 2 --imbalanced-update dynamic -opt_gen rmsprop"),
        (
            "mmd_gan",
            "-mog nowlan -decay 0.9 --re-init-step 1 --store-encodings --architecture conditional.json",
        ),
        ("glow", "--ycond --weight_y 0.1 --lr 0.001"),
        ("vae", "-p ce -pd pvae"),
    ],
)
def test_settings_with_state_of_their_own_resume_exactly(
    name, flags, trained, trained_data, command, data, tmp_path
):
    Path("conditional.json").write_text(json.dumps(CONDITIONAL))
    shutil.copytree(trained(name).folder, "pvae")
    own, settings = trained_data(name)
    typed = parse(FAMILY[name], flags.split()).typed
    suite = Suite(name, tmp_path, **{**settings, **typed}, data=data if "architecture" in typed else own)
    suite.run("parts", max_steps=2)
    suite.run("parts", concludes=True)
    suite.assert_ends_alike("parts")
    assert original_logs(tmp_path / "parts") == original_logs(suite.unbroken)
    assert len(list(Path("parts").rglob("encodings_step_0.npz"))) == ("--store-encodings" in flags)


def original_logs(folder):
    """The figures in the originals' own logs, without the settings and the times."""
    found = {x.name: np.load(x)["test_bpd"].tolist() for x in folder.glob("test_bpd_*.npz")}
    found |= {x.name: x.read_text().splitlines()[1:] for x in folder.glob("test*.txt")}
    return found | {x.name: re.findall(" -- .*", x.read_text()) for x in folder.glob("logfile")}

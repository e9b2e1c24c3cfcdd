"""A resume remembers its flags, and a finished run takes no new training setting."""

import json
import shutil
from pathlib import Path

import pytest

from tests.support import FAMILY, arrays_of, assert_same_arrays, log_of
from tf_gen.checkpoints import catalog
from tf_gen.checkpoints.record import read_record, settings_in_force

pytestmark = pytest.mark.usefixtures("without_samples")
FLOW = ("train_glow", "--preset", "tiny", "--n_levels", 1)


def test_a_flag_that_is_left_out_keeps_its_value(command, data):
    flags = ("--data", data, "--lr", 0.003, "--keep_checkpoints", 0, "--checkpoint_steps", 1, "--nr_gpu", 2)
    command(*FLOW, *flags, "--run_dir", "whole", "--max_steps", 9)
    command(*FLOW, *flags, "--run_dir", "run", "--max_steps", 7)
    assert command("train_glow", "--run_dir", "run", "--dry_run").json()["lr"] == 0.003
    command("train_glow", "--run_dir", "run", "--max_steps", 8)
    command("train_glow", "--preset", "tiny", "--run_dir", "run", "--max_steps", 9)
    assert list(catalog.own_checkpoints(Path("run"))) == list(range(1, 10))
    assert read_record(Path("run"))["changes"] == []
    assert_same_arrays(arrays_of("run"), arrays_of("whole"))


def test_without_run_json_the_checkpoint_remembers_the_rate(command, trained):
    run = trained("glow")
    command("train_glow", *run.flags, "--run_dir", "run", "--lr", 0.003)
    Path("run/run.json").unlink()
    command("train_glow", "--run_dir", "run", "--data", run.data, "--max_steps", 3)
    assert read_record(Path("run"))["settings"].items() >= {"lr": 0.003, "keep_checkpoints": 0}.items()


@pytest.mark.parametrize(
    "flags", [("--lr", 0.5), ("--nr_gpu", 3), ("--n_batch_init", 8), ("--init_from", "other")]
)
def test_a_sweep_over_a_finished_run_is_refused(flags, command, trained):
    shutil.copytree(trained("glow").folder, "runs/glow")
    message = command.refuses("train_glow", *trained("glow").flags, *flags)
    assert flags[0] in message and "--run_dir" in message


def test_the_originals_own_end_replaces_a_recorded_max_steps(command, trained):
    shutil.copytree(trained("glow").folder, "run")
    assert "at step 2 already" in command("train_glow", "--run_dir", "run").out
    command("train_glow", "--run_dir", "run", "--epochs", 3)
    assert len(log_of("run")) == 4


def test_other_ranks_share_the_recorded_towers(trained, tmp_path):
    shutil.copytree(trained("glow").folder, tmp_path / "run")
    record = read_record(tmp_path / "run")
    (tmp_path / "run/run.json").write_text(json.dumps({**record, "towers": 8, "ranks": 8}))
    typed = {"run_dir": tmp_path / "run", "preset": "tiny"}
    assert [settings_in_force(FAMILY["glow"].config, typed, ranks).nr_gpu for ranks in (1, 2, 8)] == [8, 4, 1]

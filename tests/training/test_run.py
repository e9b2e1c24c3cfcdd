"""The loop, its hooks and the run folder, on the toy family."""

import errno
import json
import os
import resource
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from tests import toy
from tests.support import arrays_of, assert_same_arrays, log_of, snapshot, write_small_data
from tf_gen import atomic
from tf_gen.checkpoints.checkpoint import open_checkpoint, write_checkpoint
from tf_gen.checkpoints.folder import RunFolder
from tf_gen.errors import CheckpointError, DataError, DivergenceError, NotFoundError, UserError
from tf_gen.parallel.devices import Devices
from tf_gen.training.trainer import train


@pytest.fixture(scope="module")
def unbroken(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    toy.run(folder, data, nr_gpu=3, checkpoint_steps=1, keep_checkpoints=0)
    return folder


def record_of(folder):
    return json.loads((folder / "run.json").read_text())


def steps_in(folder):
    return list(RunFolder(folder).checkpoints())


def test_a_signal_saves_and_the_resumed_run_equals_the_unbroken_one(data, unbroken, tmp_path):
    assert toy.run(tmp_path, data, nr_gpu=3, signal_at=6).halted
    assert steps_in(tmp_path)[-1] == 6 and not record_of(tmp_path)["complete"]
    assert not toy.run(tmp_path, data, nr_gpu=3).halted
    assert_same_arrays(arrays_of(tmp_path), arrays_of(unbroken))
    assert open_checkpoint(tmp_path).state == open_checkpoint(unbroken).state
    assert log_of(tmp_path) == log_of(unbroken)
    assert record_of(tmp_path)["complete"]


def test_a_damaged_newest_checkpoint_falls_back(data, unbroken, tmp_path, caplog):
    toy.run(tmp_path, data, nr_gpu=3, checkpoint_steps=4, max_steps=8)
    newest = tmp_path / "checkpoints" / "step-00000008.data-00000-of-00001"
    newest.write_bytes(bytes(newest.stat().st_size))
    with open(tmp_path / "log.jsonl", "a") as log:
        log.write('{"step": 9, "train_lo')
    assert open_checkpoint(tmp_path).state["step"] == 4
    toy.run(tmp_path, data, nr_gpu=3, max_steps=12)
    assert "Falling back" in caplog.text
    assert_same_arrays(arrays_of(tmp_path), arrays_of(unbroken))
    assert log_of(tmp_path) == log_of(unbroken)
    events = EventAccumulator(str(tmp_path)).Reload()
    assert [event.step for event in events.Scalars("train/loss")] == list(range(1, 13))
    assert events.Images("samples")[-1].step == 12


@pytest.mark.parametrize("devices", [2, 3])
def test_towers_give_the_same_run_on_any_number_of_devices(data, unbroken, tmp_path, devices):
    """With dropout, and with batch statistics applied in tower order."""
    toy.run(tmp_path, data, Devices.logical_cpus(devices), nr_gpu=3, max_steps=3)
    expected = arrays_of(unbroken, 3)
    for key, value in arrays_of(tmp_path).items():
        np.testing.assert_allclose(value, expected[key], rtol=1e-5, atol=1e-7, err_msg=key)


def test_a_kill_at_any_moment_of_a_save_loses_nothing(data, tmp_path, monkeypatch):
    """What SIGKILL leaves is the folder as it is between two system calls. Each such folder is resumed."""
    folder, moments = tmp_path / "run", []
    settings = {"checkpoint_steps": 1, "keep_checkpoints": 1, "max_steps": 2}

    def watched(call):
        def copying_first(path, *arguments, **keywords):
            if str(folder) in str(path) and Path(path).exists() and "samples" not in str(path):
                moments.append(shutil.copytree(folder, tmp_path / f"moment {len(moments)}"))
            return call(path, *arguments, **keywords)

        return copying_first

    with monkeypatch.context() as patch:
        for name in ("replace", "unlink"):
            patch.setattr(os, name, watched(getattr(os, name)))
        toy.run(folder, data, **settings)
    assert len(moments) > 15
    for killed in moments:
        toy.run(killed, data, **settings)
        for model in (killed, killed / "legacy.ckpt"):
            assert_same_arrays(arrays_of(model), arrays_of(folder))
        assert log_of(killed) == log_of(folder) and record_of(killed)["complete"]
        assert (killed / "samples" / "step-00000002.png").exists() and (killed / "curves.png").exists()
        assert not list(killed.rglob(".partial-*"))


def test_pruning_spares_the_best(data, tmp_path):
    toy.run(tmp_path, data, checkpoint_steps=1, keep_checkpoints=2, valid=2, max_steps=4)
    toy.run(tmp_path, data, rate=50.0, max_steps=12)
    assert steps_in(tmp_path) == [4, 11, 12]
    assert open_checkpoint(tmp_path, "best").state["step"] == 4
    assert record_of(tmp_path)["changes"] == [{"step": 4, "setting": "rate", "from": 0.05, "to": 50.0}]
    with pytest.raises(NotFoundError, match="it has 4, 11, 12"):
        open_checkpoint(tmp_path, 5)


def test_the_legacy_name_is_a_link_or_else_a_copy(data, unbroken, tmp_path, monkeypatch):
    assert (unbroken / "legacy.ckpt.index").samefile(unbroken / "checkpoints" / "step-00000012.index")

    def no_links(*_):
        raise OSError(errno.EPERM, "no hard links on this file system")

    monkeypatch.setattr(os, "link", no_links)
    toy.run(tmp_path, data, max_steps=1)
    assert_same_arrays(arrays_of(tmp_path / "legacy.ckpt"), arrays_of(tmp_path))


def test_divergence_stops_with_the_last_good_checkpoint(data, tmp_path):
    with pytest.raises(DivergenceError, match=r"step 6: loss is not finite.*step 5 is intact"):
        toy.run(tmp_path, data, checkpoint_steps=1, poisoned_draws=[5])
    assert all(np.isfinite(value).all() for value in arrays_of(tmp_path).values())


def test_weights_that_are_not_finite_are_never_saved(data, tmp_path):
    with pytest.raises(DivergenceError, match="model/"):
        toy.run(tmp_path, data, checkpoint_steps=1, rate=1e39)
    assert not steps_in(tmp_path)


def test_rollback_skips_the_bad_batches(data, tmp_path):
    toy.run(tmp_path, data, on_nan="rollback", poisoned_draws=[1, 8])
    assert [line["step"] for line in log_of(tmp_path)] == list(range(1, 13))
    state = open_checkpoint(tmp_path).state
    assert (state["draw"], state["memory"]) == (12 + 2 + 3, {"steps seen": 12})


def test_rollback_gives_up(data, tmp_path):
    with pytest.raises(DivergenceError, match="3 rollbacks did not help"):
        toy.run(tmp_path, data, on_nan="rollback", poisoned_draws=range(5, 99))


def test_an_error_in_an_input_thread_reaches_the_caller(data, tmp_path):
    with pytest.raises(ValueError, match="unreadable batch"):
        toy.run(tmp_path, data, failing_draw=7)


def test_a_write_that_fails_costs_no_earlier_checkpoint(tmp_path):
    folder = RunFolder(tmp_path)
    folder.save(1, {"w": np.ones(4)}, {"step": 1})
    before, limits = snapshot(tmp_path), resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, limits[1]))
    try:
        with pytest.raises(UserError, match=r"Cannot write .*step-00000002.*intact"):
            folder.save(2, {"w": np.ones(1 << 20)}, {"step": 2})
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert snapshot(tmp_path) == before


def test_changes_that_a_resume_refuses(data, unbroken, tmp_path):
    before, other = snapshot(unbroken), write_small_data(tmp_path / "other.npz", seed=1)
    with pytest.raises(CheckpointError, match=r"--width is 4.*made with 3"):
        toy.run(unbroken, data, width=4)
    with pytest.raises(CheckpointError, match="--seed is 5"):
        toy.run(unbroken, data, seed=5)
    with pytest.raises(DataError, match="data has changed"):
        toy.run(unbroken, other)
    assert snapshot(unbroken) == before


def test_a_newer_format_is_refused(tmp_path):
    write_checkpoint(tmp_path / "model.ckpt", {}, {"format": 3})
    with pytest.raises(CheckpointError, match=r"format 3.*Upgrade"):
        open_checkpoint(tmp_path)


def test_init_from_and_valid(data, unbroken, tmp_path):
    toy.run(tmp_path, data, init_from=unbroken, valid=5, seed=3, max_steps=0)
    tuned, parent = arrays_of(tmp_path), arrays_of(unbroken)
    assert all(np.array_equal(tuned[key], parent[key]) for key in parent if key.startswith("model/"))
    assert tuned["Variable"] == 1 and not tuned["Variable_1"].any()
    toy.run(tmp_path, data, init_from=unbroken, valid=5, seed=3, max_steps=4)
    record = record_of(tmp_path)
    assert record["parent"].endswith("step-00000012") and record["best_chosen_on"] == "valid"
    assert record["best"]["loss"]["value"] == log_of(tmp_path)[-1]["valid_loss"]
    assert [record["data"][name]["count"] for name in ("train", "valid")] == [19, 5]


def test_trace_in_a_folder_with_an_awkward_name(data, tmp_path):
    folder = tmp_path / "run [1] é*"
    toy.run(folder, data, trace=True, nr_gpu=2)
    assert any(
        "MatMul" in event["name"]
        for event in json.loads((folder / "timeline.json").read_text())["traceEvents"]
    )
    assert toy.run(folder, data, nr_gpu=2).start == 10


def test_a_trace_scores_nothing(data, tmp_path):
    toy.run(tmp_path, data, trace=True)
    assert len(log_of(tmp_path)) == 10 and not any("test_loss" in line for line in log_of(tmp_path))


def test_a_run_with_no_checkpoint_left_is_not_started_again(data, unbroken, tmp_path):
    folder = shutil.copytree(
        unbroken, tmp_path / "run", ignore=shutil.ignore_patterns("checkpoint*", "*.ckpt*")
    )
    before = snapshot(folder)
    with pytest.raises(CheckpointError, match="reached step 12, but its checkpoints are gone"):
        toy.run(folder, data, nr_gpu=3)
    assert snapshot(folder) == before


def test_a_trainer_holds_the_lock_while_it_builds_its_graph(data, tmp_path, monkeypatch):
    """Otherwise another job could finish meanwhile, and its checkpoints would be taken for damaged ones."""
    monkeypatch.setattr("tf_gen.checkpoints.lock.WAIT_SECONDS", 0)

    class Paused(toy.Training):
        def __init__(self, *arguments):
            with pytest.raises(UserError, match="Another job"):
                toy.run(tmp_path, data)
            super().__init__(*arguments)

    train(toy.Config, Paused, toy.Config.explicit({"run_dir": tmp_path, "data": data, "max_steps": 1}))
    assert steps_in(tmp_path) == [1]


@pytest.mark.parametrize(
    "damage", ['{"step": 3, "tra', '{"step": 3, "tra\n', '{"time": 1}\n', "null\n", "\0\0\n"]
)
def test_a_damaged_line_of_the_log_costs_only_itself(damage, data, unbroken, tmp_path):
    folder = shutil.copytree(unbroken, tmp_path / "run")
    lines = (folder / "log.jsonl").read_text().splitlines(keepends=True)
    (folder / "log.jsonl").write_text("".join([*lines[:2], damage, *lines[3:]]))
    (folder / "run.json").write_text(json.dumps({**record_of(folder), "settings": None}))
    toy.run(folder, data, nr_gpu=3, max_steps=13)
    assert [line["step"] for line in RunFolder(folder).read_log()] == [1, 2, *range(4, 14)]


def test_two_writers_of_one_file_do_not_mix(tmp_path):
    with atomic.replacing(tmp_path / "x.txt") as first:
        first.write_text("first")
        atomic.write_text(tmp_path / "x.txt", "second")
    assert snapshot(tmp_path) == {tmp_path / "x.txt": b"first"}

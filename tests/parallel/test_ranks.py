"""Real launchers, real MPI and real Horovod."""

import json
import os
import signal
import time

import numpy as np
import pytest

from tests import toy
from tests.parallel.launch import HOROVODRUN, LAUNCHERS, MPIRUN, assert_ranks_agree, on_two_ranks
from tests.support import (
    FAMILY,
    arrays_of,
    finish,
    log_of,
    relative_distance,
    spawn,
    subprocess_environment,
)
from tf_gen.api import ranks as api_ranks
from tf_gen.checkpoints.checkpoint import open_checkpoint
from tf_gen.parallel.devices import gpus_of_rank
from tf_gen.parallel.launcher import Launch, find_launch
from tf_gen.training.trainer import train

FAMILIES = {"glow": {"n_batch_train": 1, "dal": 2, "n_levels": 1}, "pixelcnn": {"nr_filters": 2}}


def settings_of(name, data, folder, **more):
    return {"preset": "tiny", "data": data, "run_dir": folder, "max_steps": 1, **FAMILIES[name], **more}


def with_two_towers(name, data, folder, **more):
    family = FAMILY[name]
    return train(
        family.config,
        family.training,
        family.config.explicit(settings_of(name, data, folder, nr_gpu=2, **more)),
    )


@pytest.fixture(scope="module")
def two_towers(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("towers")
    for name in FAMILIES:
        with_two_towers(name, data, folder / name)
    toy.run(folder / "toy", data, nr_gpu=2)
    return folder


def first_moments(folder):
    """After one step, the gradient times a constant."""
    arrays = arrays_of(folder)
    return [arrays[key] for index in range(2, len(arrays), 2) if (key := f"Variable_{index}") in arrays]


def assert_same_run(folder, expected):
    found = arrays_of(folder)
    for key, value in arrays_of(expected).items():
        np.testing.assert_allclose(found[key], value, rtol=1e-4, atol=1e-6, err_msg=key)
    assert [line["step"] for line in log_of(folder)] == [line["step"] for line in log_of(expected)]


@pytest.mark.parametrize("launcher", LAUNCHERS)
@pytest.mark.slow
def test_two_ranks_equal_two_towers(launcher, data, two_towers, tmp_path, record_property):
    jobs = [(name, settings_of(name, data, tmp_path / name)) for name in FAMILIES]
    rolling_back = {"on_nan": "rollback", "poisoned_draws": [6]}
    toys = [
        ("toy", {"data": data, "run_dir": tmp_path / "toy"}),
        ("toy", {"data": data, "run_dir": tmp_path / "back", **rolling_back}),
    ]
    status, output = on_two_ranks(launcher, *jobs, *toys)
    assert status == 0, output
    for name in FAMILIES:
        distance = relative_distance(first_moments(tmp_path / name), first_moments(two_towers / name))
        record_property(name, distance)
        assert distance < 1e-5
        assert log_of(tmp_path / name)[-1] == pytest.approx(log_of(two_towers / name)[-1], rel=1e-5)
    for name in (*FAMILIES, "toy", "back"):
        assert_ranks_agree(tmp_path / name)
    assert_same_run(tmp_path / "toy", two_towers / "toy")
    record = json.loads((tmp_path / "glow" / "run.json").read_text())
    assert (record["cluster"], record["towers"]) == ("mpi4py" if launcher is MPIRUN else "horovod", 2)
    assert with_two_towers("glow", data, tmp_path / "glow", max_steps=2).start == 1
    assert json.loads((tmp_path / "glow" / "run.json").read_text())["changes"] == []


@pytest.mark.slow
@pytest.mark.parametrize("launcher", LAUNCHERS)
@pytest.mark.parametrize("fault", ["failing_draw", "kill_at", "signal_at"])
def test_a_fault_in_one_rank_ends_the_job_and_it_resumes(launcher, fault, data, two_towers, tmp_path):
    settings = {"data": data, "run_dir": tmp_path / "run", "checkpoint_steps": 2}
    status, output = on_two_ranks(launcher, ("toy", {**settings, "victim": 1, fault: 10}))
    assert status == 75 if fault == "signal_at" else status not in (0, 75), output
    assert ("unreadable batch" in output) == (fault == "failing_draw")
    resumed = toy.run(tmp_path / "run", data, nr_gpu=2)
    assert resumed.start == 10 if fault == "signal_at" else 0 < resumed.start <= 10
    assert_same_run(tmp_path / "run", two_towers / "toy")


@pytest.mark.slow
@pytest.mark.parametrize("launcher", [pytest.param((), id="alone"), *LAUNCHERS])
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT], ids=["SIGTERM", "Ctrl-C"])
def test_a_signal_to_the_launcher_ends_the_job_and_it_resumes(launcher, number, data, tmp_path):
    folder, towers = tmp_path / "run", {"nr_gpu": 1 if launcher else 2}
    job = [["toy", {"data": data, "run_dir": folder, "max_steps": 10**6, "checkpoint_steps": 4, **towers}]]
    process = spawn(
        "tests.parallel.rank", json.dumps(job, default=str), launcher=launcher, start_new_session=True
    )
    while process.poll() is None and not (folder / "legacy.ckpt.index").exists():
        time.sleep(0.05)
    # A terminal sends Ctrl-C to the whole group.
    (os.killpg if number == signal.SIGINT else os.kill)(process.pid, number)
    status, output = finish(process)
    assert "Traceback" not in output and (status if launcher else status == 75), output
    end = open_checkpoint(folder).state["step"] + 2
    assert toy.run(folder, data, nr_gpu=2, max_steps=end).start == end - 2
    toy.run(tmp_path / "unbroken", data, nr_gpu=2, max_steps=end)
    assert_same_run(folder, tmp_path / "unbroken")


@pytest.mark.horovod
@pytest.mark.slow
def test_gloo_with_mpi4py_is_not_silent(tmp_path):
    flags = ("--preset", "tiny", "--cluster", "mpi4py", "--run_dir", tmp_path / "run")
    status, output = finish(spawn("train_glow", *flags, launcher=(*HOROVODRUN, "--gloo")))
    assert status and "started 2 processes, but mpi4py sees 1" in output and not (tmp_path / "run").exists()


@pytest.mark.parametrize("cluster", ["auto", pytest.param("horovod", marks=pytest.mark.horovod)])
def test_a_launcher_of_another_mpi_is_not_silent(cluster, tmp_path):
    """These are the variables that MPICH's launcher sets; our library is Open MPI."""
    environment = {**subprocess_environment(), "PMI_RANK": "0", "PMI_SIZE": "2"}
    status, output = finish(
        spawn("train_glow", "--preset", "tiny", "--cluster", cluster, env=environment, cwd=tmp_path)
    )
    assert status == 2 and "started 2 processes" in output and "install" in output
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("launcher", "flags", "words"),
    [
        (MPIRUN, ["--no_such_flag"], "--no_such_flag"),
        (MPIRUN, ["--data", "absent"], "absent"),
        pytest.param(
            HOROVODRUN, ["--data", "absent"], "absent", marks=[pytest.mark.horovod, pytest.mark.slow]
        ),
    ],
)
def test_a_mistake_is_printed_once(launcher, flags, words, tmp_path):
    status, output = finish(spawn("train_glow", "--preset", "tiny", *flags, launcher=launcher, cwd=tmp_path))
    (line,) = (line for line in output.splitlines() if "train_glow: error:" in line)
    assert status == 2 and words in line


def test_a_mistake_is_printed_by_any_rank_that_meets_it_first(monkeypatch, capsys, tmp_path):
    monkeypatch.setattr(api_ranks, "_SECONDS_FOR_CHIEF", 0)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setenv("SLURM_STEP_NUM_TASKS", "4")
    for rank, mistake in enumerate(["shared", "shared", "its own", "its own"]):
        monkeypatch.setenv("SLURM_PROCID", str(rank))
        api_ranks.report_mistake("train", mistake)
    assert capsys.readouterr().err.splitlines() == ["train: error: shared", "train: error: its own"]


@pytest.mark.slow
@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_a_hung_rank_is_reported_and_a_signal_ends_the_job(launcher, data, tmp_path):
    process = spawn("tests.parallel.hang", data, tmp_path / "run", launcher=launcher)
    assert any("a rank that has not answered" in line for line in process.stdout)
    os.kill(int((tmp_path / "run.pid").read_text()), signal.SIGTERM)
    status, output = finish(process, 60)
    assert status == 75 and "Stopping on the signal" in output, output
    assert toy.run(tmp_path / "run", data, nr_gpu=2).start == 4


def test_a_command_typed_into_the_terminal_of_srun_is_alone():
    task = {"SLURM_PROCID": "0", "SLURM_STEP_NUM_TASKS": "4", "SLURM_PTY_PORT": "1"}
    assert find_launch({**task, "SLURM_TASK_PID": str(os.getpgrp())}) == Launch("srun", 0, 4)
    typed = {**task, "SLURM_TASK_PID": str(os.getpgrp() + 1), "PMI_RANK": "0", "PMI_SIZE": "2"}
    assert find_launch(typed) is None
    assert find_launch({**typed, "MPI_LOCALNRANKS": "2"}) == Launch("mpirun (MPICH)", 0, 2)


def test_launchers_are_recognised():
    slurm = {"SLURM_PROCID": "3", "SLURM_NTASKS": "8"}
    assert find_launch({}) is None and find_launch(slurm) is None
    assert find_launch({**slurm, "SLURM_STEP_NUM_TASKS": "8"}) == Launch("srun", 3, 8)
    inner = {**slurm, "SLURM_STEP_NUM_TASKS": "2", "OMPI_COMM_WORLD_RANK": "5", "OMPI_COMM_WORLD_SIZE": "16"}
    assert find_launch(inner) == Launch("mpirun (Open MPI)", 5, 16)


def test_a_rank_takes_the_gpus_of_its_local_rank():
    assert [gpus_of_rank(8, rank, 4) for rank in range(4)] == [(0, 1), (2, 3), (4, 5), (6, 7)]
    assert [gpus_of_rank(2, rank, 4) for rank in range(4)] == [(0,), (1,), (0,), (1,)]
    assert gpus_of_rank(1, 3, 8) == (0,)


def test_install_horovod_names_what_is_missing(tmp_path):
    environment = {"PATH": str(tmp_path)}
    status, output = finish(spawn("install_horovod", "--cache", tmp_path / "cache", env=environment))
    assert status == 2 and "apt-get install g++ make" in output

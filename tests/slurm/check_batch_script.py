"""Runs examples/train.sbatch and srun on a real Slurm. `make test-slurm` starts the cluster and runs this file."""

import json
import os
import pty
import signal
import subprocess
import time

import pytest

from tests.support import ROOT, arrays_of, assert_same_arrays, finish, spawn, subprocess_environment

ONE_NODE = ("--nodes=1", "--ntasks-per-node=2", "--gpus-per-node=2")
ENDED = {"COMPLETED", "FAILED", "CANCELLED", "TIMEOUT", "NODE_FAIL"}
ENDLESS = 1_000_000


def slurm(*line):
    done = subprocess.run(list(map(str, line)), env=subprocess_environment(), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


class Job:
    def __init__(self, folder):
        self.run, self.log, self._steps = folder / "run", folder / "slurm.out", folder / "steps"
        self._trainer = folder / "trainer"
        folder.mkdir(exist_ok=True)
        # No fixed number of steps outlasts the time limit on every machine, so each start reads it anew.
        self._trainer.write_text(f'#!/bin/sh\nexec train_glow "$@" --max_steps "$(cat {self._steps})"\n')
        self._trainer.chmod(0o755)

    def end_at(self, step):
        self._steps.write_text(str(step))

    def submit(self, steps, *options):
        self.end_at(steps)
        script = (ROOT / "examples/train.sbatch", self._trainer, "--preset", "tiny", "--run_dir", self.run)
        self.id = slurm("sbatch", "--parsable", f"--output={self.log}", *ONE_NODE, *options, *script)
        return self

    def __getitem__(self, field):
        fields = slurm("scontrol", "--oneliner", "show", "job", self.id).split()
        return dict(item.partition("=")[::2] for item in fields)[field]

    def wait(self, condition=lambda: False, seconds=900):
        """Wait for the condition or for the job's end."""
        deadline = time.monotonic() + seconds
        while not condition() and self["JobState"] not in ENDED:
            assert time.monotonic() < deadline, self.log.read_text()
            time.sleep(1)
        return self["JobState"]

    def is_training(self):
        return (self.run / "log.jsonl").exists()

    def saved_step(self):
        return json.loads(slurm("tf_gen", "inspect", self.run, "--json"))["step"]


def test_a_job_outlasts_its_time_limit(tmp_path):
    broken = Job(tmp_path / "broken").submit(ENDLESS)
    assert broken.wait(broken.is_training) == "RUNNING", broken.log.read_text()
    # The script's signal comes five minutes before the limit, or up to a minute sooner.
    hours, minutes, _ = map(int, broken["RunTime"].split(":"))
    slurm("scontrol", "update", f"JobId={broken.id}", f"TimeLimit={60 * hours + minutes + 6}")
    assert broken.wait(lambda: broken["Restarts"] == "1" and broken["JobState"] == "PENDING") == "PENDING"
    slurm("scontrol", "hold", broken.id)
    first_log, last_step = broken.log.read_text(), broken.saved_step() + 5
    broken.end_at(last_step)
    slurm("scontrol", "update", f"JobId={broken.id}", "TimeLimit=60", "StartTime=now")
    slurm("scontrol", "release", broken.id)
    assert broken.wait() == "COMPLETED", broken.log.read_text()
    assert broken.log.read_text().startswith(first_log)
    assert broken.saved_step() == last_step > 5
    assert '"cluster": "horovod"' in (broken.run / "run.json").read_text()

    unbroken = Job(tmp_path / "unbroken").submit(last_step)
    assert unbroken.wait() == "COMPLETED"
    assert unbroken["Restarts"] == "0"
    assert_same_arrays(arrays_of(broken.run), arrays_of(unbroken.run))


def srun(options, *line, cwd):
    done = subprocess.run(
        ["srun", "--ntasks=2", *options.split(), *map(str, line)],
        env=subprocess_environment(),
        cwd=cwd,
        capture_output=True,
        text=True,
        timeout=300,
    )
    return done.returncode, done.stderr


@pytest.mark.parametrize("mpi", ["none", "pmi2", "pmix"])
def test_a_trainer_in_an_interactive_shell_runs_alone(mpi, tmp_path):
    typed = "for x in auto horovod; do train_glow --preset tiny --cluster $x --run_dir $x >&log; done; exit\n"
    terminal, line = pty.openpty()
    os.write(terminal, typed.encode())
    shell = ["srun", f"--mpi={mpi}", "--ntasks=4", "--pty", "bash", "--norc"]
    subprocess.run(shell, env=subprocess_environment(), cwd=tmp_path, stdin=line, stdout=line, timeout=300)
    for run in ("auto", "horovod"):
        assert json.loads((tmp_path / run / "run.json").read_text())["towers"] == 1


@pytest.mark.parametrize(
    ("mpi", "flags", "words"),
    [
        ("none", [], "srun --mpi=pmix"),
        ("pmi2", ["--cluster", "horovod"], "srun --mpi=pmix"),
        ("pmix", ["--no_such_flag"], "--no_such_flag"),
        ("pmix", ["--data", "absent"], "absent"),
        ("pmix", ["--data", "absent", "--cluster", "horovod"], "absent"),
    ],
)
def test_a_mistake_is_printed_once(mpi, flags, words, tmp_path):
    status, output = srun(f"--mpi={mpi}", "train_glow", "--preset", "tiny", *flags, cwd=tmp_path)
    (line,) = (line for line in output.splitlines() if "train_glow: error:" in line)
    assert status == 2 and words in line, output


@pytest.mark.parametrize("cluster", ["mpi4py", "horovod"])
def test_a_signal_ends_a_hung_job_so_that_it_can_be_requeued(cluster, data, tmp_path):
    launcher = ("srun", "--ntasks=2", "--mpi=pmix", "--kill-on-bad-exit=0")
    process = spawn("tests.parallel.hang", data, tmp_path / "run", cluster, launcher=launcher)
    assert any("a rank that has not answered" in line for line in process.stdout)
    os.kill(int((tmp_path / "run.pid").read_text()), signal.SIGTERM)
    status, output = finish(process, 120)
    assert status == 75, output


def test_a_crash_is_recorded(tmp_path):
    job = Job(tmp_path).submit(ENDLESS)
    assert job.wait(job.is_training) == "RUNNING", job.log.read_text()
    tasks = [line.split() for line in slurm("scontrol", "listpids", f"{job.id}.0").splitlines()[1:]]
    slurm("kill", "-KILL", next(pid for pid, *_, rank in tasks if rank == "1"))
    assert job.wait(seconds=300) == "FAILED"
    assert job["Restarts"] == "0"

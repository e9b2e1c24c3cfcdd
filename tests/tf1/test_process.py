"""A script's process is as under `python SCRIPT`. These scripts import no TensorFlow, to be quick."""

import signal
import subprocess
import sys

import numpy as np
import pytest

from tests.support import finish, spawn
from tests.tf1.scripts import run, write


@pytest.mark.parametrize("start", [["project/train.py"], ["-m", "project.train"]])
@pytest.mark.parametrize("ending", ["sys.exit(7)", "{}['key']"])
def test_arguments_main_and_ending_are_pythons(tmp_path, start, ending):
    script = f"""
        import atexit, os, pickle, sys
        class Own:
            pass
        print(__name__, __file__, sys.argv, sys.path[0], os.getcwd())
        atexit.register(lambda: print(pickle.dumps(Own())))
        {ending}
    """
    write(tmp_path / "project/train.py", script)
    line = [*start, "--help", "--check", "-x", "--", "a b"]
    python = subprocess.run([sys.executable, *line], cwd=tmp_path, capture_output=True, text=True)
    ours = run(tmp_path, *line)
    assert (ours.status, ours.out) == (python.returncode, python.stdout)
    assert ours.err.splitlines()[-3:] == python.stderr.splitlines()[-3:]
    assert "script_process" not in ours.err


@pytest.mark.parametrize(("sent", "status"), [(signal.SIGTERM, -signal.SIGTERM), (signal.SIGUSR1, 3)])
def test_signals_reach_the_script(tmp_path, sent, status):
    script = """
        import signal, sys, time
        signal.signal(signal.SIGUSR1, lambda *_: sys.exit(3))
        print("ready", flush=True)
        time.sleep(60)
    """
    process = spawn("tf_gen", "run", write(tmp_path / "wait.py", script))
    assert process.stdout.readline() == "ready\n"
    process.send_signal(sent)
    assert finish(process) == (status, "")


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("print 'loss'", "this is Python 2 syntax"),
        ("xrange(3)", "xrange belongs to Python 2"),
        ("import cPickle", "cPickle belongs to Python 2"),
        ("from scipy.misc import face", "scipy.misc.face is not supplied: imageio"),
    ],
)
def test_what_is_gone_is_one_line(tmp_path, line, words):
    write(tmp_path / "train.py", "import helpers")
    write(tmp_path / "helpers.py", f"import os\n{line}\n")
    result = run(tmp_path, "train.py")
    assert result.status == 2
    (message,) = result.err.splitlines()
    assert message.startswith("tf_gen run: error: helpers.py:2: ") and words in message


@pytest.mark.skipif(np.__version__.startswith("1."), reason="NumPy 1 widens the numbers")
@pytest.mark.parametrize(
    "line", ["sum(np.ones(300, np.uint8))", "np.uint8(3) - 5", "np.ones(2, np.uint8) * 256"]
)
def test_an_overflow_that_numpy_1_avoided_is_an_error(tmp_path, line):
    script = f"""
        import numpy as np, warnings
        warnings.filterwarnings("ignore")
        print(np.exp(1000.0), np.full(1, 200, np.uint8) + 100)
        {line}
    """
    result = run(tmp_path, write(tmp_path / "train.py", script))
    assert (result.status, result.out) == (2, "inf [44]\n")
    place, advice = result.err.splitlines()
    assert "train.py:4: " in place and "pip install . 'numpy<2' 'tensorflow<2.20'" in advice


def test_mpi4py_starts_without_a_launcher(tmp_path):
    result = run(tmp_path, write(tmp_path / "a.py", "from mpi4py import MPI; print(MPI.COMM_WORLD.size)"))
    assert result.out == "1\n", result.err


def test_a_missing_script_is_refused(command):
    assert "no script at gone.py" in command.refuses("tf_gen", "run", "gone.py")
    assert "--check DIR" in command.refuses("tf_gen", "run")
    assert "no Python file at gone" in command.refuses("tf_gen", "run", "--check", "gone")

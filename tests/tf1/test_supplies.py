"""What a script is given, and what it is told about the rest."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

from tests.gpu import stand_in
from tests.parallel.launch import HOROVODRUN
from tests.support import ROOT, subprocess_environment
from tests.tf1.scripts import run, write

SCRIPT = Path(__file__).with_name("old_style.py")
CHANGED = Path(__file__).with_name("changed.py")
CASE = ROOT / "tests/reference/tf1"
DESCRIPTION = json.loads((CASE / "case.json").read_text())
GROUPS = [group for groups in DESCRIPTION["files"].values() for group in groups]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """One process runs all the scripts, as on a host without Horovod."""
    folder = tmp_path_factory.mktemp("tf1")
    write(folder / "old_style.py", SCRIPT.read_text())
    write(folder / "memory_saving_gradients.py", "raise SystemExit('The project has a copy of its own.')")
    both = f"""
        import runpy, sys
        from tf_gen.legacy.tf1 import supplies
        supplies._has_horovod = lambda: False
        runpy.run_path("old_style.py", run_name="__main__")
        runpy.run_path({str(CASE / "compute.py")!r}, run_name="__main__")
        sys.argv[1] = "changed.json"
        runpy.run_path({str(CHANGED)!r}, run_name="__main__")
    """
    result = run(folder, write(folder / "both.py", both), "values.npz", *GROUPS)
    assert result.status == 0, result.err
    (folder / "found.json").write_text(result.out.splitlines()[0])
    return folder


@pytest.fixture
def found(folder):
    return json.loads((folder / "found.json").read_text())


@pytest.mark.parametrize("group", GROUPS)
@pytest.mark.slow
def test_the_values_are_those_of_the_real_libraries(folder, group):
    (file,) = (name for name, groups in DESCRIPTION["files"].items() if group in groups)
    actual, expected = (
        {key: x for key, x in np.load(path).items() if key.startswith(f"{group}/")}
        for path in (folder / "values.npz", CASE / file)
    )
    assert actual.keys() == expected.keys() != set()
    for key, value in expected.items():
        assert (actual[key].dtype, actual[key].shape) == (value.dtype, value.shape), key
        if value.dtype.kind == "f":
            np.testing.assert_allclose(actual[key], value, err_msg=key, **DESCRIPTION["tolerance"])
        else:
            np.testing.assert_array_equal(actual[key], value, err_msg=key)


def test_what_has_changed_behaves_as_on_tensorflow_1_15(folder):
    recorded = json.loads(CHANGED.with_suffix(".json").read_text())
    assert json.loads((folder / "changed.json").read_text()) == recorded


def test_every_form_of_import_gives_the_same_things(found):
    assert found["imports"] == [True] * 6


def test_a_chain_of_initialisers_grows_linearly(found):
    short, long = found["chains"]
    assert short["scale"] == long["scale"] == 0.5
    assert long["operations"] < 2.2 * short["operations"]


def test_a_script_for_gpus_and_horovod_trains_without_either(found):
    training = found["training"]
    assert training["ranks"] == 1 and training["gradient_error"] < 1e-6
    assert training["losses"][-1] < training["losses"][0] / 2
    assert training["restored"] == pytest.approx(training["losses"][0])


def test_a_missing_name_is_told_with_its_line_and_successor(found):
    *messages, own_mistake = found["messages"]
    words = {
        "seq2seq": "Addons",
        "factorization": "no successor",
        "graph_editor": "nothing",
        "learn": "estimator",
    }
    for message, (module, successor) in zip(messages, words.items(), strict=True):
        line, name, advice = re.fullmatch(
            r"old_style.py:(\d+): (\S+) is not supplied: (.*)", message
        ).groups()
        assert f"contrib.{module}" in SCRIPT.read_text().splitlines()[int(line) - 1]
        assert name.startswith(f"tf.contrib.{module}.") and successor in advice
    assert own_mistake is None


@pytest.mark.slow
def test_check_lists_names_and_runs_nothing(command):
    script = """
        import numpy as np, tensorflow as tf
        from scipy.misc import imsave
        open("ran", "w")
        slim = tf.contrib.slim
        x = slim.conv2d(tf.placeholder(np.float)) + tf.add(1, 2)
        tf.contrib.seq2seq.BasicDecoder
    """
    write(Path("fork/train.py"), script)
    write(Path("fork/old/plot.py"), "print 'x'")
    write(Path("fork/venv/lib/site-packages/other.py"), "import tensorflow.contrib.gone")
    listing = command("tf_gen", "run", "--check", "fork").out
    supplied, missing = listing.split("Not supplied, where first used:")
    assert set(re.findall(r"\w+\.[\w.]+", supplied)) == {
        *("numpy.float", "scipy.misc.imsave", "tf.contrib.slim", "tf.contrib.slim.conv2d", "tf.placeholder")
    }
    assert "train.py:6: tf.contrib.seq2seq.BasicDecoder: it moved" in missing
    assert "old/plot.py:1: Python 2 syntax" in missing
    assert "Files: 2." in missing and not list(Path().rglob("ran"))
    assert listing.endswith("Not read: 1, so this check is incomplete.\n")


@pytest.mark.slow
def test_memory_stats_are_those_of_the_sessions_gpu(tmp_path):
    script = """
        import tensorflow as tf
        from tensorflow.contrib import memory_stats
        from tf_gen.parallel import driver
        with tf.device("/gpu:0"):
            weights = tf.Variable(tf.random_normal([1 << 22]))
            figures = [memory_stats.BytesInUse(), memory_stats.MaxBytesInUse(), memory_stats.BytesLimit()]
        options = tf.GPUOptions(allow_growth=True, visible_device_list="1")
        with tf.Session(config=tf.ConfigProto(gpu_options=options)) as session:
            before = session.run(figures[0])
            session.run(weights.initializer)
            print(before, *session.run(figures), *driver.opened())
    """
    gpus = {"LD_LIBRARY_PATH": str(stand_in.build(tmp_path / "driver")), "STAND_IN_GPUS": "2"}
    result = run(tmp_path, write(tmp_path / "train.py", script), env=subprocess_environment() | gpus)
    assert result.status == 0, result.err
    before, in_use, peak, limit, opened = map(int, result.out.split())
    assert before < 1 << 24 <= in_use <= peak < 1 << 27 and limit > 1 << 33 and opened == 1


@pytest.mark.slow
@pytest.mark.horovod
def test_each_horovod_rank_opens_its_own_gpu(tmp_path):
    script = """
        import tensorflow as tf, horovod.tensorflow as hvd
        from tf_gen.parallel import driver
        hvd.init()
        tf.data.Dataset.range(3).map(lambda x: x + 1).make_one_shot_iterator()
        with tf.Session() as session, tf.device("/cpu:0"):
            own = tf.placeholder(tf.float32)
            mean = session.run(hvd.allreduce(own), {own: hvd.rank()})
            # One write, since the launcher puts its own prefix before each piece.
            print(f"rank {hvd.rank()} opened {driver.opened()} mean {mean} ", end="")
    """
    gpus = {"LD_LIBRARY_PATH": str(stand_in.build(tmp_path / "driver")), "STAND_IN_GPUS": "2"}
    script = write(tmp_path / "train.py", script)
    result = run(tmp_path, script, launcher=HOROVODRUN, env=subprocess_environment() | gpus)
    assert result.status == 0, result.err
    assert sorted(re.findall(r"rank \d opened \[.*?\] mean \S+", result.out)) == [
        "rank 0 opened [0] mean 0.5",
        "rank 1 opened [1] mean 0.5",
    ]

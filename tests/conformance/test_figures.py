"""For every family: a figure is of the right images and the whole model, and a trained run is not lost."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import tf_gen
from tests.support import FAMILY, arrays_of, assert_same_arrays, log_of, small_images, snapshot
from tests.trained import COUNT
from tf_gen.checkpoints import catalog
from tf_gen.checkpoints.checkpoint import open_checkpoint, write_checkpoint
from tf_gen.errors import DataError
from tf_gen.training.modes import Invocation

pytestmark = pytest.mark.usefixtures("without_samples")
# The code under test is shared, so the quick suite takes one family.
EACH = [name if name == "glow" else pytest.param(name, marks=pytest.mark.slow) for name in FAMILY]
MODES = {
    "glow": ["--inference"],
    "glow_joint": ["--inference"],
    "dual": ["--mode", "I2L"],
    "vae": ["--mode", "test", "--seed", 9, "--no_hold_out"],
}


def record_of(folder):
    return json.loads(Path(folder, "run.json").read_text())


def assert_scores_what_the_run_logged(answer, folder):
    logged = {key[5:]: x for key, x in log_of(folder)[-1].items() if key.startswith("test_")}
    assert (answer["count"], answer["held_out"]) == (record_of(folder)["data"]["test"]["count"], True)
    assert answer["trained_on"] == 0
    assert {key: answer[key] for key in logged} == pytest.approx(logged, rel=1e-4, abs=1e-6)


@pytest.mark.parametrize("name", EACH)
def test_data_without_a_split_is_scored_on_what_the_run_held_out(name, trained, command):
    run = trained(name)
    shutil.copy(run.data, "a copy.npz")
    result = command("tf_gen", "evaluate", run.folder, "--data", "a copy.npz", "--json")
    assert_scores_what_the_run_logged(result.json(), run.folder)
    assert f"the {result.json()['count']} of {COUNT} images that the run held out" in result.err


def test_all_of_the_runs_data_is_scored_only_when_asked(trained, command):
    run = trained("glow")
    result = command("tf_gen", "evaluate", run.folder, "--split", "all", "--json")
    assert (result.json()["count"], result.json()["held_out"]) == (COUNT, False)
    assert result.json()["trained_on"] == record_of(run.folder)["data"]["train"]["count"]
    command("tf_gen", "export", run.folder, "small")
    answer = command("tf_gen", "evaluate", "small", "--data", run.data, "--json").json()
    assert_scores_what_the_run_logged(answer, run.folder)
    with tf_gen.load(run.folder) as model:
        assert len(model.data.open(str(run.data)).split()) == COUNT


@pytest.mark.parametrize("name", EACH)
def test_a_run_on_the_default_data_needs_no_flag(name, trained, command, monkeypatch):
    run, reader = trained(name), FAMILY[name].model.DATA
    shutil.copytree(run.folder, "run")
    record = record_of("run")
    Path("run/run.json").write_text(json.dumps({**record, "settings": {**record["settings"], "data": None}}))
    opening = reader.open
    monkeypatch.setattr(
        reader, "open", lambda self, source, *rest: opening(self, source or str(run.data), *rest)
    )
    assert_scores_what_the_run_logged(command("tf_gen", "evaluate", "run", "--json").json(), "run")


@pytest.mark.slow
def test_the_originals_own_flag_names_the_data_to_score_and_to_complete(command):
    Path("settings.json").write_text('{"data": null, "data_set": "sample"}')
    command("train_pixelcnn", "settings.json", "--preset", "tiny", "--max_steps", 0, "-o", "run")
    assert command("tf_gen", "evaluate", "run", "--json").json()["split"] == "test"
    command("tf_gen", "inpaint", "run", "--mask", "bottom_half", "-n", 2, "-o", "x.npy")
    assert np.load("x.npy").shape == (2, 28, 28, 1)


@pytest.mark.parametrize("name", [x for x in EACH if x == "glow" or x.values[0] in MODES])
def test_the_originals_modes_test_on_the_runs_images(name, trained, command, monkeypatch):
    shutil.copytree(trained(name).folder, "run")
    chosen, choose = [], Invocation.test_images
    monkeypatch.setattr(
        Invocation, "test_images", lambda *both, **how: chosen.append(choose(*both, **how)) or chosen[-1]
    )
    command(FAMILY[name].trainer, "--run_dir", "run", *MODES[name])
    assert [images.fingerprint for images in chosen] == [record_of("run")["data"]["test"]["fingerprint"]]


@pytest.mark.parametrize("name", EACH)
def test_trained_variables_that_the_network_does_not_use_are_refused(name, trained, command):
    run, scope = trained(name), FAMILY[name].model.FORMAT.SCOPES[0]
    arrays, state = arrays_of(run.folder), open_checkpoint(run.folder).state
    harmless = {"global_step": np.int64(7), "stats/best_loss": np.float32(1), "beta1_power_2": np.float32(1)}
    extra = {f"{scope}fork/gain{ending}": np.ones(3, np.float32) for ending in ("", "/Adam", "/Adam_1")}
    write_checkpoint(Path("fork/model.ckpt"), {**arrays, **harmless, **extra}, state)
    shutil.copy(run.folder / "run.json", "fork")
    line = ("tf_gen", "evaluate", "fork", "--data", run.data, "--json")
    message = command.refuses(*line)
    assert f"1 trained variable that this network does not use ({scope}fork/gain)" in message
    assert "--ignore_unused" in message
    answer = command(*line, "--ignore_unused").json()
    assert answer["unused_variables"] == [f"{scope}fork/gain"]
    assert_scores_what_the_run_logged(answer, run.folder)


def test_a_forks_variables_and_shapes_stop_training_too(trained, command):
    run = trained("glow")
    arrays = arrays_of(run.folder)
    write_checkpoint(Path("fork/model.ckpt"), {**arrays, "model/fork/gain": np.ones(3, np.float32)})
    write_checkpoint(
        Path("flat/model.ckpt"), {k: np.squeeze(x) if "actnorm" in k else x for k, x in arrays.items()}
    )
    for folder, words in (("fork", "model/fork/gain"), ("flat", "the fork's own code")):
        for flag in ("--init_from", "--restore_path"):
            assert words in command.refuses("train_glow", *run.flags, flag, folder, "--n_bits_x", 8)
        assert words in command.refuses("tf_gen", "export", folder, "copy", "--n_bits_x", 8)


@pytest.mark.parametrize("name", ["glow", pytest.param("pixelcnn", marks=pytest.mark.slow)])
def test_a_run_without_its_checkpoints_folder_resumes_from_the_originals_file(name, trained, command):
    run = trained(name)
    shutil.copytree(run.folder, "run", ignore=shutil.ignore_patterns("checkpoints"))
    command(FAMILY[name].trainer, *run.flags, "--run_dir", "run", "--max_steps", 3)
    assert log_of("run")[:2] == log_of(run.folder) and len(log_of("run")) == 3
    assert_same_arrays(arrays_of("run", 2), arrays_of(run.folder))


@pytest.mark.parametrize("name", EACH)
def test_a_trace_leaves_a_finished_run_as_it_is(name, trained, command):
    """This run has also lost its checkpoints folder, so every family's own file has to stand in for it."""
    run = trained(name)
    shutil.copytree(run.folder, "run", ignore=shutil.ignore_patterns("checkpoints"))
    command(FAMILY[name].trainer, *run.flags, "--run_dir", "run", "--trace")
    assert json.loads(Path("run/timeline.json").read_text())["traceEvents"]
    assert record_of("run") == record_of(run.folder) and record_of("run")["complete"]
    assert log_of("run") == log_of(run.folder)
    assert_same_arrays(arrays_of("run"), arrays_of(run.folder))


def test_decode_takes_its_size_from_the_codes_and_not_from_the_last_images(trained):
    wide, tall = small_images(2, (4, 16))[0], small_images(2, (16, 4))[0]
    with tf_gen.load(trained("glow").folder) as model:
        codes = model.encode(wide)
        model.bits_per_dim(tall)
        np.testing.assert_array_equal(model.decode(codes), wide)
        with pytest.raises(DataError, match="4x16 or 8x8"):
            model.decode(codes / 2)


@pytest.mark.parametrize(
    "record", ["", '{"settings": null}', "[1]", '{"family": "glow", "settings": {"lr": "fast"}}'], ids=repr
)
def test_a_damaged_record_blocks_nothing(record, trained, command):
    shutil.copytree(trained("glow").folder, "run")
    Path("run/run.json").write_text(record)
    assert "run.json" in command("tf_gen", "sample", "run", "-n", 1, "-o", "x.npy").err
    assert np.load("x.npy").shape == (1, 8, 8, 3)


def test_step_all_keeps_its_results_when_a_checkpoint_is_damaged_or_pruned(trained, command, monkeypatch):
    run = trained("glow")
    arrays, state = arrays_of(run.folder), open_checkpoint(run.folder).state
    shutil.copytree(run.folder, "run")
    for step in (3, 4, 5):
        write_checkpoint(catalog.own_prefix(Path("run"), step), arrays, {**state, "step": step})
    Path("run/checkpoints/step-00000003.data-00000-of-00001").write_bytes(b"cut")
    Path("run/evaluation.png").mkdir()  # unlike permissions, this stops every user from writing the plot
    model, scoring = FAMILY["glow"].model, FAMILY["glow"].model.score_images

    def evaluate_while_the_run_prunes(*arguments):
        for file in Path("run/checkpoints").glob("step-00000004*"):
            file.unlink()
        return scoring(*arguments)

    monkeypatch.setattr(model, "score_images", evaluate_while_the_run_prunes)
    answer = command("tf_gen", "evaluate", "run", "--step", "all", "--json").json()
    assert ([x["step"] for x in answer["steps"]], answer["skipped"], answer["plot"]) == ([2, 5], [3, 4], None)


def test_outputs_are_checked_before_the_work(trained, command, monkeypatch):
    Path("file").touch()
    monkeypatch.setattr(FAMILY["glow"].model, "score_images", None)
    before = snapshot(trained("glow").folder)
    for flags in (["--per_image", "file/x.csv"], ["--step", "all", "--plot", "file/x.png"]):
        assert "file" in command.refuses("tf_gen", "evaluate", trained("glow").folder, *flags)
    assert snapshot(trained("glow").folder) == before

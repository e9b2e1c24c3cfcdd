"""train_pixelcnn and the subcommands, as a user runs them."""

import csv
import re
import shutil

import imageio.v3 as imageio
import numpy as np
import pytest

import tf_gen
from tests.support import (
    FAMILY,
    Case,
    arrays_of,
    assert_same_arrays,
    built_training,
    log_of,
    relative_distance,
    small_images,
    snapshot,
    write_small_data,
)
from tf_gen.checkpoints.checkpoint import open_checkpoint, write_checkpoint
from tf_gen.checkpoints.state import read_state
from tf_gen.cli import train
from tf_gen.compat import tf
from tf_gen.data.image_set import ImageSet
from tf_gen.data.splits import TrainingData
from tf_gen.parallel.cluster import Cluster
from tf_gen.parallel.devices import Devices
from tf_gen.training.trainer import build_training

UNCONDITIONAL, CONDITIONAL, V1 = (
    Case(f"pixelcnn/pixelcnnpp_{name}") for name in ("unconditional", "conditional", "v1_format")
)
# Three steps an epoch, with dropout.
FLAGS = ("--preset", "tiny", "-d", "cifar", "-g", 2, "-c", "--checkpoint_steps", 2)


@pytest.fixture(scope="module")
def run(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    argv = [*FLAGS, "--data", data, "-o", folder, "--max_steps", 6]
    assert train.main([str(word) for word in argv], "train_pixelcnn") == 0
    return folder


@pytest.mark.slow
def test_the_originals_files(run):
    history = np.load(run / "test_bpd_cifar.npz")["test_bpd"]
    assert history.tolist() == [
        line["ema_test_bits_per_dim"] for line in log_of(run) if line["step"] % 3 == 0
    ]
    assert log_of(run)[-1]["test_count"] == 7
    samples = np.load(run / "cifar_sample0.npz")["arr_0"]
    assert samples.shape == (8, 8, 8, 3) and samples.dtype == np.float32 and np.abs(samples).max() <= 1
    for picture in ("cifar_sample0.png", "curves.png", "samples/step-00000006.png"):
        assert imageio.imread(run / picture).std() > 0
    saved = arrays_of(run / "params_cifar.ckpt")
    assert [saved[key].tolist() for key in ("Variable", "Variable_1", "Variable_2")] == [
        [0, 1, 2, 0],
        [1, 2, 0, 1],
        7,
    ]


def test_step_scores_an_older_checkpoint_of_a_moved_folder(run, data, command):
    shutil.copytree(run, "moved [1]")
    answer = command(
        "tf_gen", "evaluate", "moved [1]", "--step", 3, "--json", "--per_image", "each.csv"
    ).json()
    assert (answer["family"], answer["step"], answer["count"], answer["weights"]) == ("pixelcnn", 3, 7, "raw")
    assert answer["bits_per_dim"] == pytest.approx(log_of(run)[2]["test_bits_per_dim"], abs=1e-6)
    with open("each.csv") as file:
        scores = [float(row["bits_per_dim"]) for row in csv.DictReader(file)]
    assert np.mean(scores) == pytest.approx(answer["bits_per_dim"])
    assert "it has 2, 3, 4, 6" in command.refuses("tf_gen", "evaluate", run, "--step", 5)


@pytest.mark.slow
def test_step_all(run, command):
    shutil.copytree(run, "two", ignore=shutil.ignore_patterns("step-0000000[24]*"))
    answer = command("tf_gen", "evaluate", "two", "--step", "all", "--json").json()
    assert [row["step"] for row in answer["steps"]] == [3, 6]
    assert imageio.imread(answer["plot"]).std() > 0


@pytest.mark.slow
def test_export_inspect_and_inpaint(run, data, command, tmp_path):
    command("tf_gen", "export", run, "small")
    assert len(arrays_of("small")) * 4 < len(arrays_of(run))
    facts = command("tf_gen", "inspect", "small", "--json").json()
    assert (facts["family"], facts["step"], facts["settings"]["classes"]) == ("pixelcnn", 6, 3)
    # The run's average is too young to use, so the export holds the raw weights.
    assert "no ema weights" in command.refuses(
        "tf_gen", "evaluate", "small", "--data", data, "--weights", "ema"
    )
    command(
        "tf_gen", "inpaint", "small", "--data", data, "--mask", "bottom_half", "-o", "x.npz", "-o", "x.png"
    )
    completed, given = np.load("x.npz")["arr_0"], np.load(data)["x_test"]
    np.testing.assert_array_equal(completed[:, :4], given[:, :4])
    assert (completed[:, 4:] != given[:, 4:]).any()


@pytest.mark.slow
def test_an_originals_checkpoint_is_scored_and_sampled_with_no_size_flags(command):
    np.save("x.npy", V1.inputs["x"])
    answer = command(
        "tf_gen", "evaluate", V1.folder / "ckpt", "--data", "x.npy", "--per_image", "each.npy", "--json"
    )
    V1.check(np.load("each.npy"), "bits_per_dim")
    assert answer.json()["split"] == "all"
    line = (
        "tf_gen",
        "sample",
        CONDITIONAL.folder / "ckpt",
        "-n",
        3,
        "--label",
        4,
        "-o",
        "s.npz",
        "-o",
        "out/",
    )
    assert "--resnet_nonlinearity" in command.refuses(*line)
    command(*line, "--resnet_nonlinearity", "elu")
    samples = np.load("s.npz")["arr_0"]
    assert samples.shape == (3, 32, 32, 3) and samples.dtype == np.uint8
    np.testing.assert_array_equal(imageio.imread("out/000002.png"), samples[2])


@pytest.mark.slow
def test_training_resumes_from_an_original_with_another_tower_count(data, command, tmp_path, without_samples):
    shutil.copytree(CONDITIONAL.folder / "ckpt", "save")
    np.savez("save/test_bpd_cifar.npz", test_bpd=[7.5])
    original = snapshot(tmp_path / "save")
    flags = ("--data", data, "-o", "save", "-g", 3, "-b", 2, "-z", "elu", "--max_steps", 9)
    assert "Add --load_params" in command.refuses("train_pixelcnn", *flags)
    line = r"Iteration \d, time = \d+s, train bits_per_dim = \d+\.\d{4}, test bits_per_dim = \d"
    assert re.search(line, command("train_pixelcnn", *flags, "-r").out)
    before, after = arrays_of(CONDITIONAL.folder / "ckpt"), arrays_of("save")
    assert (before["Variable_1"], after["Variable_3"], log_of("save")[0]["step"]) == (9, 10, 9)
    assert (after["Variable_4"] >= np.float32(0.9995) * before["Variable_2"]).all()
    assert all(path.read_bytes() == content for path, content in original.items() if ".ckpt" in path.name)
    assert np.load("save/test_bpd_cifar.npz")["test_bpd"].tolist() == [
        7.5,
        log_of("save")[0]["ema_test_bits_per_dim"],
    ]


def test_the_shadows_alone_load(tmp_path):
    shadows = {
        k: v for k, v in arrays_of(V1.folder / "ckpt").items() if k.endswith("ExponentialMovingAverage")
    }
    write_checkpoint(tmp_path / "shadows.ckpt", shadows)
    with tf_gen.load(tmp_path) as model:
        V1.check(model.bits_per_dim(V1.inputs["x"]), "bits_per_dim")


@pytest.mark.slow
def test_raw_and_averaged_weights_are_equal_after_the_init(command):
    write_small_data("grey.npz", channels=1)
    command("train_pixelcnn", "--preset", "tiny", "--data", "grey.npz", "-o", "new", "--max_steps", 0)
    with tf_gen.load("new", weights="raw") as raw, tf_gen.load("new", weights="ema") as averaged:
        assert_same_arrays(raw.arrays, averaged.arrays)
        assert (raw.arrays["model/conv2d_0/g"] != 1).all()


def test_rollback_reads_a_run_folder(run):
    with tf.Graph().as_default():
        gain = tf.get_variable("model/conv2d_0/g", [4])
        value, step = tf_gen.rollback(gain, run, "step-00000004")
    assert step == 4
    np.testing.assert_array_equal(value, arrays_of(run, 4)["model/conv2d_0/g"])


def summed_gradient(towers, batch_size, devices):
    """Adam's first moment after one step from zero is the gradient, times a constant."""
    settings = {**UNCONDITIONAL.flags, "nr_gpu": towers, "batch_size": batch_size}
    with built_training("pixelcnn", settings, small_images(8)[0], devices=devices) as (training, session):
        training.fine_tune_from(session, open_checkpoint(UNCONDITIONAL.folder / "ckpt"))
        session.start_queues()
        training.step(session, 0)
        state = read_state(session.sess, training.state)
    return [state[f"Variable_{2 * j + 2}"] for j in range(len(state) // 4)]


@pytest.mark.slow
def test_four_towers_give_the_gradient_of_one_large_batch(record_property):
    expected = summed_gradient(1, 8, Devices.logical_cpus(1))
    for devices in (1, 4):
        distance = relative_distance(summed_gradient(4, 2, Devices.logical_cpus(devices)), expected)
        record_property(f"distance on {devices}", distance)
        assert distance < 1e-5


@pytest.mark.slow
def test_towers_lie_on_their_gpus_and_the_sum_on_the_first():
    images, family = ImageSet.of(small_images(8)[0]), FAMILY["pixelcnn"]
    data = TrainingData(images, images)
    config = family.model.DATA(
        family.config(nr_gpu=4, nr_resnet=1, nr_filters=2, batch_size=1)
    ).fitted_config(data)
    with tf.Graph().as_default() as graph:
        build_training(
            family.training, config, data, Cluster(), Devices(tuple(f"/gpu:{i}" for i in range(4)))
        )
        assert {variable.device for variable in tf.global_variables()} == {"/device:GPU:0"}
    operations = graph.get_operations()
    for index in range(4):
        own = [x for x in operations if x.name.startswith(f"tower_{index}/") and x.type.startswith("Conv2D")]
        assert own and {x.device for x in own} == {f"/device:GPU:{index}"}
    sums = [x for x in operations if x.type == "AddV2" and any(t.device != x.device for t in x.inputs)]
    assert [(x.device, x.inputs[1].device) for x in sums] == [
        ("/device:GPU:0", f"/device:GPU:{i}") for i in (1, 2, 3)
    ]


def test_mistakes_are_named_and_write_nothing(command, tmp_path, run, data):
    np.save("odd.npy", small_images(8, 6)[0])
    np.save("unlabelled.npy", small_images(8)[0])
    shutil.make_archive("cut", "gztar", data.parent)
    (tmp_path / "cut.tar.gz").write_bytes((tmp_path / "cut.tar.gz").read_bytes()[:-200])
    (tmp_path / "empty").mkdir()
    original = UNCONDITIONAL.folder / "ckpt"
    for words, *line in [
        ("TF_GEN_OFFLINE forbids downloads", "train_pixelcnn"),
        ("imgnet_32x32.npz", "train_pixelcnn", "-d", "imagenet"),
        ("cut.tar.gz is truncated", "train_pixelcnn", "--data", "cut.tar.gz"),
        (
            "6x6, but the model needs a height and a width that are multiples of 4",
            "train_pixelcnn",
            "--data",
            "odd.npy",
        ),
        ("(-c) needs labels", "train_pixelcnn", "--data", "unlabelled.npy", "-c"),
        ("there is no checkpoint", "train_pixelcnn", "--data", data, "-r"),
        ("--nr_filters is 5", "train_pixelcnn", "--data", data, "-o", original, "-r", "-n", 5),
        ("no checkpoint in empty", "tf_gen", "evaluate", "empty", "--data", data),
        ("no checkpoint at nowhere", "tf_gen", "sample", "nowhere"),
        ("not a checkpoint", "tf_gen", "sample", "odd.npy"),
        ("--nr_resnet is 3", "tf_gen", "sample", original, "--nr_resnet", 3),
        ("made with concat_elu", "tf_gen", "sample", original, "--resnet_nonlinearity", "relu"),
        ("have no labels", "tf_gen", "evaluate", run, "--data", "unlabelled.npy"),
        ("--channels 3", "tf_gen", "evaluate", original, "--data", "sample"),
        ("from 0 to 2", "tf_gen", "sample", run, "--label", 3),
        ("must end in .png", "tf_gen", "sample", run, "-o", "x.txt"),
        ("cannot edit", "tf_gen", "edit", run),
    ]:
        assert words in command.refuses(*line)

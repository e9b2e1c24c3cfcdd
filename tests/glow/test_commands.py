"""train_glow, train_glow_joint and the subcommands, with what users of the original ran into."""

import json
import shutil
from types import SimpleNamespace

import imageio.v3 as imageio
import numpy as np
import pytest

import tf_gen
from tests.support import Case, arrays_of, assert_same_arrays, log_of, small_images
from tf_gen.checkpoints.checkpoint import write_checkpoint
from tf_gen.cli import train
from tf_gen.data.augmentation import random_affine
from tf_gen.data.order import generator
from tf_gen.data.pairs import open_paired
from tf_gen.data.splits import for_training
from tf_gen.data.writing import write_examples
from tf_gen.errors import DataError
from tf_gen.models.glow.config import Config
from tf_gen.models.glow.data import Data, training_images
from tf_gen.models.glow.training import Training

ORIGINAL, FIVE_BITS = Case("glow/invconv_affine_learntop"), Case("glow/shuffle_additive_ycond_5bit")
# Two steps an epoch, of 16 images of 8x8, with every random part on.
FLAGS = (
    *(
        "--preset",
        "tiny",
        "--n_level",
        1,
        "--n_batch_train",
        1,
        "--n_train",
        2,
        "--dal",
        2,
        "--epochs_warmup",
        1,
    ),
    *(
        "--epochs_full_valid",
        1,
        "--ycond",
        "--weight_y",
        0.1,
        "--flow_permutation",
        1,
        "--gradient_checkpointing",
        2,
    ),
)


@pytest.fixture(scope="module")
def run(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    assert (
        train.main(
            [str(x) for x in (*FLAGS, "--data", data, "--logdir", folder, "--max_steps", 6)], "train_glow"
        )
        == 0
    )
    return folder


def lines_of(path):
    return [json.loads(text) for text in path.read_text().splitlines()]


def test_the_originals_files(run):
    (flags, *epochs), (_, *tests) = lines_of(run / "train.txt"), lines_of(run / "test.txt")
    assert (flags["local_batch_train"], flags["train_its"], flags["n_y"], flags["top_shape"]) == (
        16,
        2,
        3,
        [4, 4, 12],
    )
    assert [(line["epoch"], line["n_processed"], line["n_images"]) for line in epochs] == [
        (1, 2, 32),
        (2, 4, 64),
        (3, 6, 96),
    ]
    assert list(tests[-1]) == ["epoch", "n_processed", "n_images", "loss", "bits_x", "bits_y", "pred_loss"]
    assert tests[-1]["bits_x"] == f"{log_of(run)[-1]['test_bits_per_dim']:.4f}"
    assert_same_arrays(arrays_of(run / "model_best_loss.ckpt"), arrays_of(run, "best"))
    assert [imageio.imread(run / f"epoch_1_sample_{i}.png").shape for i in range(8)] == [(80, 80, 3)] * 8


def test_an_epochs_line_has_the_times_of_its_own_work(data, command, monkeypatch):
    """The clock moves only when the test moves it: 1 s for a step, 20 s for a test and 300 s for samples."""
    now = [0.0]

    def taking(seconds, result):
        def work(*_):
            now[0] += seconds
            return result

        return work

    for module in (
        "tf_gen.training.context",
        "tf_gen.models.glow.original",
    ):
        monkeypatch.setattr(f"{module}.time", SimpleNamespace(monotonic=lambda: now[0]))
    scores = {"bits_per_dim": 1.0, "loss": 1.0}
    for name, seconds, result in (
        ("step", 1, scores),
        ("evaluate", 20, scores),
        ("make_pictures", 300, None),
    ):
        monkeypatch.setattr(Training, name, taking(seconds, result))
    printed = command("train_glow", *FLAGS, "--data", data, "--max_steps", 6).out.splitlines()
    figures = "1.0000 bits/dim, label bits 0.0000, error rate 1.0000"
    # Samples follow the first epoch and the last.
    assert printed[:3] == [
        f"epoch {epoch}: train {figures}; test {figures}{' (the best so far)' * (epoch == 1)}; "
        f"{32 * epoch} images seen, 16.0 a second; 2.0 s training, 20.0 s testing, {sampling} s sampling"
        for epoch, sampling in ((1, 300.0), (2, 0.0), (3, 300.0))
    ]


def test_inference_and_the_subcommands(run, data, command, tmp_path):
    command(
        "train_glow",
        "--inference",
        "--restore_path",
        run / "model_best_loss.ckpt",
        "--data",
        data,
        "--logdir",
        "out",
    )
    x = np.load(data)["x_test"]
    assert np.load("out/z.npy").shape == (7, 192) and np.abs(np.load("out/x.npy").astype(int) - x).max() <= 1
    answer = command("tf_gen", "evaluate", run, "--json").json()
    assert (answer["weights"], answer["bits_per_dim"]) == (
        "raw",
        pytest.approx(log_of(run)[-1]["test_bits_per_dim"]),
    )
    for name, image in zip("ab", x):
        imageio.imwrite(f"{name}.png", image)
    command("tf_gen", "edit", run, "-i", "a.png", "-t", "b.png", "-n", 3, "-o", "mixed.npz")
    np.testing.assert_array_equal(np.load("mixed.npz")["arr_0"][[0, 2]], x[:2])
    command(
        "tf_gen",
        "edit",
        run,
        "-m",
        "attribute",
        "-a",
        1,
        "-i",
        "a.png",
        "--data",
        data,
        "--directions",
        "d.npz",
        "-o",
        "x.npy",
    )
    assert np.load("d.npz").files == ["0", "1", "2"] and (np.load("x.npy")[2] == x[0]).all()


def test_an_old_folder_without_optimizer_keys_and_with_unknown_flags(command, tmp_path):
    weights = {
        k: v
        for k, v in arrays_of(FIVE_BITS.folder / "ckpt").items()
        if k.startswith("model/") and "Exponential" not in k
    }
    write_checkpoint(tmp_path / "old" / "model_best_loss.ckpt", weights)
    (tmp_path / "old" / "train.txt").write_text(
        '{"n_bits_x": 5, "image_size": 16, "beta3": 1.0, "eps_beta": 0.9}\n'
    )
    with tf_gen.load("old") as model:
        FIVE_BITS.check(
            model.bits_per_dim(FIVE_BITS.inputs["x"], FIVE_BITS.inputs["y"], dequantize=False), "bits_per_dim"
        )
        assert model.sample_size == (16, 16) and model.bit_depth == 5


def test_the_originals_save_ema_file_holds_raw_weights(tmp_path):
    stored = arrays_of(ORIGINAL.folder / "ckpt")
    renamed = {
        f"{key}/ExponentialMovingAverage": value for key, value in stored.items() if "Exponential" not in key
    }
    write_checkpoint(tmp_path / "ema.ckpt", renamed)
    with tf_gen.load(tmp_path, n_bits_x=8) as model:
        assert (model.weights, model.step) == ("raw", 3)
        assert_same_arrays(model.arrays, {key: stored[key] for key in model.arrays})


def test_twenty_pngs_at_96_pixels_with_an_odd_batch(command, tmp_path):
    (tmp_path / "photos").mkdir()
    for index, image in enumerate(small_images(20, (12, 10))[0]):
        imageio.imwrite(tmp_path / "photos" / f"{index}.png", image)
    flags = ("--preset", "tiny", "--data", "photos", "--image_size", 96, "--n_levels", 1, "--max_steps", 1)
    command("train_glow", *flags, "--n_batch_train", 48, "--logdir", "run")
    assert lines_of(tmp_path / "run" / "train.txt")[0]["local_batch_train"] == 5
    assert "a local batch of 0 at 96x96. Raise it to 9" in command.refuses(
        "train_glow", *flags, "--n_batch_train", 8
    )


def test_a_huge_rate_stops_plainly_and_spares_the_best(run, data, command):
    shutil.copytree(run, "copy")
    flags = (*FLAGS, "--data", data, "--logdir", "copy", "--max_steps", 99, "--lr", 10)
    result = command.attempt("train_glow", *flags)
    assert result.status == 2 and "Training diverged" in result.err and "Traceback" not in result.err
    assert_same_arrays(arrays_of("copy/model_best_loss.ckpt"), arrays_of(run / "model_best_loss.ckpt"))


def test_mistakes_are_named(command, data, tmp_path):
    command("tf_gen", "prepare", data, "records", "--shards", 3)
    (tmp_path / "records" / "train" / "train-r03-s-0001-of-0003.tfrecords").unlink()
    original = ("--data", data, "--restore_path", ORIGINAL.folder / "ckpt")
    for words, *flags in [
        ("--n_levels is 3", *original, "--n_levels", 3),
        ("--ycond is True", *original, "--ycond"),
        ("train-r03-s-0001-of-0003.tfrecords is missing", "--problem", "celeba", "--data_dir", "records"),
        ("--n_levels 4 needs", "--data", data, "--n_levels", 4),
        ("--category", "--category", "bedroom"),
        ("Name a trained model with --restore_path", "--inference"),
    ]:
        assert words in command.refuses("train_glow", *flags)


def test_lsun_realnvp_takes_random_crops_of_records_of_any_size(tmp_path):
    ramps = [
        np.indices(size, np.uint8).sum(0, np.uint8)[..., None].repeat(3, -1) for size in ((12, 20), (30, 12))
    ]
    for split in ("train", "validation"):
        path = tmp_path / "tower" / split / f"{split}-r03-s-0000-of-0001.tfrecords"
        write_examples(path, ({"shape": x.shape, "data": x.tobytes(), "label": 0} for x in ramps))
    config = Config(problem="lsun_realnvp", data_dir=str(tmp_path), category="tower", image_size=8)
    data = for_training(Data(config).open(None), 0)
    crops = training_images(
        Data(config).fitted_config(data), data.train, np.ones(300, int), generator(0, "test")
    )
    assert crops.shape == (300, 8, 8, 3) and (crops[:, 0, 0, 0].min(), crops[:, 0, 0, 0].max()) == (0, 26)
    np.testing.assert_array_equal(data.test[:], data.test[:])


def test_augmentation_shifts_by_up_to_a_tenth():
    rows = np.broadcast_to(np.arange(32, dtype=np.uint8)[:, None, None], (32, 32, 1))
    shifts = [random_affine(rows, generator(0, "test", i), shift=0.1)[16, 16, 0] - 16 for i in range(200)]
    assert 3 < max(shifts) <= 3.2 and -3.2 <= min(shifts) < -3


def test_every_form_of_pairs(tmp_path):
    a, b = small_images(4, channels=1)[0], small_images(4, seed=1)[0]
    np.savez(tmp_path / "pairs.npz", A=a, B=b)
    for letter, images in (("A", a[..., 0]), ("B", b)):
        (tmp_path / "folders" / letter).mkdir(parents=True)
        (tmp_path / "arrays" / "train").mkdir(parents=True, exist_ok=True)
        np.save(tmp_path / "arrays" / "train" / f"{letter}.npy", images)
        for index, image in enumerate(images):
            imageio.imwrite(
                tmp_path / "folders" / letter / f"{index}.{'png' if letter == 'A' else 'bmp'}", image
            )
    for places in (["pairs.npz"], ["folders"], ["arrays"], ["folders/A", "folders/B"]):
        pairs = open_paired(*(str(tmp_path / place) for place in places)).split()
        np.testing.assert_array_equal(pairs[:], np.concatenate([a, a, a, b], axis=-1))
    (tmp_path / "folders" / "B" / "2.bmp").unlink()
    with pytest.raises(DataError, match="picture 2 has no partner"):
        open_paired(str(tmp_path / "folders"))


@pytest.mark.slow
def test_joint_training_and_translation(command, tmp_path):
    x = small_images(12)[0]
    np.savez("pairs.npz", A_train=x[:9], B_train=255 - x[:9], A_test=x[9:], B_test=255 - x[9:])
    flags = (
        "--preset",
        "tiny",
        "--data",
        "pairs.npz",
        "--n_levels",
        1,
        "--n_batch_train",
        1,
        "--logdir",
        "run",
    )
    assert (
        "--flip_color has no effect"
        in command("train_glow_joint", *flags, "--flip_color", "--code_loss_type", "B_all_float").err
    )
    losses = [line["train_code_loss"] for line in log_of("run")]
    assert losses[-1] < losses[0] and "code_loss" in lines_of(tmp_path / "run" / "test_B.txt")[1]
    assert {"model_A/0/0/invconv/W", "optim_B/Variable"} <= arrays_of("run/model_A_best_loss.ckpt").keys()
    command("train_glow_joint", *flags, "--inference")
    assert np.load("run/z_B.npy").shape == (3, 192) and imageio.imread("run/A2B.png").shape == (8, 80, 3)
    np.save("b.npy", 255 - x)
    command("tf_gen", "edit", "run", "-i", "b.npy", "--source", "B", "-o", "a.npy")
    assert np.load("a.npy").shape == x.shape

"""Every form of the same images reads the same."""

import logging

import numpy as np
import pytest
from PIL import Image

from tests import toy
from tests.data import writers
from tests.data.writers import SPLITS, X, Y
from tf_gen.checkpoints.checkpoint import open_checkpoint
from tf_gen.data.formats import numpy_files
from tf_gen.data.formats.common import StoredArray
from tf_gen.data.options import Layout, ReadOptions
from tf_gen.data.order import BatchOrder
from tf_gen.data.reading import open_dataset
from tf_gen.data.splits import for_training
from tf_gen.data.writing import write_examples
from tf_gen.inference.recognition import restore_model

WRITERS = {
    "cifar python": writers.cifar_python,
    "cifar python, protocol 5": lambda folder: writers.cifar_python(folder, 5),
    "cifar binary": writers.cifar_binary,
    "cifar python in tar.gz": writers.archived(writers.cifar_python, "gztar"),
    "cifar binary in tar": writers.archived(writers.cifar_binary, "tar"),
    "imagenet 2017": writers.imagenet_2017,
    "imagenet 2017 in zip": writers.archived(writers.imagenet_2017, "zip"),
    "svhn": writers.svhn,
    "keras keys": writers.npz("x_train", "y_train", "x_test", "y_test"),
    "joined keys": writers.npz("trainx", "trainy", "testx", "testy", save=np.savez_compressed),
    "long keys": writers.npz("training_images", "training_labels", "validation_images", "validation_labels"),
    "npz in tar": writers.archived(writers.npz("Xtrain", "Ytrain", "Xtest", "Ytest"), "tar"),
    "npy files": writers.npy_files,
    "cifar-100 python": writers.cifar_100_python,
    "cifar-100 binary": writers.cifar_100_binary,
    "colour idx": lambda folder: writers.mnist(folder, channels=slice(None)),
    "hdf5": writers.hdf5,
    "hdf5 in tar": writers.archived(writers.hdf5, "tar"),
    "parquet": writers.parquet,
    "parquet in zip": writers.archived(writers.parquet, "zip"),
    "csv of pixels": writers.pixel_csv,
    "pictures": writers.pictures,
    "pictures in zip": writers.archived(writers.pictures, "zip"),
    "pictures in tar.xz": writers.archived(writers.pictures, "xztar"),
}

# As version 0.1.0 computed them. A run resumes only if they stay the same.
RECORDED = {"train": "15a0658c20e3ba36", "test": "9dc17896ecc000d5"}
RECORDED_PICTURES = {"train": "24fe6b6a189ce8cb", "test": "9dc17896ecc000d5"}


def opened(name, folder):
    """Flat rows do not say in which order their colours lie."""
    layout = Layout(axes="NHWC") if name == "csv of pixels" else Layout()
    return open_dataset(WRITERS[name](folder), ReadOptions(layout=layout))


def assert_holds(dataset, channels=3, by_label=False):
    for images, (x, y) in zip((dataset.split("train"), dataset.split()), SPLITS.values()):
        order = np.argsort(y, kind="stable") if by_label else np.arange(len(y))
        np.testing.assert_array_equal(images[:], x[order, ..., :channels], strict=True)
        np.testing.assert_array_equal(images.labels, y[order])
        np.testing.assert_array_equal(images[[2, 0]], x[order[[2, 0]], ..., :channels])


@pytest.mark.parametrize("name", WRITERS)
def test_format(name, tmp_path):
    assert_holds(opened(name, tmp_path), by_label=name.startswith("pictures"))


def test_every_format_gives_the_same_score(command, tmp_path):
    toy.run("run", WRITERS["keras keys"](tmp_path), max_steps=1)
    scores = []
    with restore_model(toy.Model, open_checkpoint("run"), toy.Config(), None) as model:
        for name in WRITERS:
            (tmp_path / name).mkdir()
            scores.append(model.score_images(opened(name, tmp_path / name).split()).summary)
    assert scores == [pytest.approx(scores[0], rel=1e-6)] * len(WRITERS) and scores[0]["count"] == 3


@pytest.mark.parametrize("zipped", [True, False])
def test_idx(tmp_path, zipped):
    assert_holds(open_dataset(writers.mnist(tmp_path, zipped)), channels=1)
    lone = open_dataset(next(tmp_path.glob("t10k-images*"))).split()
    np.testing.assert_array_equal(lone.labels, Y[7:])


def test_stl(tmp_path):
    large = X[:2].repeat(3, axis=1).repeat(3, axis=2)
    (tmp_path / "train_X.bin").write_bytes(large.transpose(0, 3, 2, 1).tobytes())
    (tmp_path / "train_y.bin").write_bytes(bytes([1, 10]))
    images = open_dataset(tmp_path).split()
    np.testing.assert_array_equal(images[:], large)
    assert images.labels.tolist() == [0, 9]


@pytest.mark.parametrize("name", ["npy files", "keras keys", "joined keys", "npz in tar"])
def test_large_arrays_are_read_on_demand(name, tmp_path, monkeypatch):
    monkeypatch.setattr(numpy_files, "SMALL_BYTES", 10)
    rows_read, read = [], StoredArray.__getitem__
    monkeypatch.setattr(
        StoredArray,
        "__getitem__",
        lambda self, rows: rows_read.append((len(rows), *self.shape[1:])) or read(self, rows),
    )
    dataset = open_dataset(WRITERS[name](tmp_path))
    assert [shape for shape in rows_read if shape[1:] == X.shape[1:]] == [X[:1].shape]
    assert_holds(dataset)


@pytest.mark.parametrize(
    ("array", "note"),
    [
        (X, "as arrays (NHWC): 10 images of 32x32x3, no labels."),
        (np.asfortranarray(X), "NHWC"),
        (X.transpose(0, 3, 1, 2), "NCHW"),
        (X.astype(">i4"), "0 to 255"),
        (X.astype(np.uint16) * 257, "0 to 65535"),
        (X.astype(np.float32), "0 to 255"),
        ((X / 255).astype(np.float16), "0 to 1"),
        (X / 127.5 - 1, "-1 to 1"),
        (np.concatenate([X, np.full_like(X[..., :1], 255)], axis=-1), "alpha"),
        (X[..., 0], "(NHW)"),
        (X[..., 0].reshape(10, -1), "32x32 grey"),
    ],
)
def test_array_layouts_and_ranges(array, note, tmp_path, caplog):
    np.savez(tmp_path / "a.npz", array)
    with caplog.at_level(logging.INFO, "tf_gen"):
        images = open_dataset(tmp_path / "a.npz").split("all")
    np.testing.assert_array_equal(images[:], X if array.ndim == 4 else X[..., :1])
    assert len(caplog.records) == 1 and note in caplog.text


def test_picture_modes(tmp_path, caplog):
    colour, grey = X[0] // 64 * 64, X[0, ..., 0]
    rotated = Image.Exif()
    rotated[0x0112] = 6
    Image.fromarray(colour).quantize(64).save(tmp_path / "0.png")
    Image.fromarray(colour).convert("RGBA").save(tmp_path / "1.png")
    Image.fromarray(np.rot90(colour)).save(tmp_path / "2.png", exif=rotated)
    Image.fromarray(grey.astype(np.uint16) * 257).save(tmp_path / "3.png")
    Image.fromarray(grey).convert("LA").save(tmp_path / "4.png")
    (tmp_path / "notes.txt").write_text("no picture")
    images = open_dataset(tmp_path).split()
    np.testing.assert_array_equal(images[:], [colour] * 3 + [np.dstack([grey] * 3)] * 2)
    assert images.labels is None and images.names[0] == "0.png"
    assert "Skipped 1 file " in caplog.text and "mixes grey and colour" in caplog.text
    assert open_dataset(tmp_path / "3.png").split().shape == (32, 32, 1)


def test_shapeless_records(tmp_path):
    for folder, pixels in (("cifar_NCHW", X.transpose(0, 3, 1, 2)), ("cifar_NHWC", X)):
        write_examples(
            tmp_path / folder / "a.tfrecords", ({"x": x.tobytes(), "y": y} for x, y in zip(pixels, Y))
        )
        np.testing.assert_array_equal(open_dataset(tmp_path / folder).split()[:], X)


@pytest.mark.parametrize("flags", [("out.npz",), ("out", "--shards", 2), ("out", "--format", "png")])
def test_prepare_round_trip(command, tmp_path, flags):
    source = writers.cifar_binary(tmp_path)
    command("tf_gen", "prepare", source, *flags)
    assert_holds(open_dataset(flags[0]), by_label="png" in flags)
    assert "exists already" in command.refuses("tf_gen", "prepare", source, *flags)


def test_prepare_makes_mixed_sizes_alike(command, tmp_path):
    (tmp_path / "photos").mkdir()
    for name, size in (("a", (40, 30)), ("b", (40, 30)), ("odd", (25, 60))):
        Image.fromarray(X[0]).resize(size).save(tmp_path / "photos" / f"{name}.jpg")
    message = command.refuses("tf_gen", "inspect", "photos")
    assert "odd.jpg is 60x25x3" in message and "--resize 30x40" in message
    command("tf_gen", "prepare", "photos", "small.npz", "--resize", "8x12", "--channels", 1)
    facts = command("tf_gen", "inspect", "small.npz", "--json").json()
    assert (facts["count"], facts["shape"], facts["labels"]) == (3, [8, 12, 1], None)


def test_the_fingerprint_follows_the_content_not_the_format(tmp_path):
    first, second = (
        open_dataset(write(tmp_path)).split() for write in (writers.cifar_binary, writers.cifar_python)
    )
    assert first.fingerprint == second.fingerprint
    assert (
        first.mapped(lambda x: np.where(x == x.max(), 0, x).astype(np.uint8)).fingerprint != first.fingerprint
    )


@pytest.mark.parametrize("name", WRITERS)
def test_fingerprints_are_those_that_existing_runs_recorded(name, tmp_path):
    recorded = RECORDED_PICTURES if name.startswith("pictures") else RECORDED
    assert for_training(opened(name, tmp_path), 0).fingerprints == recorded


def test_the_built_in_sample():
    dataset = open_dataset("sample", ReadOptions(channels=3))
    assert {name: (len(x), x.shape) for name, x in dataset.splits.items()} == {
        "train": (2000, (28, 28, 3)),
        "test": (500, (28, 28, 3)),
    }
    assert np.bincount(dataset.split().labels).tolist() == [50] * 10


def test_unsplit_data_gets_a_stated_hold_out(tmp_path, caplog):
    np.save(tmp_path / "x.npy", X)
    with caplog.at_level(logging.INFO, "tf_gen"):
        first, again = (for_training(open_dataset(tmp_path / "x.npy")) for _ in range(2))
    assert f"Holding {len(first.test)} of 10 images out for testing" in caplog.text
    assert first.fingerprints == again.fingerprints
    assert {x.tobytes() for x in (*first.train[:], *first.test[:], *first.valid[:])} == {
        x.tobytes() for x in X
    }


def test_towers_take_slices_of_one_global_order():
    whole, split = BatchOrder(23, 6, 1, seed=4), BatchOrder(23, 2, 3, seed=4)
    for draw in (7, 0, 2, 3):
        np.testing.assert_array_equal(
            np.concatenate([split.indices(draw, k) for k in range(3)]), whole.indices(draw)
        )
    passes = [np.concatenate([whole.indices(3 * number + draw) for draw in range(3)]) for number in (0, 1)]
    assert len(set(passes[0])) == 18 and passes[0].tolist() != passes[1].tolist()
    assert sorted(BatchOrder(3, 6, 1, seed=0).indices(5)) == [0, 0, 1, 1, 2, 2]

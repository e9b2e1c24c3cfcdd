"""Other programs' TFRecords, and the index that is kept of them."""

import dataclasses
import shutil

import numpy as np
import pytest

from tests.data.writers import SPLITS, X, Y
from tf_gen.data.formats import tfrecords
from tf_gen.data.options import Layout, ReadOptions
from tf_gen.data.reading import open_dataset
from tf_gen.data.writing import write_examples
from tf_gen.errors import DataError
from tf_gen.report.grids import png_bytes


def test_stylegans_records(tmp_path):
    for resolution, images in ((5, X), (4, X[:, ::2, ::2])):
        planes = images.transpose(0, 3, 1, 2)
        examples = ({"shape": x.shape, "data": x.tobytes()} for x in planes)
        write_examples(tmp_path / f"faces-r{resolution:02d}.tfrecords", examples)
    with open(tmp_path / "faces-rxx.labels", "wb") as file:
        np.save(file, np.eye(3, dtype=np.float32)[Y])
    dataset = open_dataset(tmp_path)
    np.testing.assert_array_equal(dataset.split()[:], X)
    assert (dataset.split().labels.tolist(), dataset.left_out) == (Y.tolist(), ["faces-r04.tfrecords"])
    np.testing.assert_array_equal(open_dataset(tmp_path, ReadOptions((16, 16))).split()[:], X[:, ::2, ::2])


@pytest.mark.parametrize(
    ("name", "image", "label", "more"),
    [
        ("pets-{}.tfrecord-00000-of-00001", "image", "label", {"segmentation_mask": png_bytes(X[0])}),
        ("{}-00000-of-00001", "image/encoded", "image/class/label", {"image/height": 32, "image/width": 32}),
    ],
    ids=["tfds", "slim"],
)
def test_records_of_encoded_pictures(tmp_path, name, image, label, more):
    for split, pairs in SPLITS.items():
        write_examples(
            tmp_path / name.format(split), ({image: png_bytes(x), label: y, **more} for x, y in zip(*pairs))
        )
    (tmp_path / "label.labels.txt").write_text("a\nb\nc\n")
    dataset = open_dataset(tmp_path)
    for split, (x, y) in SPLITS.items():
        np.testing.assert_array_equal(dataset.split(split)[:], x)
        np.testing.assert_array_equal(dataset.split(split).labels, y)
        assert {f"{name.format(split)}:{key}" for key in more} <= set(dataset.left_out)
    assert dataset.class_names == (("a", "b", "c") if label == "label" else ())


def test_flags_choose_among_features(tmp_path):
    examples = (
        {"left": png_bytes(x), "right": png_bytes(255 - x), "kind": b"ab"[y % 2 :]} for x, y in zip(X, Y)
    )
    write_examples(tmp_path / "a.tfrecord", examples)
    with pytest.raises(DataError, match="--layout images=left or --layout images=right"):
        open_dataset(tmp_path)
    images = open_dataset(tmp_path, ReadOptions(labels=":kind", layout=Layout(images="right"))).split()
    np.testing.assert_array_equal(images[:], 255 - X)
    assert (images.labels.tolist(), images.class_names) == ((Y % 2).tolist(), ("ab", "b"))


def test_records_of_several_sizes(tmp_path):
    images = [X[0], X[1, :24], X[2]]
    write_examples(tmp_path / "a.tfrecords", ({"shape": x.shape, "data": x.tobytes()} for x in images))
    with pytest.raises(DataError, match=r"mixes 32x32x3 and 24x32x3.*--resize"):
        open_dataset(tmp_path)
    options = ReadOptions((8, 8))
    np.testing.assert_array_equal(
        open_dataset(tmp_path, options).split()[:], [options.convert(x[None])[0] for x in images]
    )


def test_the_index_is_built_once_for_each_content(tmp_path, monkeypatch):
    monkeypatch.setenv("TF_GEN_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(tfrecords, "_CACHED_BYTES", 0)
    parsed, features_of = [], tfrecords.features_of
    monkeypatch.setattr(tfrecords, "features_of", lambda *x: parsed.append(x) or features_of(*x))

    def assert_reads(x, y, count, options=None):
        parsed.clear()
        images = open_dataset(tmp_path / "a.tfrecords", options).split()
        np.testing.assert_array_equal(images[:], x)
        # The first record is always parsed, to recognise the file.
        assert (images.labels.tolist(), len(parsed)) == (y.tolist(), 1 + count)

    for x, y in ((X, Y), (X[:9][::-1], Y[:9][::-1])):
        write_examples(
            tmp_path / "a.tfrecords",
            ({"shape": a.shape, "data": a.tobytes(), "label": b} for a, b in zip(x, y)),
        )
        assert_reads(x, y, len(x))
        assert_reads(x, y, 0)
        assert_reads(ReadOptions((8, 8)).convert(x), y, 0, ReadOptions((8, 8)))
    for index in (tmp_path / "cache").rglob("*.npz"):
        index.write_bytes(index.read_bytes()[:200])
    assert_reads(x, y, 9)
    monkeypatch.setenv("TF_GEN_CACHE", str(tmp_path / "a.tfrecords" / "cache"))
    assert_reads(x, y, 9)


@pytest.mark.parametrize("is_encoded", [False, True])
def test_a_second_start_knows_the_digests_without_reading_the_pixels(tmp_path, monkeypatch, is_encoded):
    monkeypatch.setenv("TF_GEN_CACHE", str(tmp_path / "cache"))
    for shard, images in enumerate((X[:5], X[5:])):
        examples = [
            {"image": png_bytes(x)} if is_encoded else {"shape": x.shape, "data": x.tobytes()} for x in images
        ]
        write_examples(tmp_path / "set" / f"{shard}.tfrecords", examples)

    def digests(size):
        whole = open_dataset(tmp_path / "set", ReadOptions(size)).split()
        labelled = dataclasses.replace(whole, labels=Y)
        inverted = dataclasses.replace(whole, read=lambda rows: 255 - whole.read(rows))
        sets = [whole.subset(np.arange(4)), whole.subset(np.arange(4, 8)), whole, labelled, inverted]
        return [(x.fingerprint, x.keys.tolist()) for x in sets]

    expected = {size: digests(size) for size in (None, (8, 8))}
    monkeypatch.setattr(tfrecords, "_CACHED_BYTES", 0)
    for _ in range(2):
        assert {size: digests(size) for size in expected} == expected
    whole = open_dataset(tmp_path / "set", ReadOptions((8, 8))).split()
    shutil.rmtree(tmp_path / "set")
    assert (whole.fingerprint, whole.keys.tolist()) == expected[8, 8][2]

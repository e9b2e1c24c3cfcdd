"""Data that a program holds: arrays, and objects with a length and an index."""

import itertools

import numpy as np
import pytest
from PIL import Image

from tests.support import small_images
from tf_gen.data import in_memory
from tf_gen.data.options import ReadOptions
from tf_gen.data.reading import open_dataset
from tf_gen.errors import UserError

X, Y = small_images(24)
SHIFTS = itertools.count()


class Lazy:
    def __init__(self, item, count=24):
        self.item, self.count, self.reads = item, count, 0

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        assert type(index) is int
        self.reads += 1
        return self.item(index)


def opened(data, **options):
    with in_memory.named({"data": data}) as names:
        return open_dataset(names["data"], ReadOptions(**options))


@pytest.mark.parametrize(
    "data",
    [
        (X, Y),
        (list(X), Y.tolist()),
        (X.transpose(0, 3, 1, 2) / np.float32(255), Y),
        Lazy(lambda i: (X[i].transpose(2, 0, 1) / np.float32(255), int(Y[i]))),
        Lazy(lambda i: (Image.fromarray(X[i]), Y[i])),
        Lazy(lambda i: {"img": Image.fromarray(X[i]), "label": Y[i], "caption": "words"}),
        Lazy(lambda i: {"image": X[i].tolist(), "label": Y[i]}),
    ],
)
def test_every_form_gives_the_same_images_and_labels(data):
    images = opened(data).split()
    np.testing.assert_array_equal(images[:], X)
    np.testing.assert_array_equal(images.labels, Y)


def test_a_dict_gives_splits(tmp_path):
    np.save(tmp_path / "held.npy", X[20:])
    dataset = opened(
        {"train": X[:16], "validation": Lazy(X[16:20].__getitem__, 4), "test": tmp_path / "held.npy"}
    )
    assert list(dataset.splits) == ["train", "valid", "test"]
    np.testing.assert_array_equal(dataset.split("all")[:], X)


def test_a_large_object_is_read_on_demand():
    data = Lazy(lambda i: X[i % 24], 10**7)
    np.testing.assert_array_equal(opened(data).split()[[9_999_985]], X[1:2])
    assert data.reads < 200


def test_pictures_of_several_sizes_need_a_size():
    data = Lazy(lambda i: Image.fromarray(X[i]).resize((8 + i, 8 + i)))
    assert opened(data, size=(4, 4)).split()[:].shape == (24, 4, 4, 3)
    with pytest.raises(UserError, match="resize="):
        opened(data).split()[:]


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (Lazy(lambda i: np.roll(X[i], next(SHIFTS), 1)), "random"),
        (iter(X), "a length and an index"),
        ([], "no images"),
        (((X, Y), (X, Y)), "A dict gives splits"),
        ({"images": X, "labels": Y}, "train, valid or test"),
        ((X, Y[1:]), "23 labels for 24 images"),
        (Lazy(lambda i: {"a": X[i], "b": X[i]}), "images=KEY"),
        (Lazy(lambda i: X[i] if i < 20 else X[i, :4]), "Item 20"),
    ],
)
def test_mistakes_are_named(data, words):
    with pytest.raises(UserError, match=words):
        opened(data).split()[:]

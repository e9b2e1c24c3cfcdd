"""The MNIST reader of TensorFlow's tutorials and of `tf.contrib.learn`."""

from __future__ import annotations

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tf_gen.compat import tf
from tf_gen.data.downloads import PUBLISHED
from tf_gen.data.reading import open_dataset

__all__ = ["DataSet", "dense_to_one_hot", "read_data_sets"]


def dense_to_one_hot(labels_dense: np.ndarray, num_classes: int) -> np.ndarray:
    return np.eye(num_classes)[labels_dense.ravel()]


class DataSet:
    def __init__(
        self,
        images: np.ndarray,
        labels: np.ndarray,
        *,
        one_hot: bool = False,
        dtype: tf.DType = tf.float32,
        reshape: bool = True,
        seed: int | None = None,
    ) -> None:
        # The original seeds NumPy's global generator here, from the system if there is no seed.
        graph_seed, own_seed = tf.get_seed(seed)
        np.random.seed(graph_seed if seed is None else own_seed)
        if tf.as_dtype(dtype) not in (tf.uint8, tf.float32):
            raise TypeError(f"Images are uint8 or float32, not {dtype}.")
        if reshape:
            images = images.reshape(len(images), images.shape[1] * images.shape[2])
        if dtype == tf.float32:
            images = images.astype(np.float32) * np.float32(1 / 255)
        self._images, self._labels, self.num_examples = images, labels, len(images)
        self.epochs_completed = self._index_in_epoch = 0

    @property
    def images(self) -> np.ndarray:
        return self._images

    @property
    def labels(self) -> np.ndarray:
        return self._labels

    def _shuffle(self) -> None:
        order = np.random.permutation(self.num_examples)
        self._images, self._labels = self._images[order], self._labels[order]

    def _take(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        rows = slice(self._index_in_epoch, self._index_in_epoch + count)
        self._index_in_epoch += count
        return self._images[rows], self._labels[rows]

    def next_batch(self, batch_size: int, *, shuffle: bool = True) -> tuple[np.ndarray, ...]:
        if shuffle and not self.epochs_completed and not self._index_in_epoch:
            self._shuffle()
        left = self.num_examples - self._index_in_epoch
        if batch_size <= left:
            return self._take(batch_size)
        rest = self._take(left)
        self.epochs_completed, self._index_in_epoch = self.epochs_completed + 1, 0
        if shuffle:
            self._shuffle()
        return tuple(map(np.concatenate, zip(rest, self._take(batch_size - left))))


class Datasets(NamedTuple):
    train: DataSet
    validation: DataSet
    test: DataSet


def read_data_sets(
    train_dir: str,
    *,
    one_hot: bool = False,
    validation_size: int = 5000,
    source_url: str | None = None,
    **options: Any,
) -> Datasets:
    """Read MNIST from `train_dir`, after any download. `options` are dtype, reshape and seed."""
    for download in PUBLISHED["fashion_mnist" if "fashion" in (source_url or "") else "mnist"].downloads:
        download.fetch(Path(train_dir))
    data = open_dataset(train_dir)

    def part(split: str, rows: slice) -> DataSet:
        images = data.split(split)
        if split == "train" and not 0 <= validation_size <= len(images):
            raise ValueError(f"validation_size must be from 0 to {len(images)}, not {validation_size}.")
        chosen = np.arange(len(images))[rows]
        labels = np.asarray(images.labels, np.uint8)[chosen]
        return DataSet(images[chosen], dense_to_one_hot(labels, 10) if one_hot else labels, **options)

    held_out, rest = slice(validation_size), slice(validation_size, None)
    return Datasets(part("train", rest), part("train", held_out), part("test", slice(None)))

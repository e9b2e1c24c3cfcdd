"""The data sets of a Learner: whole batches, with colours as 0..255 and binary pixels as 0 or 1."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from tf_gen.data.image_set import ImageSet, shape_text
from tf_gen.data.reading import SAMPLE, open_dataset
from tf_gen.data.splits import TrainingData, for_training
from tf_gen.errors import DataError
from tf_gen.models.vae.data import adapted_sample, as_binary, open_named

_NAMED = ("celeba", "church_outdoor", "binarized-mnist")


class Batches:
    """Can be walked again and again. A last partial batch is dropped."""

    def __init__(
        self, images: ImageSet, batch_size: int, limit: int | None = None, shuffle: bool = False
    ) -> None:
        """`limit` keeps only that many batches from the start. Shuffling uses NumPy's global generator."""
        if len(images) < batch_size:
            raise DataError(
                f"A split has {len(images)} images, which is less than one batch of {batch_size}."
            )
        self._images, self.batch_size, self._shuffle = images, batch_size, shuffle
        self._count = min(len(images), limit * batch_size) if limit else len(images)

    def __len__(self) -> int:
        return self._count // self.batch_size

    def __iter__(self) -> Iterator[np.ndarray]:
        order = np.random.permutation(self._count) if self._shuffle else np.arange(self._count)
        for indices in order[: len(self) * self.batch_size].reshape(len(self), -1):
            images = self._images[indices]
            yield images // 255 if images.shape[-1] == 1 else images


def open_splits(name: str, data_dir: str, size: int) -> TrainingData:
    """One of the original's data sets, `sample`, or a path. Grey images become binary."""
    dataset = open_named(name, Path(data_dir).expanduser(), size) if name in _NAMED else open_dataset(name)
    if name == SAMPLE:
        dataset = adapted_sample(dataset, size, 3 if size == 32 else 1)
    shape = dataset.split().shape
    if shape[:2] != (size, size):
        raise DataError(f"The images of {name} are {shape_text(shape[:2])}, but img_size is {size}.")
    return for_training(as_binary(dataset) if shape[2] == 1 else dataset, valid=0)

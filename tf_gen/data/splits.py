"""Which images train, which test, and which choose the best checkpoint."""

from __future__ import annotations

import logging
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from tf_gen.data.image_set import SMALL_BYTES, Dataset, ImageSet, shape_text
from tf_gen.data.layout.labels import matched_if_possible, needed_labels
from tf_gen.data.order import generator
from tf_gen.data.stand_ins import with_stand_ins
from tf_gen.errors import DataError

log = logging.getLogger(__name__)

HOLD_OUT_SHARE, HOLD_OUT_LIMIT = 0.1, 10000
TESTING = "testing"
_BATCH = 64


@dataclass(frozen=True)
class TrainingData:
    train: ImageSet
    test: ImageSet
    # If given, it chooses the best checkpoint in place of `test`.
    valid: ImageSet | None = None
    # The splits as they were read, with their own labels and their damaged pictures in place.
    as_read: Mapping[str, ImageSet] | None = None
    # The paths of the pictures that were known to be damaged, and what is wrong with those that training meets.
    damaged: Sequence[str] = ()
    faults: list[str] = field(default_factory=list)

    @property
    def splits(self) -> dict[str, ImageSet]:
        found = {"train": self.train, "test": self.test, "valid": self.valid}
        return {name: images for name, images in found.items() if images is not None}

    @property
    def fingerprints(self) -> dict[str, str]:
        return {name: images.fingerprint for name, images in (self.as_read or self.splits).items()}

    def as_recorded(self, fingerprints: Mapping[str, str]) -> TrainingData:
        """The same data, with the fingerprints that a run has recorded if they are this data's."""
        splits = (self.as_read or self.splits).items()
        return replace(self, as_read={name: x.as_recorded(fingerprints.get(name)) or x for name, x in splits})

    def for_classes(self, names: Sequence[str] | None, count: int | None) -> TrainingData:
        """Number every split's classes as a checkpoint does, or else as the training images do."""
        own = self.train.conditions(slice(None))
        if own is not None:
            names = names or self.train.class_names
            count = count or len(names) or (own.shape[1] if own.ndim == 2 else int(own.max()) + 1)
        if not count:
            return self
        names = names or ()
        splits = {
            name: matched_if_possible(x, names, count, f"the {name}") for name, x in self.splits.items()
        }
        return replace(self, train=splits["train"], test=splits["test"], valid=splits.get("valid"))

    def read_held_out(self) -> None:
        """Meet any damage now: an evaluation cannot be saved halfway, and the fingerprints need whole files."""
        for name in self.fingerprints.keys() - {"train"}:
            images = self.splits[name]
            if images.names is not None and len(images) * math.prod(images.shape) > SMALL_BYTES:
                log.info("Checking the %s %s pictures for damage.", f"{len(images):,}", name)
                for _ in images.batches(_BATCH):
                    pass

    def count_conditions(self, needed_by: str, known: int | None = None) -> int:
        """Give the length of the label vectors, or else the count of classes."""
        if self.train.vectors is None:
            return self.count_classes(needed_by, known)
        for name, images in self.splits.items():
            if images.vectors is None:
                needed_labels(images, needed_by, f"the {name}")
        return int(self.train.vectors.shape[1])

    def count_classes(self, needed_by: str, known: int | None = None) -> int:
        """The largest training label + 1, or the `known` count of a checkpoint. Checks every split."""
        largest = {
            name: int(needed_labels(x, needed_by, f"the {name}").max()) for name, x in self.splits.items()
        }
        classes = known or largest["train"] + 1
        for name, label in largest.items():
            if label >= classes:
                source = "the checkpoint knows" if known else "the training images have"
                raise DataError(
                    f"The {name} images have label {label}, but {source} only 0 to {classes - 1}."
                )
        return classes


def held_out_rows(total: int, count: int, seed: int, purpose: str) -> tuple[np.ndarray, np.ndarray]:
    """The places of the rest, and of `count` images that the seed chooses. Both keep the order of the data."""
    order = generator(seed, purpose).permutation(total)
    return np.sort(order[count:]), np.sort(order[:count])


def test_count(total: int) -> int:
    """How many images a run holds out for testing, when the data has no split for that."""
    return min(HOLD_OUT_LIMIT, max(1, round(total * HOLD_OUT_SHARE)))


def hold_out(images: ImageSet, count: int, seed: int, purpose: str) -> tuple[ImageSet, ImageSet]:
    if not 0 < count < len(images):
        raise DataError(
            f"Cannot hold {count} of {len(images)} images out for {purpose}, and train on the rest."
        )
    log.info("Holding %d of %d images out for %s, chosen by --seed %d.", count, len(images), purpose, seed)
    rest, held = held_out_rows(len(images), count, seed, purpose)
    return images.subset(rest), images.subset(held)


def for_training(
    dataset: Dataset, seed: int, valid: int | ImageSet | None = None, holds_out: bool = True
) -> TrainingData:
    test = dataset.splits[dataset.default_split]
    train = dataset.splits.get("train") or test
    if holds_out and train is test:
        train, test = hold_out(train, test_count(len(train)), seed, TESTING)
    if isinstance(valid, int):
        train, valid = hold_out(train, valid, seed, "validation")
    for name, images in (("test", test), ("--valid", valid)):
        if images is not None and images.shape != train.shape:
            raise DataError(
                f"The training images are {shape_text(train.shape)}, but the {name} images are "
                f"{shape_text(images.shape)}. --resize and --channels make them alike."
            )
    as_read, faults = TrainingData(train, test, valid).splits, list[str]()
    valid = valid and valid.without_damaged()
    return TrainingData(
        with_stand_ins(train, faults), test.without_damaged(), valid, as_read, dataset.damaged, faults
    )

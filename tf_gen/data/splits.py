"""Which images train, which test, and which choose the best checkpoint.

A damaged training picture keeps its place in the order, and a sound one of its class stands in for it. That does
not depend on when the damage is found, so a run that stops on it resumes exactly as if it had been known all along.
"""

from __future__ import annotations

import dataclasses
import functools
import logging
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from tf_gen.data.image_set import SMALL_BYTES, Dataset, ImageSet, shape_text
from tf_gen.data.layout.labels import matched_if_possible, needed_labels
from tf_gen.data.usage import NO_KEYS, Usage, is_quick_to_key, other_rows
from tf_gen.errors import DamagedPicturesError, DataError

log = logging.getLogger(__name__)


def _candidates(images: ImageSet, index: int) -> np.ndarray:
    """The possible stand-ins for a picture: those after it, with the most alike in label and attributes first."""
    following = np.roll(np.arange(len(images)), -index)
    unlike = np.zeros(len(images), int)
    for values in images.attributes.values():
        unlike[values != values[index]] += 1
    if images.labels is not None:
        unlike[images.labels != images.labels[index]] += len(images.attributes) + 1
    if images.vectors is not None:
        unlike[(images.vectors != images.vectors[index]).any(axis=1)] += 1
    return following[np.argsort(unlike[following], kind="stable")]


def with_stand_ins(images: ImageSet, found: list[str]) -> ImageSet:
    """The images with a sound picture in place of each damaged one. New damage is added to `found`."""
    damaged = np.zeros(len(images), bool) if images.damaged is None else images.damaged.copy()

    def attempt(index: int) -> np.ndarray | None:
        try:
            return None if damaged[index] else images[[index]][0]
        except DamagedPicturesError as error:
            damaged[index] = True
            found.append(str(error))
            return None

    @functools.lru_cache(256)
    def stand_in(index: int) -> np.ndarray:
        for image in map(attempt, _candidates(images, index)):
            if image is not None:
                return image
        raise DamagedPicturesError("Every training picture is damaged.")

    def read(indices: np.ndarray) -> np.ndarray:
        try:
            if not damaged[indices].any():
                return images.read(indices)
        except DamagedPicturesError:
            pass  # The pictures are now read one by one.
        return np.stack([stand_in(i) if (image := attempt(i)) is None else image for i in indices.tolist()])

    return dataclasses.replace(images, read=read, damaged=None)


# An image's key, as a fraction of the largest, says which split it is held out for.
SHARES = {"test": (0.0, 0.1), "valid": (0.1, 0.15)}
_PURPOSES = {"test": "testing", "valid": "validation"}
# Public data sets repeat a few images between their splits. More than this share is a mistake.
CHANCE_OVERLAP = 0.01
_BATCH = 64


@dataclass(frozen=True)
class TrainingData:
    train: ImageSet
    test: ImageSet
    # These alone choose the best checkpoint.
    valid: ImageSet | None = None
    # The splits as they were read, with their own labels and their damaged pictures in place.
    as_read: Mapping[str, ImageSet] | None = None
    # The paths of the pictures that were known to be damaged, and what is wrong with those that training meets.
    damaged: Sequence[str] = ()
    faults: list[str] = field(default_factory=list)
    # The `rows` and the `keys` of the run's `Usage`.
    held_rows: Mapping[str, np.ndarray] = field(default_factory=dict)
    seen_keys: Mapping[str, np.ndarray] = field(default_factory=dict)

    @property
    def usage(self) -> Usage:
        return Usage(self.fingerprints, self.held_rows, self.seen_keys)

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
        """Check the held-out pictures for damage now, since an evaluation cannot be saved halfway."""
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


def _rows_by_content(images: ImageSet, split: str, count: int | None, earlier: Usage) -> np.ndarray:
    """Choose the images whose keys lie in the split's share, or the `count` nearest after its start.

    A set too small to have any image in the share gives up its nearest one. An image that a parent has learnt
    from is chosen only to fill a validation set of a given `count`.
    """
    if not is_quick_to_key(images):
        log.info("Reading all %s images once, to find those that are held out.", f"{len(images):,}")
    start, end = SHARES[split]
    distances = (images.keys / 2.0**64 - start) % 1
    seen = (
        earlier.has_seen(images, "train", "valid") if split == "test" else earlier.has_seen(images, "train")
    )
    distances[seen] += np.inf if count is None else 1
    if images.damaged is not None:
        distances[images.damaged] = np.inf
    if count is not None:
        rows = np.sort(np.argsort(distances, kind="stable")[:count])
    else:
        rows = np.flatnonzero((distances < end - start) | (distances == distances.min()))
    return rows[np.isfinite(distances[rows])]


class _Divider:
    """Holds images out: those that a run which resumes has recorded, or else those that their content picks."""

    def __init__(self, earlier: Usage, resumes: bool) -> None:
        self._earlier, self._resumes = earlier, resumes
        self.rows: dict[str, np.ndarray] = {}

    def hold_out(self, images: ImageSet, split: str, count: int | None = None) -> tuple[ImageSet, ImageSet]:
        """Give the rest, and the held-out images. Both keep the order of the data."""
        total, earlier = len(images), self._earlier
        rows = (
            earlier.held_rows(split, total, count)
            if self._resumes
            else _rows_by_content(images, split, count, earlier)
        )
        if not (count or 1) <= len(rows) < total:
            if self._resumes:
                raise changed_data(split)
            unseen = " that the parent model has not seen" if earlier.fingerprints and not count else ""
            raise DataError(
                f"Cannot hold {count or 'any'} of {total} images{unseen} out for {_PURPOSES[split]}, and train "
                f"on the rest (see {'--valid' if count else '--no_hold_out'})."
            )
        log.info("Holding %d of %d images out for %s.", len(rows), total, _PURPOSES[split])
        self.rows[split] = rows
        return images.subset(other_rows(total, rows)), images.subset(rows)


def changed_data(split: str) -> DataError:
    return DataError(
        f"The data has changed since the run was saved: its {split} images differ (see --data, --valid, and "
        "flags such as --resize and --labels). To go on with other data, use --init_from and another --run_dir."
    )


def validation_split(dataset: Dataset, source: str, recorded: str | None = None) -> ImageSet:
    """The images of `--valid PATH`. A run that resumes keeps those whose fingerprint it has `recorded`."""
    if recorded and (same := [x for x in dataset.splits.values() if x.as_recorded(recorded)]):
        return same[0]
    if "valid" in dataset.splits:
        return dataset.splits["valid"]
    if len(dataset.splits) > 1 or "test" in dataset.splits:
        raise DataError(
            f"--valid {source} has no validation split, only {' and '.join(dataset.splits)}, and a test set "
            "chooses nothing. Name unsplit images, or hold some training images out with --valid N."
        )
    return dataset.splits[dataset.default_split]


def _seen_keys(data: TrainingData, parent: Usage) -> dict[str, np.ndarray]:
    """The digests of the images that are trained or validated on. A large given split is not read for this."""
    assert data.as_read is not None
    keys = dict(parent.keys)
    for name, images in data.as_read.items():
        if name != "test" and (data.held_rows or is_quick_to_key(images)):
            keys[name] = np.union1d(keys.get(name, NO_KEYS), images.keys)
    return keys


def _check_apart(data: TrainingData, parent: Usage, names_valid: bool, holds_out: bool) -> None:
    """Refuse splits that were given, and that hold images which have served another purpose."""
    if names_valid and data.valid is not None:
        own = Usage(data.fingerprints, keys=data.seen_keys)
        tested = data.test.keys if is_quick_to_key(data.test) else NO_KEYS
        own = replace(own, keys={**own.keys, "test": tested})
        for split, word in (("test", "test"), ("train", "training")):
            if own.has_seen(data.valid, split).mean() > CHANCE_OVERLAP:
                raise DataError(f"--valid holds {word} images of --data. Name others, or give --valid N.")
    is_the_parents = parent.fingerprints.get("test") == data.fingerprints["test"]
    if holds_out and not is_the_parents and parent.has_seen(data.test, "train").mean() > CHANCE_OVERLAP:
        raise DataError(
            "The parent model was trained on images of this data's test split, so their score would flatter it. "
            "Give other test images, or --no_hold_out to accept that."
        )


def for_training(
    dataset: Dataset,
    valid: int | ImageSet | None = None,
    holds_out: bool = True,
    earlier: Usage | None = None,
    resumes: bool = False,
) -> TrainingData:
    """Divide a data set. `earlier` is the usage of the run's parent, or of the run itself if it `resumes`."""
    earlier, names_valid = earlier or Usage(), isinstance(valid, ImageSet)
    divider, test = _Divider(earlier, resumes), dataset.splits[dataset.default_split]
    train = dataset.splits.get("train") or test
    wants_valid = valid is None and (not resumes or "valid" in earlier.fingerprints)
    if holds_out and train is test:
        train, test = divider.hold_out(train, "test")
    # Where there is no test split, the validation split is tested on, and so may choose nothing.
    if wants_valid and dataset.splits.keys() >= {"train", "valid", "test"}:
        valid = dataset.splits["valid"]
    elif wants_valid and divider.rows and len(train) > 2:
        train, valid = divider.hold_out(train, "valid")
    elif isinstance(valid, int):
        train, valid = divider.hold_out(train, "valid", valid) if valid else (train, None)
    for name, images in (("test", test), ("validation", valid)):
        if images is not None and images.shape != train.shape:
            raise DataError(
                f"The training images are {shape_text(train.shape)}, but the {name} images are "
                f"{shape_text(images.shape)}. --resize and --channels make them alike."
            )
    as_read, faults = TrainingData(train, test, valid).splits, list[str]()
    data = TrainingData(
        with_stand_ins(train, faults),
        test.without_damaged(),
        valid and valid.without_damaged(),
        as_read,
        dataset.damaged,
        faults,
        divider.rows,
    )
    if resumes:
        return replace(data, seen_keys=earlier.keys if earlier.seed is None else _seen_keys(data, earlier))
    data = replace(data, seen_keys=_seen_keys(data, earlier))
    _check_apart(data, earlier, names_valid, holds_out)
    return data

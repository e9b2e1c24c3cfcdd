"""How stored values become class numbers, and how those are matched to a model's classes."""

from __future__ import annotations

import dataclasses
import logging
import unicodedata
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from tf_gen.data.image_set import ImageSet
from tf_gen.data.layout.report import listed
from tf_gen.errors import DataError, SettingError, did_you_mean
from tf_gen.text import printable

log = logging.getLogger(__name__)

# A conditional model has weights for every number up to the largest label.
MOST_CLASSES = 1_000_000


def as_text(value: object) -> str:
    """A stored name as printable text."""
    text = value.decode(errors="surrogateescape") if isinstance(value, bytes) else str(value)
    return printable(text.strip("\t\r\n"))


def are_numbers(names: Sequence[str]) -> bool:
    return bool(names) and all(name.isdecimal() and len(name) < 10 for name in names)


def _check_spellings(where: object, texts: Sequence[str]) -> None:
    """Refuse misspelt labels, which would become classes of their own and shift the numbers of the others."""
    names = list(dict.fromkeys(texts))
    words = [name for name in names if not are_numbers([name])]
    # Digits and letters together, as in EMNIST, are real classes.
    if len(words) == 1 < len(names) - 1 and len(words[0]) > 1:
        raise DataError(f"{where}: image {texts.index(words[0])} has the label {words[0]!r} among numbers.")
    first: dict[str, str] = {}
    for name in (name for name in names if len(name) > 1):
        other = first.setdefault(unicodedata.normalize("NFKC", name).casefold().rstrip("."), name)
        if other != name:
            raise DataError(
                f"{where}: are {other!r} and {name!r} one class? Spell them alike, or rename one."
            )


def _numbered(where: object, values: np.ndarray) -> tuple[np.ndarray, tuple[str, ...]]:
    """Make class numbers from numbers, one-hot rows or words. For words, also give each number's name."""
    if values.size == len(values):
        values = values.ravel()
    if values.ndim == 1 and values.dtype.kind in "OSU":
        texts = [unicodedata.normalize("NFC", as_text(value).strip()) for value in values.tolist()]
        if "" in texts:
            raise DataError(f"{where}: image {texts.index('')} has an empty label.")
        if are_numbers(texts):
            return np.array(list(map(int, texts)), np.int64), ()
        _check_spellings(where, texts)
        numbers = {name: number for number, name in enumerate(sorted(set(texts)))}
        return np.array([numbers[text] for text in texts], np.int64), tuple(numbers)
    if values.dtype.kind not in "biuf" or values.ndim > 2:
        raise DataError(f"{where}: labels must be one number per image, not {values.dtype} {values.shape}.")
    if values.ndim == 2:
        if not (np.isin(values, (0, 1)).all() and (values.sum(1) == 1).all()):
            raise DataError(f"{where}: labels of shape {values.shape} are neither class numbers nor one-hot.")
        values = values.argmax(1)
    real = values.astype(np.float64)
    if (wrong := ~((real >= 0) & (real < 2**31) & (np.floor(real) == real))).any():
        raise DataError(f"{where}: labels must be whole numbers from 0, and one is {real[wrong][0]:g}.")
    return values.astype(np.int64), ()


def unlabelled(images: ImageSet, fault: str | None = None) -> ImageSet:
    return dataclasses.replace(images, labels=None, vectors=None, class_names=(), label_fault=fault)


def _as_vectors(values: np.ndarray) -> np.ndarray | None:
    """Accept rows of floats, or of yes and no. Other whole numbers are more likely several kinds of class."""
    if values.ndim != 2 or values.dtype.kind not in "biuf" or not np.isfinite(values).all():
        return None
    is_multi_hot = values.shape[1] > 1 and np.isin(values, (-1, 0, 1)).all()
    return values.astype(np.float32) if is_multi_hot or (values.astype(np.float64) % 1).any() else None


def with_attribute_vectors(images: ImageSet) -> ImageSet:
    """Each image's attributes as a row of 1 and 0, in the order of their names."""
    names = sorted(images.attributes)
    if not names:
        return unlabelled(images, "--labels attributes: the images come with no table of attributes.")
    vectors = np.stack([images.attributes[name] > 0 for name in names], axis=1).astype(np.float32)
    images = unlabelled(images, "--labels attributes gives vectors, not classes.")
    return dataclasses.replace(images, vectors=vectors, class_names=tuple(names))


def labelled(images: ImageSet, where: object, given: ArrayLike, class_names: Sequence[str] = ()) -> ImageSet:
    """The images with these labels. Unusable values set `label_fault`, which matters only if labels are needed."""
    values = np.atleast_1d(given)
    values = values[0] if values.shape == (1, len(images)) else values
    if len(values) != len(images):
        raise DataError(
            f"{where} has {len(values)} labels for {len(images)} images. --labels none reads the images alone."
        )
    if values.dtype.kind == "i" and values.ndim == 1 and (values == -1).all():
        return unlabelled(images)  # Hugging Face and TFDS mark a split without labels in this way.
    try:
        labels, found = _numbered(where, values)
    except DataError as fault:
        return dataclasses.replace(unlabelled(images, str(fault)), vectors=_as_vectors(values))
    names = found or (tuple(class_names) if labels.max() < len(class_names) else ())
    return dataclasses.replace(images, labels=labels, vectors=None, class_names=names, label_fault=None)


def needed_labels(images: ImageSet, needed_by: str, which: str = "the") -> np.ndarray:
    if images.label_fault:
        raise DataError(f"{needed_by} needs labels for {which} images. {images.label_fault}")
    if images.labels is None:
        raise DataError(f"{needed_by} needs labels, and {which} images have none (see --labels).")
    if (largest := images.labels.max(initial=0)) >= MOST_CLASSES:
        raise DataError(
            f"{needed_by} needs labels, and {which} images have the label {largest:,}; the limit is "
            f"{MOST_CLASSES:,} classes. Number them from 0 (see --labels)."
        )
    return images.labels


def _normalised(name: str) -> str:
    """Normalise a class's name: macOS stores accents apart, and `prepare` pads numbers with zeros."""
    return str(int(name)) if are_numbers([name]) else unicodedata.normalize("NFC", name)


def _numbers_by_name(known: Sequence[str]) -> dict[str, int]:
    return {spell(name): number for spell in (_normalised, str) for number, name in enumerate(known)}


def numbers_of(own: Sequence[str], known: Sequence[str], count: int) -> list[int]:
    """Give each name's number among a model's `count` classes, or -1. Nothing is guessed."""
    return _renumbering(own, known, count) if known or are_numbers(own) else [-1] * len(own)


def _renumbering(own: Sequence[str], known: Sequence[str], count: int) -> list[int]:
    """Give the model's number for each of the data's classes, or -1."""
    if known and (are_numbers(known) or not are_numbers(own)):
        numbers = _numbers_by_name(known)
        return [numbers.get(name, numbers.get(_normalised(name), -1)) for name in own]
    if are_numbers(own) and (len(own) != count or max(map(int, own)) < count):
        return [int(name) if int(name) < count else -1 for name in own]
    if len(own) < count:
        raise DataError(
            f"The model has {count} classes but does not know their names, so it cannot tell which of them "
            f"the data's {len(own)} are ({listed(own)}). Give each picture its number with --labels FILE."
        )
    log.info("The model knows its classes by number only. They are taken as %s, in order.", listed(own))
    return [number if number < count else -1 for number in range(len(own))]


def _columns(count: int, names: Sequence[str]) -> str:
    return f"vectors of {count} values" + (f" ({listed(names, 12)})" if names else "")


def for_classes(images: ImageSet, known: Sequence[str], count: int, which: str = "the") -> ImageSet:
    """The images with the labels of a model that has `count` classes, whose names may be `known`."""
    own = images.class_names
    if images.vectors is not None:
        if images.vectors.shape[1] != count or (own and known and own != tuple(known)):
            raise DataError(
                f"The model takes {_columns(count, known)}, but {which} images have "
                f"{_columns(images.vectors.shape[1], own)}."
            )
        return images
    # One folder of pictures is a class only to a model that knows its name.
    if images.labels is None and len(own) == 1 and _normalised(own[0]) in _numbers_by_name(known):
        images = dataclasses.replace(images, labels=np.zeros(len(images), np.int64))
    labels = needed_labels(images, "A conditional model", which)
    if not own and are_numbers(known):
        values, places = np.unique(labels, return_inverse=True)
        if set(map(str, values)) <= _numbers_by_name(known).keys():
            own, labels = tuple(map(str, values)), places
    if not own or tuple(own) == tuple(known):
        return images
    matched = np.array(_renumbering(own, known, count))[labels]
    if (matched < 0).any():
        strange = [own[label] for label in np.unique(labels[matched < 0])]
        classes = listed(known, 12) if known else f"0 to {count - 1}"
        raise DataError(
            f"The model has no class {listed(strange)}, which {which} images have. Its classes are {classes}. "
            "--labels numbers matches by number instead."
        )
    return dataclasses.replace(images, labels=matched, class_names=tuple(known))


def matched_if_possible(images: ImageSet, known: Sequence[str], count: int, which: str) -> ImageSet:
    """Act as `for_classes`, except that classes that do not match stop only those who need labels."""
    try:
        return for_classes(images, known, count, which)
    except DataError as fault:
        return images if images.conditions(slice(0)) is None else unlabelled(images, str(fault))


def label_number(label: str, known: Sequence[str]) -> int:
    """The class that `--label` means: a name wins over a number."""
    numbers = _numbers_by_name(known)
    if (number := numbers.get(label, numbers.get(_normalised(label)))) is not None:
        return number
    if are_numbers([label.removeprefix("-")]):
        return int(label)
    if not known:
        raise SettingError(f"--label {label}: the model knows its classes by number only.")
    hint = did_you_mean(label, known) or f" It has {listed(known, 12)}."
    raise SettingError(f"--label {label}: the model has no such class.{hint}")

"""Which of some named arrays are images, which are their labels, and which split each belongs to."""

from __future__ import annotations

import collections
import functools
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from tf_gen.data.layout.axes import folded
from tf_gen.data.layout.names import (
    IMAGE_KEYS,
    LABEL_KEYS,
    MASK_WORDS,
    OTHER_KEYS,
    base_name,
    split_of_path,
    words,
)
from tf_gen.data.layout.parts import check_one_series
from tf_gen.data.layout.report import AmbiguousError, listed
from tf_gen.errors import DataError

_FEWEST_PIXELS = 16


class Array(Protocol):
    """An array in memory or in a file."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> np.dtype: ...

    def __len__(self) -> int: ...

    def __getitem__(self, rows: np.ndarray, /) -> np.ndarray: ...


@dataclass(frozen=True, eq=False)
class Entry:
    """An array of a file. `array` is None for what is no plain array, such as pickled objects or a struct."""

    file: str
    key: str
    array: Array | None
    # The only array of a file goes by the file's name too.
    is_alone: bool = False

    def __str__(self) -> str:
        return self.key or self.file

    @functools.cached_property
    def _stem(self) -> str:
        return base_name(self.file).rpartition(".")[0]

    @functools.cached_property
    def words(self) -> set[str]:
        return set(words(f"{self._stem} {self.key}" if self.is_alone else self.key or self._stem))

    @functools.cached_property
    def split(self) -> str | None:
        return split_of_path(f"{self.file}/{self.key or self._stem}")

    @property
    def shape(self) -> tuple[int, ...]:
        return () if self.array is None else self.array.shape

    @property
    def is_numeric(self) -> bool:
        return self.array is not None and self.array.dtype.kind in "biuf"

    @property
    def is_stack(self) -> bool:
        """Whether it has the axes of images. Labels of shape [N,1,1,1] do not."""
        return len(self.shape) > 2 and math.prod(self.shape[1:]) > 1

    @property
    def is_flat(self) -> bool:
        """Whether its rows could be square images."""
        return len(self.shape) == 2 and self.shape[1] >= _FEWEST_PIXELS and folded(self.shape[1]) is not None

    def is_called(self, names: set[str]) -> bool:
        return not names.isdisjoint(self.words)


def _named(entries: Sequence[Entry], wanted: str, where: str, flag: str) -> list[Entry]:
    """The arrays that a flag names. `coarse` means `y_coarse_train` too, so that one flag serves all splits."""
    found = [x for x in entries if wanted in (x.key, base_name(x.key))]
    found = found or [x for x in entries if words(wanted) and set(words(wanted)) <= x.words]
    if not found:
        raise DataError(f"{flag}: {where} has no such array. It has {listed(list(map(str, entries)), 12)}.")
    return found


def _likeness(entry: Entry) -> tuple[bool, ...]:
    """A key that sorts the likeliest images last. Shape comes first, and names choose among equals."""
    is_named, is_other = entry.is_called(IMAGE_KEYS), entry.is_called(LABEL_KEYS | MASK_WORDS)
    has_shape = entry.is_stack or (entry.is_flat and is_named and not is_other)
    is_named_by_key = is_named and not IMAGE_KEYS.isdisjoint(words(entry.key or entry.file))
    is_possible = entry.is_stack or (len(entry.shape) == 2 and entry.shape[1] >= _FEWEST_PIXELS)
    is_statistic = entry.is_called(OTHER_KEYS)
    return is_possible, not is_statistic, has_shape, not is_other, is_named_by_key, is_named


def find_images(entries: Sequence[Entry], where: str, wanted: str | None) -> list[Entry]:
    """The arrays of images: one for each split, or a series of numbered files."""
    candidates = [x for x in entries if len(x.shape) >= 2]
    if wanted:
        images = _named(
            [x for x in entries if x.array is not None], wanted, where, f"--layout images={wanted}"
        )
    elif candidates:
        best = max(map(_likeness, candidates))
        images = [x for x in candidates if _likeness(x) == best]
        # Another split's images need not be named in the same way.
        splits, shapes = {None, *(x.split for x in images)}, {x.shape[1:] for x in images}
        others = [x for x in candidates if x.split not in splits and x.shape[1:] in shapes]
        images += [
            x for x in others if _likeness(x) == max(_likeness(y) for y in others if y.split == x.split)
        ]
    elif any(x.array is None for x in entries):
        raise DataError(
            f"{where} holds pickled objects or structs, which are never loaded. Save a plain array."
        )
    else:
        found = listed([f"{x} {x.shape}" for x in entries], 12)
        raise DataError(f"{where} has no array of images; it has {found or 'nothing'}.")
    seen: dict[tuple[str, str | None], Entry] = {}
    for entry in images:
        if (other := seen.setdefault((entry.file, entry.split), entry)) is not entry:
            raise AmbiguousError(
                f"{where}: both {other} and {entry} could be the images. Choose with --layout images={other} or "
                f"--layout images={entry}, or name them train and test."
            )
    check_one_series(((x.split, x.file) for x in images), where)
    return images


class LabelFinder:
    """Finds the labels of an array of images: in its own file, or in a file of the same split and number."""

    def __init__(
        self, entries: Sequence[Entry], images: Sequence[Entry], where: str, wanted: str | None
    ) -> None:
        chosen, files = set(images), {x.file for x in images}
        others = [x for x in entries if x not in chosen]
        self._is_wanted = wanted is not None
        if wanted:
            others = _named(others, wanted, where, f"--labels :{wanted}")
        self._sizes = collections.Counter(x.split for x in images)
        self._by_place: dict[object, list[Entry]] = {}
        for entry in others:
            place = entry.file if entry.file in files else self._shard(entry)
            self._by_place.setdefault((entry.split, place), []).append(entry)

    def _shard(self, entry: Entry) -> tuple[str, ...]:
        return (
            tuple(re.findall(r"\d+", entry.file.rpartition(".")[0])) if self._sizes[entry.split] > 1 else ()
        )

    def candidates(self, images: Entry, count: int) -> list[Entry]:
        places = (images.file, self._shard(images))
        near = [x for place in places for x in self._by_place.get((images.split, place), ())]
        if self._is_wanted:
            return near
        named = [x for x in near if x.is_called(LABEL_KEYS) and not x.is_called(OTHER_KEYS)]
        # A list of the classes may be called `classes`, but it has not one entry for each image.
        fitting = [x for x in named if x.array is None or count in x.shape]
        numeric = [x for x in fitting if x.is_numeric and not x.is_stack]
        unnamed = [x for x in near if x.key == "arr_1" and x.shape == (count,)]
        return numeric or fitting or unnamed or [x for x in named if not x.is_called({"classes"})]


def class_lists(entries: Sequence[Entry]) -> list[Entry]:
    """The arrays that name the classes."""
    return [
        x
        for x in entries
        if len(x.shape) == 1
        and not x.is_numeric
        and (x.is_called({"classes"}) or (x.is_called(LABEL_KEYS) and x.is_called({"names"})))
    ]

"""Which of some named arrays are images, which are their labels, and which split each belongs to."""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tf_gen.data.layout.account import AmbiguousError, listed
from tf_gen.data.layout.names import (
    IMAGE_KEYS,
    LABEL_KEYS,
    OTHER_KEYS,
    base_name,
    split_of_path,
    words,
)
from tf_gen.data.layout.parts import check_one_series
from tf_gen.errors import DataError


@dataclass(frozen=True, eq=False)
class Entry:
    file: str
    key: str
    # None for pickled objects.
    array: Any

    def __str__(self) -> str:
        return self.key or self.file

    @functools.cached_property
    def title(self) -> str:
        """The key, or the file's name, with `trainx` and `Ytest` taken apart."""
        title = self.key or base_name(self.file).rpartition(".")[0]
        return re.sub(r"(?i)(train(ing)?|test(ing)?|valid(ation)?)", r"_\1_", title)

    @functools.cached_property
    def split(self) -> str | None:
        return split_of_path(f"{self.file}/{self.title}")

    @property
    def rank(self) -> int:
        return len(self.array.shape)

    def is_called(self, names: set[str]) -> bool:
        return not names.isdisjoint(words(self.title))

    def has_words_of(self, wanted: str) -> bool:
        """`coarse` means `y_coarse_train` too, so that one flag serves all splits."""
        return wanted == self.key or (bool(words(wanted)) and set(words(wanted)) <= set(words(self.title)))


def _named(entries: Sequence[Entry], wanted: str, where: str, flag: str) -> list[Entry]:
    found = [x for x in entries if wanted in (x.key, base_name(x.key))]
    found = found or [x for x in entries if x.has_words_of(wanted)]
    if not found:
        raise DataError(f"{flag}: {where} has no such array. It has {listed(list(map(str, entries)), 12)}.")
    return found


def image_candidates(entries: Sequence[Entry], where: str, wanted: str | None) -> list[Entry]:
    readable = [x for x in entries if x.array is not None]
    if wanted:
        return _named(readable, wanted, where, f"--layout images={wanted}")
    usable = [x for x in readable if not x.is_called(LABEL_KEYS | OTHER_KEYS)]
    return (
        [x for x in usable if x.is_called(IMAGE_KEYS) and x.rank >= 2]
        or [x for x in usable if x.rank >= 3]
        or [x for x in usable if x.rank == 2]
    )


def check_images(images: Sequence[Entry], entries: Sequence[Entry], where: str) -> None:
    if not images:
        if any(x.array is None for x in entries):
            raise DataError(f"{where} holds pickled objects, which are never loaded. Save a plain array.")
        found = listed([f"{x} {x.array.shape}" for x in entries], 12)
        raise DataError(f"{where} has no array of images; it has {found or 'nothing'}.")
    advice = "Choose with --layout images=KEY, or name them train and test."
    seen: dict[tuple[str, str | None], Entry] = {}
    for entry in images:
        if (other := seen.setdefault((entry.file, entry.split), entry)) is not entry:
            raise AmbiguousError(f"{where}: both {other} and {entry} could be the images. {advice}")
    check_one_series(((x.split, x.file) for x in images), where, advice)


class LabelFinder:
    def __init__(
        self, entries: Sequence[Entry], images: Sequence[Entry], where: str, wanted: str | None
    ) -> None:
        chosen = set(images)
        others = [x for x in entries if x not in chosen]
        self._is_wanted = wanted is not None
        if wanted:
            others = _named(others, wanted, where, f"--labels :{wanted}")
        self._sharded = {x.split for x in images if any(y.split == x.split and y is not x for y in images)}
        self._by_place: dict[object, list[Entry]] = {}
        for entry in others:
            self._by_place.setdefault(
                (entry.split, entry.file if entry.key else self._shard(entry)), []
            ).append(entry)

    def _shard(self, entry: Entry) -> tuple[str, ...]:
        return tuple(re.findall(r"\d+", entry.file)) if entry.split in self._sharded else ()

    def candidates(self, images: Entry) -> list[Entry]:
        """The arrays that could be the labels of `images`."""
        near = [
            x
            for place in (images.file, self._shard(images))
            for x in self._by_place.get((images.split, place), ())
        ]
        if self._is_wanted:
            return near
        named = [x for x in near if x.is_called(LABEL_KEYS) and not x.is_called(OTHER_KEYS)]
        # A list of the classes may be called `classes`, but it has not one entry for each image.
        fitting = [x for x in named if x.array is None or len(images.array) in x.array.shape]
        numeric = [x for x in fitting if x.array is not None and x.rank <= 2 and x.array.dtype.kind in "biuf"]
        unnamed = [
            x for x in near if x.key == "arr_1" and getattr(x.array, "shape", ()) == images.array.shape[:1]
        ]
        return numeric or fitting or unnamed or [x for x in named if not x.is_called({"classes"})]


def class_lists(entries: Sequence[Entry]) -> list[Entry]:
    """The arrays that name the classes."""
    return [
        x
        for x in entries
        if x.array is not None
        and x.rank == 1
        and x.array.dtype.kind in "OSU"
        and (x.is_called({"classes"}) or (x.is_called(LABEL_KEYS) and x.is_called({"names"})))
    ]

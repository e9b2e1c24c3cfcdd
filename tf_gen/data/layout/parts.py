"""How the files or arrays of one data set are put together as its splits."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Callable, Collection, Iterable, Sequence

import numpy as np

from tf_gen.data.image_set import ImageSet
from tf_gen.data.layout.names import ARCHIVE_SUFFIXES, HELD_OUT, SPLIT_ORDER, split_named
from tf_gen.data.layout.report import AmbiguousError
from tf_gen.errors import DataError

Part = tuple[str | None, ImageSet]
_NUMBERING = re.compile(r"-[0-9a-f]{16}|\d+")
_SHARD = re.compile(r"(?P<before>.*?)(?P<number>\d+)(?P<after>-of-(?P<count>\d+).*)")


def with_shared_classes(parts: Sequence[Part]) -> Sequence[Part]:
    """Renumber the parts that name different classes, so that a label means one thing in all of them."""
    lists = {x.class_names for _, x in parts if x.class_names and x.labels is not None}
    if len(lists) < 2:
        return parts
    numbers = {name: number for number, name in enumerate(sorted(set().union(*lists)))}

    def renumbered(images: ImageSet) -> ImageSet:
        if images.labels is None or not images.class_names:
            return images
        labels = np.array([numbers[name] for name in images.class_names])[images.labels]
        return dataclasses.replace(images, labels=labels, class_names=tuple(numbers))

    return [(split, renumbered(images)) for split, images in parts]


def gather_splits(parts: Iterable[Part]) -> dict[str, ImageSet]:
    """Join the parts of each split. Parts with no split train, unless no part has one."""
    grouped: dict[str | None, list[ImageSet]] = {}
    for split, images in with_shared_classes(list(parts)):
        grouped.setdefault(split, []).append(images)
    is_alone = len(grouped) == 1
    for vague, homes in ((None, ["train"]), (HELD_OUT, ["valid", "test"])):
        if vague in grouped:
            home = "all" if is_alone else next((name for name in homes if name not in grouped), "extra")
            grouped.setdefault(home, []).extend(grouped.pop(vague))
    return {name: ImageSet.joined(grouped[name]) for name in SPLIT_ORDER if name in grouped}


def one_folder(names: Collection[str], describe: Callable[[str], str]) -> None:
    """Refuse files of one format that lie in several folders, unless those are splits or archives."""

    def place(folder: str) -> tuple[str, ...]:
        parts = filter(None, folder.split("/"))
        return tuple(x for x in parts if not (split_named(x) or x.lower().endswith(ARCHIVE_SUFFIXES)))

    places = {place(folder): folder for folder in sorted({name.rpartition("/")[0] for name in names})}
    if len(places) > 1:
        both = " and ".join(describe(folder) for folder in list(places.values())[:2])
        raise AmbiguousError(
            f"There is a data set in each of {both}. Name the one that you mean, or add --layout skip=NAME."
        )


def check_one_series(titles: Iterable[tuple[str | None, str]], where: object) -> None:
    """Check that the files of each split are numbered shards. `titles` has the split and the name of each."""
    first: dict[str | None, str] = {}
    for split, title in titles:
        other = first.setdefault(split, title)
        if _NUMBERING.sub("", other) != _NUMBERING.sub("", title):
            raise AmbiguousError(
                f"{where}: both {other} and {title} could be the images. Name the file that you mean, or leave "
                f"one out with --layout skip={other} or --layout skip={title}."
            )


def first_gap(numbers: Collection[int], start: int) -> int:
    """The first number from `start` that is absent. The cost does not depend on how large the numbers are."""
    return next(x for x in range(start, start + len(numbers) + 1) if x not in numbers)


def check_shards(names: Iterable[str], describe: Callable[[str], str]) -> None:
    """Check that no file of a series such as `train-00001-of-00004` is missing."""
    sets: dict[tuple[str, str], dict[int, re.Match[str]]] = {}
    for found in filter(None, map(_SHARD.fullmatch, names)):
        sets.setdefault((found["before"], found["count"]), {})[int(found["number"])] = found
    for (before, count), shards in sets.items():
        if len(shards) < int(count):
            first = 1 if int(count) in shards else 0
            gap, other = first_gap(shards, first), next(iter(shards.values()))
            name = f"{before}{gap:0{len(other['number'])}d}{other['after']}"
            raise DataError(f"The shard {describe(name)} is missing.")

"""Which picture a name in a table means."""

from __future__ import annotations

import collections
import unicodedata
from collections.abc import Iterator, Sequence

import numpy as np

from tf_gen.data.layout.names import base_name, split_of_path
from tf_gen.data.picture_kinds import SUFFIXES
from tf_gen.errors import DataError
from tf_gen.text import printable


def is_picture_name(cell: str) -> bool:
    return cell.lower().endswith(SUFFIXES)


def _spelt(name: str) -> str:
    return "/" + unicodedata.normalize("NFKC", printable(name)).replace("\\", "/").removeprefix("./").lstrip(
        "/"
    )


def _loose(name: str) -> str:
    return (name.rpartition(".")[0] if is_picture_name(name) else name).casefold()


def _stem(path: str) -> str:
    """A spreadsheet drops the zeros before a number."""
    stem = base_name(_loose(path))
    return stem.lstrip("0") or "0" if stem.isdecimal() else stem


def _endings(path: str) -> Iterator[str]:
    """`/a/b.png`, then `/b.png`."""
    return (path[index:] for index, character in enumerate(path) if character == "/")


class _Namesakes:
    """The pictures that share a stem with others, indexed so that no look-up goes through them all."""

    def __init__(self) -> None:
        self._whole, self._exact, self._loose = (
            collections.defaultdict[str, list[int]](list) for _ in range(3)
        )

    def add(self, index: int, path: str) -> None:
        self._whole[path].append(index)
        for ending in _endings(path):
            self._exact[ending].append(index)
            self._loose[_loose(ending)].append(index)

    def called(self, name: str) -> list[int]:
        longer_name = next((self._whole[x] for x in _endings(name) if x in self._whole), None)
        return (
            self._whole.get(name) or self._exact.get(name) or longer_name or self._loose.get(_loose(name), [])
        )


def match_names(
    names: Sequence[str], pictures: Sequence[str], where: str, strictly: bool = False
) -> np.ndarray:
    """The index of the picture that each name means, or -1.

    Folders, the extension and case count only where they tell two pictures apart. With `strictly`, a name in
    one split's folder never means a picture in another's.
    """
    paths, by_stem, namesakes = list(map(_spelt, pictures)), collections.defaultdict(list), _Namesakes()
    for index, path in enumerate(paths):
        by_stem[_stem(path)].append(index)
    for index in (index for indices in by_stem.values() if indices[1:2] for index in indices):
        namesakes.add(index, paths[index])
    found = np.full(len(names), -1)
    for row, name in enumerate(map(_spelt, names)):
        chosen = by_stem.get(_stem(name), [])
        if len(chosen) > 1:
            chosen = namesakes.called(name) or chosen
        if strictly and chosen and name.count("/") > 1:
            own, other = (split_of_path(x.rpartition("/")[0]) for x in (name, paths[chosen[0]]))
            chosen = [] if own and other and own != other else chosen
        if len(chosen) > 1:
            raise DataError(f"{where}: {names[row]} could be {pictures[chosen[0]]} or {pictures[chosen[1]]}.")
        found[row] = chosen[0] if chosen else -1
    return found

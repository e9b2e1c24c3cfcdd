"""What the readers share."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable

import numpy as np

from tf_gen.data.extents import Extent
from tf_gen.data.files import Files
from tf_gen.data.image_set import shape_text
from tf_gen.data.layout.names import base_name, natural_key, split_of_path
from tf_gen.data.layout.parts import check_shards, one_folder
from tf_gen.data.options import MAX_PIXELS
from tf_gen.errors import DataError


def check_pixel_count(name: object, shape: Iterable[int]) -> None:
    shape = tuple(shape)
    if not 0 < math.prod(shape[:2]) <= MAX_PIXELS or min(shape) < 1:
        raise DataError(f"{name} claims images of {shape_text(shape)}; the limit is {MAX_PIXELS:,} pixels.")


def check_size(name: object, claimed: int, actual: int) -> None:
    if claimed > actual:
        raise DataError(f"{name} is truncated: it should hold {claimed:,} bytes of data, and has {actual:,}.")
    if claimed < actual:
        raise DataError(f"{name} holds more than the {claimed:,} bytes of data that its header announces.")


def without_copies(files: Files, names: Iterable[str]) -> list[str]:
    """Kaggle unpacks many files twice, once into a folder of their own name. The shallowest copy is kept."""
    kept: dict[tuple[str | None, str], list[str]] = {}
    for name in sorted(names, key=lambda name: name.count("/")):
        namesakes = kept.setdefault((split_of_path(name), re.sub(r"[\W_]", "", base_name(name))), [])
        if not any(
            files.head(x) == files.head(name) and files.read(x) == files.read(name) for x in namesakes
        ):
            namesakes.append(name)
    return [name for namesakes in kept.values() for name in namesakes]


def one_data_set(files: Files, names: Iterable[str]) -> list[str]:
    """The files in their order, once it is certain that they are all of one data set."""
    names = sorted(without_copies(files, names), key=natural_key)
    one_folder(names, files.describe)
    if not files.is_lone:
        check_shards(names, files.describe)
    return names


class StoredArray:
    """An array in a file, read by rows. Unlike a memory map, it leaves nothing resident."""

    def __init__(self, extent: Extent, start: int, dtype: np.dtype, shape: tuple[int, ...]) -> None:
        self._extent, self._start, self.dtype, self.shape = extent, start, dtype, shape

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, indices: np.ndarray) -> np.ndarray:
        rows = np.empty((len(indices), *self.shape[1:]), self.dtype)
        row_bytes = self.dtype.itemsize * math.prod(self.shape[1:])
        breaks = [0, *(np.flatnonzero(np.diff(indices) != 1) + 1), len(indices)]
        with open(self._extent.path, "rb") as file:
            for first, end in zip(breaks, breaks[1:] if len(indices) else ()):
                file.seek(self._extent.offset + self._start + int(indices[first]) * row_bytes)
                if file.readinto(rows[first:end].data) != (end - first) * row_bytes:
                    raise DataError(f"{self._extent.path} was cut short while it was being read.")
        return rows

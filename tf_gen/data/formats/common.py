"""What the readers share: checks of sizes, arrays in files, and the columns that come with images."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from tf_gen.data.extents import Extent
from tf_gen.data.files import Files
from tf_gen.data.image_set import ImageSet, shape_text
from tf_gen.data.layout.names import MASK_WORDS, base_name, natural_key, split_named, split_of_path, words
from tf_gen.data.layout.parts import Part, check_shards, one_folder
from tf_gen.data.layout.report import AmbiguousError, either, listed
from tf_gen.data.options import MAX_PIXELS, Layout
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


def one_data_set(
    files: Files, names: Iterable[str], content: Callable[[str], bytes] | None = None
) -> list[str]:
    """Sort the files of a data set, and check that they are complete and all of one set.

    Kaggle unpacks many files twice, once into a folder of their own name. The shallowest copy is kept.
    """
    kept, read = dict[tuple[str | None, str], list[str]](), content or files.read
    for name in sorted(names, key=lambda name: (name.count("/"), name.endswith(".gz"))):
        spelling = re.sub(r"\.gz$|[\W_]", "", base_name(name))
        namesakes = kept.setdefault((split_of_path(name), spelling), [])
        if not any(read(other) == read(name) for other in namesakes):
            namesakes.append(name)
            one_folder(namesakes, files.describe)
    names = sorted((name for namesakes in kept.values() for name in namesakes), key=natural_key)
    one_folder(names, files.describe)
    if not files.is_lone:
        check_shards(names, files.describe)
    return names


def column_called(where: str, columns: Sequence[str], wanted: str, flag: str) -> str:
    if wanted not in columns:
        raise DataError(f"{flag}{wanted}: {where} has only {listed(columns, 12) or 'images'}.")
    return wanted


def image_column(where: str, columns: Sequence[str], fitting: Sequence[str], layout: Layout) -> str | None:
    """The column of images. `fitting` are those that hold pictures, among which a mask loses by its name."""
    if layout.images:
        return column_called(where, columns, layout.images, "--layout images=")
    fitting = [x for x in fitting if MASK_WORDS.isdisjoint(words(x))] or fitting
    if fitting[1:]:
        flags = either("--layout", (f"images={column}" for column in fitting))
        raise AmbiguousError(f"{where}: each of {listed(fitting)} could be the images. Choose with {flags}.")
    return fitting[0] if fitting else None


def split_by_column(images: ImageSet, cells: Sequence[str]) -> list[Part] | None:
    """Split images by a column of words such as train and test. None if some word names no split."""
    # FER2013 validates on what it calls PublicTest.
    named = {cell: "valid" if cell == "PublicTest" else split_named(cell) for cell in set(cells)}
    if not all(named.values()):
        return None
    splits = np.array([named[cell] for cell in cells])
    return [(str(split), images.subset(np.flatnonzero(splits == split))) for split in np.unique(splits)]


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
        if not len(indices):
            return rows
        with self._extent.opened() as file:
            for first, end in itertools.pairwise(breaks):
                file.seek(self._extent.offset + self._start + int(indices[first]) * row_bytes)
                file.readinto(rows[first:end].data)
        return rows


class Cells(Files):
    """Encoded pictures that lie inside records or rows. Each is named by its file and its row, as in `a#7`."""

    def __init__(self, files: Files) -> None:
        super().__init__(files.root, ())
        self._spans: dict[str, tuple[Extent, np.ndarray, np.ndarray]] = {}

    def add(self, name: str, extent: Extent, starts: np.ndarray, sizes: np.ndarray) -> list[str]:
        self._spans[name] = (extent, starts, sizes)
        names = [f"{name}#{row}" for row in range(len(starts))]
        self.names += names
        return names

    def member(self, name: str) -> Extent:
        file, _, row = name.rpartition("#")
        extent, starts, sizes = self._spans[file]
        return extent.part(int(starts[int(row)]), int(sizes[int(row)]))

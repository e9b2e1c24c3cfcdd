"""CSV files with an image in each row, as Kaggle has them: a column for each pixel, or one for them all."""

from __future__ import annotations

import collections
import csv
import itertools
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tf_gen.data.files import Files, expanded, reading
from tf_gen.data.formats.common import one_data_set
from tf_gen.data.formats.pictures import picture_names
from tf_gen.data.formats.pixels import image_sets
from tf_gen.data.image_set import Dataset, ImageSet
from tf_gen.data.layout.account import Account, AmbiguousError, listed
from tf_gen.data.layout.labels import labelled, unlabelled
from tf_gen.data.layout.names import (
    FILE_HEADERS,
    LABEL_HEADERS,
    SPLIT_HEADERS,
    header_among,
    is_row_number,
    natural_key,
    split_named,
    split_of_path,
)
from tf_gen.data.layout.parts import Part, check_one_series, gather_splits
from tf_gen.data.options import NONE, ReadOptions
from tf_gen.data.tables import Row, lines_of, number_in, rows_in
from tf_gen.errors import DataError

_SUFFIXES = (".csv", ".tsv", ".csv.gz")
_FEWEST_PIXELS = 16
# A title and a header fit into this many bytes and rows.
_HEAD_BYTES, _HEAD_ROWS = 1 << 22, 8
_PIXEL_HEADER = re.compile(r"(?i)pixel|^\d+x\d+$")


@dataclass(frozen=True)
class _Sheet:
    pixels: np.ndarray
    # The other columns, by their headers.
    others: dict[str, list[str]]


def _count_numbers(cells: Sequence[str]) -> int:
    return sum(not math.isnan(number_in(word)) for cell in cells for word in cell.split())


def _first_rows(lines: Sequence[str]) -> tuple[str, list[Row]]:
    """The delimiter, and the first rows without any title."""
    found = {x: list(itertools.islice(rows_in(lines, x), _HEAD_ROWS)) for x in ";\t|,"}

    def fit(delimiter: str) -> tuple[int, int]:
        """The most rows of one width, and then the most cells that are one number each."""
        rows = [cells for _, cells in found[delimiter]]
        widths = collections.Counter(len(cells) for cells in rows if cells[1:])
        numbers = sum(not math.isnan(number_in(cell)) for cells in rows for cell in cells)
        return max(widths.values(), default=0), numbers

    delimiter = max(found, key=fit)
    rows = found[delimiter]
    start = next((i for i, (_, cells) in enumerate(rows) if _count_numbers(cells) >= _FEWEST_PIXELS), None)
    if start is None:
        return delimiter, []
    has_header = (
        start > 0 and len(rows[start - 1][1]) >= len(rows[start][1]) - 1 and len(rows[start - 1][1]) > 1
    )
    is_packed = start > 0 and len(rows[start][1]) == 1
    return delimiter, rows[start - (has_header or is_packed) :]


def _is_header(cells: Sequence[str]) -> bool:
    """pandas numbers the columns that have no names."""
    numbers = [number_in(cell) for cell in cells if cell and _count_numbers([cell])]
    is_count = len(numbers) >= _FEWEST_PIXELS and numbers[0] in (0, 1) and bool((np.diff(numbers) == 1).all())
    return is_count or _count_numbers(cells) < _FEWEST_PIXELS


def _is_image_size(count: int) -> bool:
    return any(channels * math.isqrt(count // channels) ** 2 == count for channels in (1, 3))


def _label_place(where: str, rows: Sequence[Row], options: ReadOptions) -> int | None:
    """Without a header, a row may have one value more than an image. A pixel resembles its neighbour."""
    width, size = len(rows[0][1]), options.layout.size
    if options.label_key and options.label_key.isdecimal() and int(options.label_key) < width:
        return int(options.label_key)
    if width % math.prod(size) == 0 if size else _is_image_size(width) or not _is_image_size(width - 1):
        return None
    ends = np.array(
        [[number_in(cells[i]) for i in (0, 1, -2, -1)] for _, cells in rows if len(cells) == width]
    )
    first, last = (np.nan_to_num(np.abs(ends[:, i] - ends[:, i + 1]).mean(), nan=np.inf) for i in (0, 2))
    if max(first, last) > 3 * min(first, last):
        return 0 if first > last else width - 1
    raise AmbiguousError(
        f"{where} has no header, and its first or its last column could be the label. "
        f"Say which with --labels :0 or --labels :{width - 1}."
    )


def _pixel_columns(where: str, header: Sequence[str], first: Sequence[str]) -> list[int]:
    if packed := [i for i, cell in enumerate(first) if _count_numbers([cell]) >= _FEWEST_PIXELS]:
        return packed[:1]
    patterns = [re.sub(r"\d+", "0", name) for name in header]
    counts = collections.Counter(patterns)
    families = [pattern for pattern, count in counts.items() if count >= _FEWEST_PIXELS]
    if not families:
        raise DataError(f"{where} has no columns of pixels, such as pixel0, pixel1 and so on.")
    columns = [index for index, pattern in enumerate(patterns) if pattern in families]
    # A tool that sorts columns by name puts pixel10 before pixel2.
    is_counted = len(families) == 1 and families[0].count("0") == 1
    return sorted(columns, key=lambda index: natural_key(header[index])) if is_counted else columns


def _values(where: str, line: int, cells: list[str]) -> np.ndarray:
    try:
        values = np.array(cells, np.float32)
    except ValueError:
        values = np.array(list(map(number_in, cells)), np.float32)
    if not np.isfinite(values).all():
        raise DataError(f"{where}, line {line}: {cells[np.argmin(np.isfinite(values))]!r} is not a pixel.")
    are_bytes = values.min() >= 0 and values.max() <= 255 and not (values % 1).any()
    return values.astype(np.uint8) if are_bytes else values


def _parse(where: str, lines: Sequence[str], options: ReadOptions) -> _Sheet:
    delimiter, top = _first_rows(lines)
    has_header = _is_header(top[0][1])
    start = top[0][0] + has_header

    def rows() -> itertools.dropwhile[Row]:
        return itertools.dropwhile(lambda row: row[0] < start, rows_in(lines, delimiter))

    sample = list(itertools.islice(rows(), 256))
    if not sample:
        raise DataError(f"{where} has a header and no rows.")
    width = len(sample[0][1])
    if has_header:
        header = [""] * (width - len(top[0][1])) + top[0][1]
        columns = _pixel_columns(where, header, sample[0][1])
    else:
        header = list(map(str, range(width)))
        place = _label_place(where, sample, options)
        columns = [index for index in range(width) if index != place]
    others: dict[int, list[str]] = {index: [] for index in sorted(set(range(len(header))) - set(columns))}
    images: list[np.ndarray] = []
    for line, cells in rows():
        if len(cells) == 1 and cells[0].startswith("#"):
            continue
        if not columns[-1] < len(cells) <= len(header):
            raise DataError(
                f"{where}, line {line}: {len(cells)} cells, but the table has {len(header)} columns."
            )
        images.append(
            _values(where, line, [cells[i] for i in columns] if columns[1:] else cells[columns[0]].split())
        )
        if len(images[-1]) != len(images[0]):
            raise DataError(
                f"{where}, line {line}: {len(images[-1])} pixels, but other rows have {len(images[0])}."
            )
        for index, column in others.items():
            column.append(cells[index] if index < len(cells) else "")
    return _Sheet(np.stack(images), {header[index]: column for index, column in others.items()})


def _parts(where: str, name: str, sheet: _Sheet, images: ImageSet, options: ReadOptions) -> list[Part]:
    others, wanted = sheet.others, options.label_key
    if wanted and wanted not in others:
        raise DataError(
            f"--labels :{wanted}: beside its pixels, {where} has {listed(list(others)) or 'nothing'}."
        )
    usage = header_among(others, SPLIT_HEADERS)
    spare = [x for x in others if not (x == usage or is_row_number(x) or header_among([x], FILE_HEADERS))]
    column = wanted or header_among(others, LABEL_HEADERS) or (spare[0] if len(spare) == 1 else None)
    if column and options.labels != NONE:
        numbers = np.array(list(map(number_in, others[column])))
        images = labelled(
            images, f"{where}, column {column}", others[column] if np.isnan(numbers).any() else numbers
        )
    elif spare:
        images = unlabelled(
            images, f"{where}: choose the labels among {listed(spare)} with --labels :COLUMN."
        )
    # FER2013 validates on what it calls PublicTest.
    named = {x: "valid" if x == "PublicTest" else split_named(x) for x in others.get(usage or "", ())}
    if not usage or not all(named.values()):
        return [(split_of_path(name), images)]
    splits = np.array([named[cell] for cell in others[usage]])
    return [(str(split), images.subset(np.flatnonzero(splits == split))) for split in np.unique(splits)]


def _holds_pixels(files: Files, name: str, beside_pictures: bool) -> bool:
    try:
        with reading(name, csv.Error, OSError):
            head = expanded(files.extent(name).read(0, _HEAD_BYTES)).read(_HEAD_BYTES)
            rows = _first_rows(lines_of(name, head)[: 4 * _HEAD_ROWS])[1]
    except DataError:
        return False
    # A table of many attributes is as wide, so beside pictures the header must speak of pixels.
    return bool(rows) and (not beside_pictures or any(map(_PIXEL_HEADER.search, rows[0][1])))


def read(files: Files, options: ReadOptions, account: Account) -> Dataset | None:
    names = [name for name in files.names if name.lower().endswith(_SUFFIXES)]
    beside = len(picture_names(files)) if names else 0
    # Many tables beside pictures belong to them, one each.
    names = [
        name for name in names[: _HEAD_ROWS if beside else None] if _holds_pixels(files, name, beside > 0)
    ]
    if not names:
        return None
    names, sheets = one_data_set(files, names), []
    check_one_series(((split_of_path(x), x) for x in names), files, "Name the file that you mean.")
    for name in names:
        with reading(where := files.describe(name), csv.Error):
            sheets.append(_parse(where, lines_of(where, expanded(files.read(name)).read()), options))
    if sum(len(sheet.pixels) for sheet in sheets) <= beside:
        return None
    kind = np.result_type(*(sheet.pixels for sheet in sheets))
    arrays = [sheet.pixels.astype(kind, copy=False) for sheet in sheets]
    sets = image_sets(where if len(names) == 1 else str(files), arrays, options, account)
    parts = (
        part for x, y, z in zip(names, sheets, sets) for part in _parts(files.describe(x), x, y, z, options)
    )
    return Dataset(gather_splits(parts), "a table of pixels")

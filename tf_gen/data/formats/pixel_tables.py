"""Text tables with an image in each row: Kaggle's CSV files, and the .amat files of binarised MNIST."""

from __future__ import annotations

import collections
import re
from collections.abc import Sequence

import numpy as np

from tf_gen.data.files import Files
from tf_gen.data.formats.common import column_called, one_data_set, split_by_column
from tf_gen.data.formats.pixels import emnist_context, image_sets
from tf_gen.data.image_set import Dataset, ImageSet
from tf_gen.data.layout.axes import folded
from tf_gen.data.layout.labels import labelled, unlabelled
from tf_gen.data.layout.names import (
    FILE_HEADERS,
    LABEL_HEADERS,
    SPLIT_HEADERS,
    header_among,
    is_row_number,
    natural_key,
    split_of_path,
    stem,
)
from tf_gen.data.layout.parts import Part, check_one_series, gather_splits
from tf_gen.data.layout.report import AmbiguousError, ReadReport, listed
from tf_gen.data.options import NONE, ReadOptions
from tf_gen.data.tables import Grid, count_numbers, number_in, typed
from tf_gen.errors import DataError

_SUFFIXES = (".csv", ".tsv", ".csv.gz", ".amat")
_FEWEST_PIXELS = 16
# A title, a header and some rows fit into this many bytes.
_HEAD_BYTES = 1 << 22
_MANY_NUMBERS = re.compile(rb"([,;| \t][-\d.e]{1,24}){15}")
_PIXEL_HEADER = re.compile(r"(?i)pixel|^\d+x\d+$")


def _holds_pixels(files: Files, name: str, has_rivals: bool) -> bool:
    if name.lower().endswith(".amat"):
        return True
    content = files.content(name) if name.lower().endswith(".gz") else files.extent(name)
    head = content.read(0, _HEAD_BYTES)
    try:
        grid = Grid(name, head, is_cut=content.size > _HEAD_BYTES)
    except DataError:
        # `read` names the fault of a table of pixels. That of any other is for whoever needs its labels.
        return files.is_lone or (not has_rivals and bool(_MANY_NUMBERS.search(head)))
    # A table of many attributes is as wide, so beside other images the header must speak of pixels.
    is_named = any(map(_PIXEL_HEADER.search, grid.header or ()))
    return count_numbers(grid.first) >= _FEWEST_PIXELS and (is_named or not has_rivals)


def find(files: Files, rivals: Sequence[str]) -> list[str]:
    names = [name for name in files.names if name.lower().endswith(_SUFFIXES)]
    stems = set(map(stem, rivals)) if names and rivals[1:] else set()
    return [name for name in names if stem(name) not in stems and _holds_pixels(files, name, bool(rivals))]


def _label_place(grid: Grid, options: ReadOptions) -> int | None:
    """The column of labels in a table without a header, if a row has one value more than an image."""
    width, size = len(grid.first), options.layout.size
    if options.label_key and options.label_key.isdecimal() and int(options.label_key) < width:
        return int(options.label_key)
    if folded(width, size) or not folded(width - 1, size):
        return None
    if grid.where.lower().endswith(".amat"):
        return width - 1
    raise AmbiguousError(
        f"{grid.where} has no header, and its first or its last column could be the label. "
        f"Say which with --labels :0 or --labels :{width - 1}."
    )


def _pixel_columns(grid: Grid, options: ReadOptions) -> list[int]:
    if packed := [i for i, cell in enumerate(grid.first) if count_numbers([cell]) >= _FEWEST_PIXELS]:
        if options.layout.images:
            return [
                grid.names.index(
                    column_called(grid.where, grid.names, options.layout.images, "--layout images=")
                )
            ]
        return packed[:1]
    if grid.header is None:
        place = _label_place(grid, options)
        return [index for index in range(len(grid.first)) if index != place]
    header = grid.header
    patterns = [re.sub(r"\d+", "0", name) for name in header]
    families = [x for x, count in collections.Counter(patterns).items() if x and count >= _FEWEST_PIXELS]
    if not families:
        raise DataError(f"{grid.where} has no columns of pixels, such as pixel0, pixel1 and so on.")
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
    are_bytes = len(values) and values.min() >= 0 and values.max() <= 255 and not (values % 1).any()
    return values.astype(np.uint8) if are_bytes else values


def _parse(grid: Grid, options: ReadOptions) -> tuple[np.ndarray, dict[str, list[str]]]:
    """The pixels, and by their names the other columns that are not empty."""
    where, columns = grid.where, _pixel_columns(grid, options)
    others: dict[int, list[str]] = {index: [] for index in sorted(set(range(len(grid.names))) - set(columns))}
    images: list[np.ndarray] = []
    for line, cells in grid.rows():
        pixels = [cells[index] for index in columns] if columns[1:] else cells[columns[0]].split()
        images.append(_values(where, line, pixels))
        if len(images[-1]) != len(images[0]):
            raise DataError(
                f"{where}, line {line}: {len(images[-1])} pixels, but other rows have {len(images[0])}."
            )
        for index, column in others.items():
            column.append(cells[index])
    return np.stack(images), {grid.names[index]: column for index, column in others.items() if any(column)}


def _parts(
    files: Files,
    name: str,
    others: dict[str, list[str]],
    images: ImageSet,
    options: ReadOptions,
    report: ReadReport,
) -> list[Part]:
    where, usage = files.describe(name), header_among(others, SPLIT_HEADERS)
    spare = [x for x in others if not (x == usage or is_row_number(x) or header_among([x], FILE_HEADERS))]
    label = header_among(others, LABEL_HEADERS) or (spare[0] if len(spare) == 1 else None)
    if options.label_key:
        label = column_called(where, list(others), options.label_key, "--labels :")
    if label and options.labels != NONE:
        images = labelled(images, f"{where}, column {label}", typed(others[label]))
    elif spare:
        images = unlabelled(
            images, f"{where}: choose the labels among {listed(spare)} with --labels :COLUMN."
        )
    parts = split_by_column(images, others[usage]) if usage and not options.layout.is_unsplit else None
    report.used.add(name)
    report.leave_out(name, (x for x in others if x not in (label, parts and usage)))
    return parts or [(split_of_path(name), images)]


def read(files: Files, names: Sequence[str], options: ReadOptions, report: ReadReport) -> Dataset:
    names, parsed = one_data_set(files, names), []
    check_one_series(((split_of_path(x), x) for x in names), files)
    for name in names:
        grid = Grid.of(files.describe(name), files.content(name))
        parsed.append(_parse(grid, options))
        report.notes += grid.notes
    kind = np.result_type(*(pixels for pixels, _ in parsed))
    arrays = [pixels.astype(kind, copy=False) for pixels, _ in parsed]
    where = files.describe(names[0]) if len(names) == 1 else str(files)
    sets = image_sets(where, arrays, options, report, emnist_context(names, options.layout))
    tables = zip(names, parsed, sets)
    parts = (part for x, (_, others), y in tables for part in _parts(files, x, others, y, options, report))
    return Dataset(gather_splits(parts), "a table of pixels")

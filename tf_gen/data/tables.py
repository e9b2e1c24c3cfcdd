"""Text tables with one row per picture: CelebA's lists, Kaggle's CSV, or what a spreadsheet saves."""

from __future__ import annotations

import array
import collections
import csv
import itertools
import math
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from tf_gen.data.files import reading, refuse_non_data
from tf_gen.data.formats.common import base_name
from tf_gen.data.formats.pictures import SUFFIXES
from tf_gen.errors import DataError

YES_OR_NO = {"true": 1, "yes": 1, "y": 1, "false": 0, "no": 0, "n": 0}
SPLIT_NUMBERS = {"train": 0, "training": 0, "valid": 1, "val": 1, "validation": 1, "test": 2, "testing": 2}
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
# None is any run of white space.
_DELIMITERS = (",", ";", "\t", "|", None)
_SURVEYED = 64
_NUMBER = re.compile(r"[+-]?(\d+([.,]\d*)?|[.,]\d+)([eE][+-]?\d+)?")
# A line's number, and its cells without the empty ones at the end.
Row = tuple[int, list[str]]


@dataclass(frozen=True, eq=False)
class Table:
    where: str
    files: Sequence[str]
    lines: Sequence[int]
    # The other columns, as indices into `spellings`: CelebA's eight million cells are two strings.
    columns: Mapping[str, np.ndarray]
    spellings: Sequence[str]
    notes: Sequence[str]

    def numbers(self, column: str, words: Mapping[str, int] | None = None) -> np.ndarray:
        """NaN for a cell that is neither a number nor one of `words`."""
        used = np.flatnonzero(np.bincount(self.columns[column]))
        values = np.empty(used[-1] + 1)
        values[used] = [_number(self.spellings[code], words or {}) for code in used.tolist()]
        return values[self.columns[column]]

    def fault(self, column: str, wrong: np.ndarray, wanted: str) -> DataError:
        row = int(np.argmax(wrong))
        cell = self.spellings[self.columns[column][row]]
        found = repr(cell) if cell else "empty"
        return DataError(f"{self.where}, line {self.lines[row]}: column {column} is {found}; {wanted}.")

    def rows_of(self, pictures: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        """Each picture's row, or -1; and the rows that have no picture."""
        found = match_names(self.files, pictures, self.where)
        present, rows = np.flatnonzero(found >= 0), np.full(len(pictures), -1)
        rows[found[present]] = present
        for row in present[rows[found[present]] != present]:
            other = rows[found[row]]
            if any(codes[row] != codes[other] for codes in self.columns.values()):
                raise DataError(
                    f"{self.where}: lines {self.lines[row]} and {self.lines[other]} disagree about "
                    f"{pictures[found[row]]}."
                )
        return rows, np.flatnonzero(found < 0)


def match_names(names: Sequence[str], pictures: Sequence[str], where: str) -> np.ndarray:
    """The index of the picture that each name means, or -1.

    Folders, the extension and case count only where they tell two pictures apart.
    """

    def spelt(name: str) -> str:
        return "/" + unicodedata.normalize("NFKC", name).replace("\\", "/").removeprefix("./").lstrip("/")

    def loose(name: str) -> str:
        return (name.rpartition(".")[0] if _is_picture(name) else name).casefold()

    paths, by_stem = [spelt(picture) for picture in pictures], collections.defaultdict(list)
    for index, path in enumerate(paths):
        by_stem[base_name(loose(path))].append(index)
    found = np.full(len(names), -1)
    for row, name in enumerate(map(spelt, names)):
        chosen = by_stem.get(base_name(loose(name)), [])
        if len(chosen) > 1:
            chosen = (
                [x for x in chosen if paths[x] == name]
                or [x for x in chosen if paths[x].endswith(name) or name.endswith(paths[x])]
                or [x for x in chosen if loose(paths[x]).endswith(loose(name))]
                or chosen
            )
        if len(chosen) > 1:
            raise DataError(f"{where}: {names[row]} could be {pictures[chosen[0]]} or {pictures[chosen[1]]}.")
        found[row] = chosen[0] if chosen else -1
    return found


def _is_picture(cell: str) -> bool:
    return cell.lower().endswith(SUFFIXES)


def _number(cell: str, words: Mapping[str, int]) -> float:
    cell = unicodedata.normalize("NFKC", cell).replace("\N{MINUS SIGN}", "-").lower()
    return float(cell.replace(",", ".")) if _NUMBER.fullmatch(cell) else words.get(cell, math.nan)


def _count_values(cells: Iterable[str]) -> int:
    return sum(not math.isnan(_number(cell, YES_OR_NO | SPLIT_NUMBERS)) for cell in cells)


def _split_at_spaces(line: str) -> list[str]:
    cells = line.split()
    if cells and not _is_picture(cells[0]):  # perhaps a file name with spaces in it
        end = next((index for index, cell in enumerate(cells) if _is_picture(cell.rstrip('"'))), 0)
        if end and not (end == 1 and cells[0].isdigit() and _count_values(cells[2:]) == 0):
            name, cells = line.strip().rsplit(None, len(cells) - end - 1)[0], cells[end:]
            cells[0] = name
        cells = [cell.strip('"') for cell in cells]
    return cells


def _rows(lines: Sequence[str], delimiter: str | None) -> Iterator[Row]:
    reader = csv.reader(lines, delimiter=delimiter or " ", skipinitialspace=True)
    numbered = (
        ((reader.line_num, list(map(str.strip, cells))) for cells in reader)
        if delimiter
        else enumerate(map(_split_at_spaces, lines), 1)
    )
    for number, cells in numbered:
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            yield number, cells


def _survey(lines: Sequence[str], delimiter: str | None) -> list[Row]:
    return list(itertools.islice(_rows(lines, delimiter), _SURVEYED))


def _fit(rows: list[Row]) -> tuple[int, int]:
    """How well a delimiter does: the file names that it sets apart, then the values."""
    split = [cells for _, cells in rows if len(cells) > 1]
    return sum(any(map(_is_picture, cells)) for cells in split), sum(map(_count_values, split))


def _first_data_row(rows: list[Row]) -> int | None:
    with_files = [index for index, (_, cells) in enumerate(rows) if any(map(_is_picture, cells))]
    widths = collections.Counter(len(cells) for _, cells in rows if _count_values(cells[1:]))
    width = max(widths, key=lambda length: (widths[length], length), default=0)
    if with_files:
        # A title may mention a file, but it has no values.
        start = next((x for x in with_files if _count_values(rows[x][1])), None)
        return start if start is None or with_files[0] == 0 else with_files[0]
    return next(
        (x for x, (_, cells) in enumerate(rows) if len(cells) == width and _count_values(cells[1:])), None
    )


def _column_names(
    where: str, above: list[Row], width: int, file_column: int, may_be_wider: bool, notes: list[str]
) -> list[str]:
    """Without a header, the columns of values are numbered from 0."""
    for _, cells in reversed(above):
        names = [cell.lstrip("'") for cell in cells]
        if len(names) == width - 1 and file_column == 0 and names[0]:
            names.insert(0, "")  # as in CelebA, the column of files has no name
        if len(names) == width or (may_be_wider and len(names) > width):
            counts = collections.Counter(filter(None, names))
            if twice := [name for name, count in counts.items() if count > 1]:
                raise DataError(f"{where} has two columns called {twice[0]}.")
            return names
    if above:
        notes.append(
            f"{where}: line {above[-1][0]} does not name its {width} columns, so they were numbered."
        )
    return [str(index - (index > file_column)) for index in range(width)]


def parse_table(where: str, data: bytes) -> Table:
    """Titles, a count and a header may come before the rows; none of them must."""
    from charset_normalizer import from_bytes

    refuse_non_data(where, data[:512])
    text = from_bytes(data, cp_isolation=_ENCODINGS, threshold=1.0, preemptive_behaviour=False).best()
    lines = str(text or "").lstrip("\ufeff").splitlines()
    with reading(where, csv.Error):
        delimiter = max(_DELIMITERS, key=lambda delimiter: _fit(_survey(lines, delimiter)))
        surveyed = _survey(lines, delimiter)
        start = _first_data_row(surveyed)
        if start is None:
            raise DataError(
                f"{where} is not a table: no line has a file name and then values such as 1 or -1."
            )
        first, notes = surveyed[start][1], list[str]()
        file_column = next((index for index, cell in enumerate(first) if _is_picture(cell)), 0)
        ((width, _),) = collections.Counter(len(cells) for _, cells in surveyed[start:]).most_common(1)
        counts = [int(cells[0]) for _, cells in surveyed[:start] if len(cells) == 1 and cells[0].isdecimal()]
        above = [row for row in surveyed[:start] if row[1][1:] or not row[1][0].isdecimal()]
        names = _column_names(where, above, max(width, file_column + 1), file_column, bool(delimiter), notes)
        files, numbers, codes = [], [], array.array("i")
        spellings: dict[str, int] = collections.defaultdict(itertools.count().__next__)
        for number, cells in itertools.islice(_rows(lines, delimiter), start, None):
            if cells[0].startswith("#") and not any(map(_is_picture, cells)):
                continue
            if len(cells) > len(names) or (len(cells) < len(names) and not delimiter):
                raise DataError(
                    f"{where}, line {number}: {len(cells)} cells, but the table has {len(names)} columns."
                )
            cells += [""] * (len(names) - len(cells))
            files.append(cells.pop(file_column))
            numbers.append(number)
            codes.extend(map(spellings.__getitem__, cells))
    del names[file_column]
    if not (files and any(names)):
        raise DataError(f"{where} has no named column of values beside its file names.")
    if counts and counts[-1] != len(files):
        notes.append(f"{where} announces {counts[-1]} rows, and has {len(files)}.")
    by_column = np.array(codes).reshape(len(files), len(names)).T
    columns = {name: column for name, column in zip(names, by_column) if name}
    return Table(where, files, numbers, columns, list(spellings), notes)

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
from tf_gen.data.layout.names import FILE_HEADERS, header_among, is_row_number
from tf_gen.data.matching import is_picture_name, match_names
from tf_gen.errors import DataError

YES_OR_NO = {"true": 1, "yes": 1, "y": 1, "false": 0, "no": 0, "n": 0}
SPLIT_NUMBERS = {"train": 0, "training": 0, "valid": 1, "val": 1, "validation": 1, "test": 2, "testing": 2}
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
    notes: Sequence[str] = ()
    has_header: bool = True

    @classmethod
    def of(cls, where: str, files: Sequence[str], columns: Mapping[str, Sequence[str]]) -> Table:
        codes: dict[str, int] = collections.defaultdict(itertools.count().__next__)
        coded = {name: np.array([codes[cell] for cell in cells], int) for name, cells in columns.items()}
        return cls(where, files, range(1, len(files) + 1), coded, list(codes))

    def cells(self, column: str) -> list[str]:
        return [self.spellings[code] for code in self.columns[column].tolist()]

    def numbers(self, column: str, words: Mapping[str, int] | None = None) -> np.ndarray:
        """NaN for a cell that is neither a number nor one of `words`."""
        used = np.flatnonzero(np.bincount(self.columns[column]))
        values = np.empty(used.max(initial=0) + 1)
        values[used] = [number_in(self.spellings[code], words) for code in used.tolist()]
        return values[self.columns[column]]

    def fault(self, column: str, wrong: np.ndarray, wanted: str) -> DataError:
        row = int(np.argmax(wrong))
        cell = self.spellings[self.columns[column][row]]
        found = repr(cell) if cell else "empty"
        return DataError(f"{self.where}, line {self.lines[row]}: column {column} is {found}; {wanted}.")

    def rows_of(self, pictures: Sequence[str], strictly: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """Each picture's row, or -1; and the rows that have no picture."""
        found = match_names(self.files, pictures, self.where, strictly)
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


def lines_of(where: str, data: bytes) -> list[str]:
    import ftfy

    with reading(where, UnicodeError):
        return ftfy.guess_bytes(data)[0].lstrip("\ufeff").splitlines(keepends=True)


def number_in(cell: str, words: Mapping[str, int] | None = None) -> float:
    """NaN for a cell that is neither a number nor one of `words`."""
    cell = unicodedata.normalize("NFKC", cell).replace("\N{MINUS SIGN}", "-").lower()
    return float(cell.replace(",", ".")) if _NUMBER.fullmatch(cell) else (words or {}).get(cell, math.nan)


def _count_values(cells: Iterable[str]) -> int:
    return sum(not math.isnan(number_in(cell, YES_OR_NO | SPLIT_NUMBERS)) for cell in cells)


def _split_at_spaces(line: str) -> list[str]:
    cells = line.split()
    if cells and not is_picture_name(cells[0]):  # perhaps a file name with spaces in it
        end = next((index for index, cell in enumerate(cells) if is_picture_name(cell.rstrip('"'))), 0)
        if end and not (end == 1 and cells[0].isdigit() and _count_values(cells[2:]) == 0):
            name, cells = line.strip().rsplit(None, len(cells) - end - 1)[0], cells[end:]
            cells[0] = name
        cells = [cell.strip('"') for cell in cells]
    return cells


def rows_in(lines: Sequence[str], delimiter: str | None) -> Iterator[Row]:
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
    return list(itertools.islice(rows_in(lines, delimiter), _SURVEYED))


def _header_row(rows: list[Row]) -> int | None:
    """The row that names a column of files, such as `id`, and is about as wide as the next."""
    for index, ((_, cells), (_, below)) in enumerate(itertools.pairwise(rows)):
        if len(cells) > 1 and any(map(is_picture_name, cells)):
            break
        if (
            min(len(cells), len(below)) > 1
            and len(cells) >= len(below) - 1
            and header_among(cells, FILE_HEADERS)
        ):
            is_title = len(cells) != len(below) and header_among(below, FILE_HEADERS)
            if not is_title:
                return index
    return None


def _fit(rows: list[Row]) -> tuple[int, bool, int]:
    """How well a delimiter does: the file names that it sets apart, then a header, then the values."""
    split = [cells for _, cells in rows if len(cells) > 1]
    files = sum(any(map(is_picture_name, cells)) for cells in split)
    return files, _header_row(rows) is not None, sum(map(_count_values, split))


def _first_data_row(rows: list[Row]) -> int | None:
    with_files = [index for index, (_, cells) in enumerate(rows) if any(map(is_picture_name, cells))]
    if with_files:
        # A title may mention a file, but it has no values.
        start = next((x for x in with_files if _count_values(rows[x][1])), None)
        if start is None:
            return next((x for x in with_files if len(rows[x][1]) > 1), None)
        return start if with_files[0] == 0 else with_files[0]
    if (header := _header_row(rows)) is not None:
        return header + 1
    widths = collections.Counter(len(cells) for _, cells in rows if _count_values(cells[1:]))
    width = max(widths, key=lambda length: (widths[length], length), default=0)
    return next(
        (x for x, (_, cells) in enumerate(rows) if len(cells) == width and _count_values(cells[1:])), None
    )


def _header(
    where: str, above: list[Row], width: int, with_files: list[int], may_be_wider: bool, notes: list[str]
) -> list[str] | None:
    for _, cells in reversed(above):
        names = [cell.lstrip("'") for cell in cells]
        # CelebA gives no name to its column of files, and R none to its row numbers.
        if (
            len(names) == width - 1
            and names[0]
            and (with_files in ([], [0]) or header_among(names, FILE_HEADERS))
        ):
            names.insert(0, "")
        if len(names) == width or (may_be_wider and len(names) > width):
            counts = collections.Counter(filter(None, names))
            if twice := [name for name, count in counts.items() if count > 1]:
                raise DataError(f"{where} has two columns called {twice[0]}.")
            return names
    if above:
        notes.append(
            f"{where}: line {above[-1][0]} does not name its {width} columns, so they were numbered."
        )
    return None


def _file_column(header: list[str] | None, with_files: list[int]) -> int:
    """The column with file names in it, or else the one whose header says so."""
    if header is None:
        return with_files[0] if with_files else 0
    named = header_among([header[index] for index in with_files] or header, FILE_HEADERS)
    if named is not None:
        return header.index(named)
    counts_rows = header[0] and is_row_number(header[0]) and len(header) > 2
    return with_files[0] if with_files else int(bool(counts_rows))


def parse_table(where: str, data: bytes) -> Table:
    """Titles, a count and a header may come before the rows; none of them must."""
    refuse_non_data(where, data[:512])
    lines = lines_of(where, data)
    with reading(where, csv.Error):
        delimiter = max(_DELIMITERS, key=lambda delimiter: _fit(_survey(lines, delimiter)))
        surveyed = _survey(lines, delimiter)
        start = _first_data_row(surveyed)
        if start is None:
            raise DataError(f"{where} is not a table: no line has a file name and then values.")
        first, notes = surveyed[start][1], list[str]()
        ((width, _),) = collections.Counter(len(cells) for _, cells in surveyed[start:]).most_common(1)
        counts = [int(cells[0]) for _, cells in surveyed[:start] if len(cells) == 1 and cells[0].isdecimal()]
        above = [row for row in surveyed[:start] if row[1][1:] or not row[1][0].isdecimal()]
        with_files = [index for index, cell in enumerate(first) if is_picture_name(cell)]
        width = max(width, with_files[0] + 1) if with_files else width
        header = _header(where, above, width, with_files, bool(delimiter), notes)
        file_column = _file_column(header, with_files)
        names = header or [str(index - (index > file_column)) for index in range(width)]
        files, numbers, codes = [], [], array.array("i")
        spellings: dict[str, int] = collections.defaultdict(itertools.count().__next__)
        for number, cells in itertools.islice(rows_in(lines, delimiter), start, None):
            if cells[0].startswith("#") and not any(map(is_picture_name, cells)):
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
    return Table(where, files, numbers, columns, list(spellings), notes, header is not None)

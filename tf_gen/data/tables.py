"""The one reader of text tables (CelebA's lists, Kaggle's CSV), and the matching of their rows to pictures."""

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

from tf_gen.data.extents import HEAD_BYTES, ROW_BYTES, Extent
from tf_gen.data.files import reading, refuse_non_data
from tf_gen.data.layout.names import (
    FILE_HEADERS,
    LABEL_HEADERS,
    PICTURE_WORDS,
    SUFFIXES,
    base_name,
    header_among,
    is_row_number,
    split_of_path,
    words,
)
from tf_gen.data.layout.report import counted
from tf_gen.errors import DataError
from tf_gen.text import printable


def is_picture_name(cell: str) -> bool:
    return cell.lower().endswith(SUFFIXES)


def _normalised(name: str) -> str:
    path = unicodedata.normalize("NFKC", printable(name)).replace("\\", "/")
    return "/" + path.removeprefix("./").lstrip("/")


def _loose(name: str) -> str:
    return (name.rpartition(".")[0] if is_picture_name(name) else name).casefold()


def _stem(path: str) -> str:
    """A name without its folder, its suffix, and the leading zeros that a spreadsheet drops."""
    stem = base_name(_loose(path))
    return stem.lstrip("0") or "0" if stem.isdecimal() else stem


def _endings(path: str) -> Iterator[str]:
    """The tails of a path: `/a/b.png`, then `/b.png`."""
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
    paths, by_stem, namesakes = list(map(_normalised, pictures)), collections.defaultdict(list), _Namesakes()
    for index, path in enumerate(paths):
        by_stem[_stem(path)].append(index)
    for index in (index for indices in by_stem.values() if indices[1:2] for index in indices):
        namesakes.add(index, paths[index])
    found = np.full(len(names), -1)
    for row, name in enumerate(map(_normalised, names)):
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


YES_OR_NO = {"true": 1, "yes": 1, "y": 1, "false": 0, "no": 0, "n": 0}
SPLIT_NUMBERS = {"train": 0, "training": 0, "valid": 1, "val": 1, "validation": 1, "test": 2, "testing": 2}
# Of those that fit equally well, the first is taken. A space stands for any run of white space.
_DELIMITERS = "\t;|, "
_SURVEYED = 64
_NUMBER = re.compile(r"[+-]?(\d+([.,]\d*)?|[.,]\d+)([eE][+-]?\d+)?")
# A line's number, and its cells.
Row = tuple[int, list[str]]


def number_in(cell: str, words: Mapping[str, int] | None = None) -> float:
    """A cell's number, or NaN if it is neither a number nor one of `words`."""
    cell = unicodedata.normalize("NFKC", cell).replace("\N{MINUS SIGN}", "-").lower()
    return float(cell.replace(",", ".")) if _NUMBER.fullmatch(cell) else (words or {}).get(cell, math.nan)


def count_numbers(cells: Iterable[str]) -> int:
    return len([word for cell in cells for word in cell.split() if not math.isnan(number_in(word))])


def typed(cells: Sequence[str]) -> np.ndarray:
    """A column as numbers if all its cells are numbers, and otherwise as text."""
    numbers = {cell: number_in(cell) for cell in set(cells)}
    if any(map(math.isnan, numbers.values())):
        return np.array(cells, object)
    return np.array([numbers[cell] for cell in cells])


def _split_at_spaces(line: str) -> list[str]:
    cells = line.split()
    if '"' in line:
        return next(csv.reader([" ".join(cells)], delimiter=" "))
    # A file's name may have spaces in it.
    end = next((index for index, cell in enumerate(cells[:16]) if is_picture_name(cell)), 0)
    if end and not (end == 1 and cells[0].isdigit() and not count_numbers(cells[2:])):
        return [line.strip().rsplit(None, len(cells) - end - 1)[0], *cells[end + 1 :]]
    return cells


def _rows(lines: Sequence[str], delimiter: str | None) -> Iterator[Row]:
    """The rows that are neither blank nor comments. With no delimiter, each has one cell."""
    rows: Iterable[Row] = enumerate(map(_split_at_spaces, lines), 1)
    if delimiter != " ":
        reader = csv.reader(lines, delimiter=delimiter or "\t", skipinitialspace=True)
        rows = ((reader.line_num, list(map(str.strip, cells))) for cells in reader)
    for number, cells in rows:
        if any(cells) and not _is_comment(cells, delimiter):
            yield number, cells


def _is_comment(cells: Sequence[str], delimiter: str | None) -> bool:
    """Whether a row is a comment. A spreadsheet's row may start with #DIV/0!, but it has further cells."""
    if not cells[0].startswith(("#", "sep=")) or is_picture_name(cells[0]):
        return False
    return delimiter == " " or not any(cells[1:])


def _filled(cells: Sequence[str]) -> int:
    """The length of a row without the empty cells at its end."""
    return next((end for end in range(len(cells), 0, -1) if cells[end - 1]), 0)


def _usual_width(rows: Sequence[Row]) -> tuple[int, int]:
    """The commonest length of the rows that have several cells, and how many have it. Later rows win a tie."""
    widths = collections.Counter(len(cells) for _, cells in reversed(rows) if cells[1:])
    return widths.most_common(1)[0] if widths else (1, 0)


def _is_value(cell: str) -> bool:
    return is_picture_name(cell) or not math.isnan(number_in(next(iter(cell.split()), ""), YES_OR_NO))


def _names_files(header: str) -> bool:
    return not {*FILE_HEADERS, *PICTURE_WORDS, "photo"}.isdisjoint(words(header))


def _is_header(cells: Sequence[str], width: int) -> bool:
    """Whether a row is plainly a header: it has a word such as `id` or `label`, or pandas' column numbers."""
    if len(cells) < width - 1:
        return False
    numbers = [int(cell) for cell in cells if cell.isdecimal() and len(cell) < 10]
    if len(numbers) >= 16:
        return numbers[0] in (0, 1) and bool((np.diff(numbers) == 1).all())
    return not math.isfinite(number_in(cells[0])) and bool(header_among(cells, FILE_HEADERS + LABEL_HEADERS))


def _is_data(cells: Sequence[str], width: int) -> bool:
    """Whether a row has values. A title may have a year in it, but it is shorter than the rows."""
    values = len(list(filter(_is_value, cells)))
    is_long = len(cells) >= width or values > 3 or any(map(is_picture_name, cells))
    return values > 0 and is_long and _filled(cells) >= min(2, width)


def _find_header(rows: Sequence[Row], width: int) -> tuple[int | None, int | None]:
    """The place of the header, and that of the first row with values. Either may be absent."""
    start = next((i for i, (_, cells) in enumerate(rows) if _is_data(cells, width)), None)
    if width == 1 and start and not all(_is_value(cells[0]) for _, cells in rows[start:]):
        start = 0  # In a list of words, one happens to be a number.
    # A title has one cell. So has the header of CelebA's list with one attribute.
    fitting = [
        (i, cells)
        for i, (_, cells) in enumerate(rows[:-1])
        if _filled(cells) > 1 or (len(cells) == 1 and width <= 2 and not cells[0].isdecimal())
    ]
    before_files = itertools.takewhile(lambda row: not any(map(is_picture_name, row[1])), fitting[:8])
    if plain := [i for i, cells in before_files if _is_header(cells, width)]:
        return plain[0], start
    # Of a title, a header and units, the header has the most names.
    above = {i: len(set(cells) - {""}) for i, cells in reversed(fitting) if i < (start or 0)}
    ranked = sorted(above, key=lambda i: (len(rows[i][1]) not in (width - 1, width), -above[i]))
    return next(iter(ranked), None), start


class Grid:
    """A table's header and rows. Titles, a count and units may come before the rows; none of them must."""

    def __init__(self, where: str, data: bytes, is_cut: bool = False, is_v1: bool = False) -> None:
        """With `is_cut`, `data` is only the start of the file. Format 1 let the lengths of rows differ."""
        import ftfy

        refuse_non_data(where, data[:HEAD_BYTES])
        self.where, self.notes, self._is_v1 = where, list[str](), is_v1
        with reading(where, UnicodeError, csv.Error):
            lines = ftfy.guess_bytes(data)[0].lstrip("\ufeff").splitlines(keepends=True)
            self._lines = lines[:-1] if is_cut else lines
            self._delimiter = self._find_delimiter()
            rows = self._survey(self._delimiter)
        header, self._start = self._find_rows(rows)
        self.first = rows[self._start][1]
        self.header = self._aligned(*rows[header], rows[self._start :]) if header is not None else None
        self.names = self.header or list(map(str, range(_filled(self.first))))
        counts = [cells[0] for _, cells in rows[: self._start] if len(cells) == 1 and cells[0].isdecimal()]
        # CelebA's lists start with the number of their rows.
        self.announced = counts[-1] if counts else None

    @classmethod
    def of(cls, where: str, content: Extent, is_v1: bool = False) -> Grid:
        data = content.read()
        content.origin.spend(ROW_BYTES * (data.count(b"\n") + data.count(b"\r")) // 2)
        return cls(where, data, is_v1=is_v1)

    def _survey(self, delimiter: str | None) -> list[Row]:
        return list(itertools.islice(_rows(self._lines, delimiter), _SURVEYED))

    def _find_delimiter(self) -> str | None:
        """The delimiter that gives the most rows of one length. It must part the last rows, below any title."""

        def fit(delimiter: str) -> tuple[int, int]:
            try:
                rows = self._survey(delimiter)
            except csv.Error:
                return 0, 0
            _, count = _usual_width(rows)
            below = [cells for _, cells in rows[len(rows) // 2 :]]
            if 2 * len([cells for cells in below if cells[1:]]) <= len(below):
                return 0, 0
            # A delimiter that sets the file names apart beats a comma within them.
            return len([x for _, x in rows if x[1:] and any(map(is_picture_name, x[:16] + x[-1:]))]), count

        fits = {delimiter: fit(delimiter) for delimiter in _DELIMITERS}
        best = max(fits, key=fits.__getitem__)
        return best if fits[best][1] else None

    def _find_rows(self, rows: Sequence[Row]) -> tuple[int | None, int]:
        """The places of the header, if there is one, and of the first row."""
        width = _usual_width(rows)[0] if self._delimiter else 1
        header, start = _find_header(rows, width)
        if header is None:
            if not rows or (start is None and width > 1):
                raise DataError(f"{self.where} is not a table: no line has a file name and then values.")
            return None, start or 0
        first, *others = [len(list(filter(_is_value, cells))) for _, cells in rows[header + 1 :]]
        # One value in a row may be an id that happens to be a number.
        if first or min(others, default=0) < 2:
            return header, header + 1
        self.notes.append(
            f"{self.where}: line {rows[header + 1][0]} has no values, so it was taken as units."
        )
        return header, header + 2

    def _aligned(self, line: int, cells: list[str], rows: Sequence[Row]) -> list[str] | None:
        """The header's names, one for each cell of a row."""
        names, width = [cell.lstrip("'") for cell in cells], _usual_width(rows)[0]
        firsts = [row[0] for _, row in rows]
        usual = next((row for _, row in rows if len(row) == width), rows[0][1])
        # CelebA gives no name to its column of files, and R none to its row numbers.
        is_counted = firsts == [str(number + 1) for number in range(len(rows))]
        lacks_first = not header_among(names, FILE_HEADERS) and (
            is_picture_name(firsts[0]) or self._delimiter == " "
        )
        if _filled(names) == _filled(usual) - 1 == len(names) and (is_counted or lacks_first):
            names.insert(0, "")
        elif self._is_v1:
            is_padded = len(names) > width and self._delimiter != " "
            return names if len(names) == width or is_padded else None
        elif self._delimiter == " " and is_picture_name(firsts[0]) and not _names_files(names[0]):
            raise DataError(
                f"{self.where}, line {line}: the header has {counted(len(names), 'name')}, but a row has "
                f"{counted(width - 1, 'value')}. Write a name with a space in it as Wearing_Hat, or in quotes."
            )
        if _filled(names) > len(usual) or _filled(usual) > len(names):
            raise DataError(
                f"{self.where}, line {line}: the header has {counted(_filled(names), 'name')}, but a row has "
                f"{counted(len(usual), 'cell')}."
            )
        if twice := [name for name, count in collections.Counter(filter(None, names)).items() if count > 1]:
            raise DataError(f"{self.where} has two columns called {twice[0]}.")
        return names

    def rows(self) -> Iterator[Row]:
        """Each row, with as many cells as there are `names`."""
        least, most = 1 if self._is_v1 else _filled(self.names), len(self.names)
        with reading(self.where, csv.Error):
            for number, cells in itertools.islice(_rows(self._lines, self._delimiter), self._start, None):
                if len(cells) < least or any(cells[most:]):
                    raise DataError(
                        f"{self.where}, line {number}: {counted(len(cells), 'cell')}, but the table has "
                        f"{counted(most, 'column')}."
                    )
                yield number, cells if len(cells) == most else (cells + [""] * most)[:most]


@dataclass(frozen=True, eq=False)
class Table:
    """A table with a row for each picture."""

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

    @classmethod
    def of_grid(cls, grid: Grid, has_files: bool = True) -> Table:
        """Read all of a grid. Without `has_files`, its rows are in the order of the images."""
        file_column = _file_column(grid) if has_files else None
        names = [name for index, name in enumerate(grid.names) if index != file_column]
        names = names if grid.header else list(map(str, range(len(names))))
        files, lines, codes = [], [], array.array("i")
        spellings: dict[str, int] = collections.defaultdict(itertools.count().__next__)
        empty = spellings[""]
        for line, cells in grid.rows():
            files.append("" if file_column is None else cells.pop(file_column))
            lines.append(line)
            codes.extend(map(spellings.__getitem__, cells))
        notes = list(grid.notes)
        if grid.announced not in (None, str(len(files))):
            notes.append(f"{grid.where} announces {grid.announced} rows, and has {len(files)}.")
        # A column without a name counts unless it is empty or, as the first, numbers the rows.
        columns = {
            name or f"column {index + 2}": column
            for index, (name, column) in enumerate(zip(names, np.array(codes).reshape(len(files), -1).T))
            if name or (index and (column != empty).any())
        }
        return cls(grid.where, files, lines, columns, list(spellings), notes, grid.header is not None)

    def cells(self, column: str, rows: np.ndarray | slice = slice(None)) -> list[str]:
        return [self.spellings[code] for code in self.columns[column][rows].tolist()]

    def numbers(self, column: str, words: Mapping[str, int] | None = None) -> np.ndarray:
        """A column as floats, with NaN for a cell that is neither a number nor one of `words`."""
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


def _file_column(grid: Grid) -> int:
    """The column with file names in it, or else the one whose header says so."""
    header = grid.header or []
    with_files = [index for index, cell in enumerate(grid.first[: len(grid.names)]) if is_picture_name(cell)]
    if named := header and header_among([header[index] for index in with_files] or header, FILE_HEADERS):
        return header.index(named)
    if with_files:
        return with_files[0]
    return 1 if len(header) > 2 and header[0] and is_row_number(header[0]) else 0

"""The tables that come with pictures: the one search for them, and the splits and attributes that they give."""

from __future__ import annotations

import dataclasses
import functools
import json
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tf_gen.data.extents import ROW_BYTES, Extent, FatalDataError
from tf_gen.data.files import Files, reading
from tf_gen.data.formats.common import split_by_column
from tf_gen.data.image_set import Dataset, ImageSet
from tf_gen.data.layout.names import (
    FILE_HEADERS,
    SPLIT_HEADERS,
    base_name,
    header_among,
    is_row_number,
    split_named,
    stem,
)
from tf_gen.data.layout.parts import gather_splits
from tf_gen.data.layout.report import AmbiguousError, ReadReport, counted, listed
from tf_gen.data.options import Layout
from tf_gen.data.tables import SPLIT_NUMBERS, YES_OR_NO, Grid, Table
from tf_gen.errors import DataError, NotFoundError

# StyleGAN's archives keep their labels here, and their folders are only shards.
STYLEGAN_LABELS = "dataset.json"
_JSON_TABLES = (STYLEGAN_LABELS, "metadata.jsonl", "labels.json")
_SUFFIXES = (".txt", ".csv", ".tsv", ".csv.gz")
# Tables with these names hold neither labels nor attributes, whatever they look like.
_OTHER_TABLES = re.compile(r"(?i)submission|partition|landmark|box|identity|readme|licen[cs]e|credit")
# CelebA keeps its lists beside the folder of pictures or in folders of their own; Kaggle nests the pictures twice.
_CELEBA_PLACES = ("..", "../Anno", "../Eval", "../..", "../../Anno", "../../Eval")
_CELEBA_NAME = re.compile(r"list_(attr_celeba|eval_partition|landmarks_(align_)?celeba)\.(txt|csv)")
_UNSPLIT = "--layout unsplit ignores the splits."


@dataclass(frozen=True)
class TableOptions:
    # A table of attributes that lies anywhere, in place of any found with the pictures.
    attribute_table: str | os.PathLike[str] | None = None
    # Makes a fault in the table an error instead of a warning, and leaves out the pictures without a row.
    required: bool = False
    # The attributes that will be used.
    wanted: Sequence[str] = ()
    # Even if `required`, a row without its picture is only a warning.
    skip_missing: bool = False


def is_json_table(name: str) -> bool:
    return base_name(name).lower() in _JSON_TABLES


def _json_table(where: str, content: Extent) -> Table:
    """Read pairs of a file and its label, an object of the same, or an object in each line."""
    data = content.read()
    content.origin.spend(ROW_BYTES * data.count(b",") // 2)
    with reading(where, ValueError, TypeError, AttributeError, LookupError):
        if where.lower().endswith(".jsonl"):
            rows = [json.loads(line) for line in data.splitlines() if line.strip()]
        else:
            found = json.loads(data)
            if isinstance(found, dict):
                found = found.get("labels", found) or []
            pairs = found.items() if isinstance(found, dict) else found
            rows = [x if isinstance(x, dict) else {"file": x[0], "label": x[1]} for x in pairs]
        names = list(rows[0]) if rows else ["file", "label"]
        content.origin.spend(8 * len(names) * len(rows))
        file = header_among(names, FILE_HEADERS) or names[0]
        columns = {x: ["" if row.get(x) is None else str(row[x]).strip() for row in rows] for x in names}
        "".join(cell for cells in columns.values() for cell in cells).encode()  # Half a surrogate is no text.
    return Table.of(where, columns.pop(file), columns)


class TableFile:
    """A file that may hold a table. It is parsed once, and remembers which of its columns were used."""

    def __init__(self, files: Files, name: str, is_own: bool = True, is_v1: bool = False) -> None:
        self.files, self.name, self.where = files, name, files.describe(name)
        # Whether it is one of the data's own files.
        self.is_own, self._is_v1 = is_own, is_v1
        self.used: set[str] = set()

    @classmethod
    def at(cls, path: str | os.PathLike[str], is_v1: bool = False) -> TableFile:
        file = Path(path).expanduser()
        if not file.is_file():
            raise NotFoundError(f"The table {file} does not exist.")
        return cls(Files(file.parent, [file.name]), file.name, is_own=False, is_v1=is_v1)

    def read(self, has_files: bool = True) -> Table:
        content = self.files.content(self.name)
        if self.name.lower().endswith((".json", ".jsonl")):
            return _json_table(self.where, content)
        return Table.of_grid(Grid.of(self.where, content, self._is_v1), has_files)

    @functools.cached_property
    def outcome(self) -> Table | DataError:
        try:
            return self.read()
        except FatalDataError:
            raise
        except DataError as fault:
            return fault

    @property
    def table(self) -> Table:
        if isinstance(self.outcome, DataError):
            raise self.outcome
        return self.outcome

    @property
    def columns(self) -> list[str]:
        """Its columns, or none if it is no table."""
        return list(self.outcome.columns) if isinstance(self.outcome, Table) else []

    def is_called(self, word: str) -> bool:
        return word in base_name(self.name).lower()


class Tables:
    """The files among some pictures that may be tables of them."""

    def __init__(self, files: Files, pictures: Sequence[str], is_v1: bool = False) -> None:
        self._files, self._is_v1 = files, is_v1
        names = [x for x in files.names if x.lower().endswith(_SUFFIXES) or is_json_table(x)]
        # A file that is named after a picture is its caption.
        stems = set(map(stem, pictures)) if names and pictures[1:] else set()
        self.own = [TableFile(files, name, is_v1=is_v1) for name in names if stem(name) not in stems]
        # The tables that may hold labels or attributes.
        self.candidates = [x for x in self.own if not _OTHER_TABLES.search(base_name(x.name))]

    def called(self, word: str) -> list[TableFile]:
        """The tables with `word` in their names: the data's own, or else CelebA's lists around its folder."""
        found = [table for table in self.own if table.is_called(word)]
        places = _CELEBA_PLACES if len(self._files.names) > 1 else ()
        for place in places:
            paths = sorted(Path(os.path.normpath(self._files.root / place)).glob(f"list_*{word}*"))
            found = found or [
                TableFile.at(x, self._is_v1) for x in paths if _CELEBA_NAME.fullmatch(x.name) and x.is_file()
            ]
        # The same list as text and as CSV counts once.
        return list({table.where.rpartition(".")[0]: table for table in found}.values())

    def account_for(self, report: ReadReport) -> None:
        for table in self.own:
            if table.used:
                report.used.add(table.name)
            if table.used or table in self.candidates:
                report.leave_out(table.name, (x for x in table.columns if x not in table.used))


def only_one(found: Sequence[TableFile], advice: str) -> TableFile:
    if found[1:]:
        raise AmbiguousError(f"Both {found[0].where} and {found[1].where} could be the table. {advice}")
    return found[0]


def match_rows(table: Table, pictures: Sequence[str], strict: bool, notes: list[str]) -> np.ndarray:
    """Each picture's row, or -1. A row without its picture is an error if `strict`, or if all are such."""
    rows, unmatched = table.rows_of(pictures)
    if len(unmatched):
        row, others = unmatched[0], len(unmatched) - 1
        text = f"{table.where}, line {table.lines[row]}: there is no picture {table.files[row]}"
        text += f", nor any for {counted(others, 'more row')}." if others else "."
        if (rows < 0).all():
            raise DataError(f"{text} The pictures have names such as {pictures[0]}.")
        if strict:
            raise DataError(f"{text} --skip_missing leaves such rows out.")
        notes.append(text)
    return rows


def without_rows(table: Table, pictures: Sequence[str], rows: np.ndarray) -> str:
    count = int(np.sum(rows < 0))
    return (
        f"{table.where} has no row for {count} of the pictures, such as {pictures[int(np.argmax(rows < 0))]}"
    )


def _signs(table: Table, column: str) -> np.ndarray:
    values = table.numbers(column, YES_OR_NO)
    if (wrong := ~np.isin(values, (-1, 0, 1))).any():
        raise table.fault(column, wrong, "an attribute is 1 or -1, 1 or 0, or yes or no")
    if (values == 0).any() and (values < 0).any():
        raise table.fault(column, values == 0, "other rows say -1, so 0 could mean absent or unknown")
    return np.where(values > 0, 1, -1).astype(np.int8)


def _attributes(table: Table, wanted: Sequence[str], notes: list[str]) -> dict[str, np.ndarray]:
    """The columns that hold only yes and no."""
    attributes, faults = {}, []
    for column in [x for x in table.columns if x in wanted or not is_row_number(x)] or table.columns:
        try:
            attributes[column] = _signs(table, column)
        except DataError as fault:
            if column in wanted:
                raise
            faults.append(fault)
    if faults and not attributes:
        raise faults[0]
    if not attributes:
        raise DataError(f"{table.where} has no column of values beside its file names.")
    notes += [f"{fault} That column was skipped." for fault in faults]
    return attributes


def _with_attributes_of(
    file: TableFile, dataset: Dataset, options: TableOptions, report: ReadReport
) -> Dataset:
    table = file.table
    if any(images.names is None for images in dataset.splits.values()):
        raise DataError(f"{table.where} names files, but the images ({dataset.format}) have no names.")
    notes, pictures = list(table.notes), [name for x in dataset.splits.values() for name in x.names or ()]
    attributes = _attributes(table, options.wanted, notes)
    rows = match_rows(table, pictures, options.required and not options.skip_missing, notes)
    if (rows < 0).any():
        if not options.required:  # whoever needs no attributes must not lose pictures over them
            raise DataError(f"{without_rows(table, pictures, rows)}.")
        notes.append(f"{without_rows(table, pictures, rows)}; they were left out.")
    splits, ends = {}, np.cumsum([len(images) for images in dataset.splits.values()])
    for (split, images), own in zip(dataset.splits.items(), np.split(rows, ends)):
        if len(kept := np.flatnonzero(own >= 0)):
            values = {name: signs[own[kept]] for name, signs in attributes.items()}
            splits[split] = dataclasses.replace(images.subset(kept), attributes=values)
    report.notes += notes
    file.used.update(attributes)
    return dataclasses.replace(dataset, splits=splits)


def with_attributes(
    dataset: Dataset, tables: Tables | None, options: TableOptions, layout: Layout, report: ReadReport
) -> Dataset:
    """Add the attributes of the table that the user names, that is named for them, or that holds yes and no."""
    if options.attribute_table:
        return _with_attributes_of(
            TableFile.at(options.attribute_table, layout.is_v1), dataset, options, report
        )
    if tables is None:
        return dataset
    found, faults = tables.called("attr"), []
    if not any(table.is_own for table in found):
        fitting = {}
        for table in (x for x in tables.candidates if not is_json_table(x.name)):
            try:
                fitting[table] = _attributes(table.table, options.wanted, [])
            except FatalDataError:
                raise
            except DataError as fault:
                faults.append(fault)
        found = [x for x in fitting if fitting[x].keys() >= set(options.wanted)] or list(fitting) or found
    if not found:
        if options.required and faults and not dataset.class_names:
            raise faults[0]
        return dataset
    try:
        table = only_one(found, "Name one with --attribute_table." if options.required else "Keep one.")
        return _with_attributes_of(table, dataset, options, report)
    except DataError as fault:
        if options.required or isinstance(fault, FatalDataError):
            raise
        report.notes.append(f"{fault} No attributes were read.")
        return dataset


def _partition_column(table: Table) -> str:
    columns = [name for name in table.columns if not is_row_number(name)]
    if named := header_among(columns, SPLIT_HEADERS):
        return named
    fitting = [x for x in columns if np.isin(table.numbers(x, SPLIT_NUMBERS), (0, 1, 2)).all()]
    if fitting[1:]:
        raise AmbiguousError(
            f"{table.where}: each of the columns {listed(fitting)} could give the split. Call one `partition`."
        )
    if not table.columns:
        raise DataError(f"{table.where} has no column of splits beside its file names.")
    return fitting[0] if fitting else list(table.columns)[-1]


def _by_column(images: ImageSet, file: TableFile, report: ReadReport) -> dict[str, ImageSet] | None:
    """Split by a column in which 0 is train, 1 valid and 2 test. Pictures without a row train."""
    table, pictures = file.table, images.names or ()
    column, rows = _partition_column(table), table.rows_of(pictures)[0]
    if (rows < 0).all():
        report.notes.append(f"{table.where} names none of the pictures.")
        return None
    spelt = {0: "train", 1: "valid", 2: "test"}
    cells = [
        spelt.get(number, cell) for number, cell in zip(table.numbers(column).tolist(), table.cells(column))
    ]
    if (wrong := np.array([not split_named(cell) for cell in cells])).any():
        raise table.fault(column, wrong, "a partition is 0 (train), 1 (valid) or 2 (test)")
    report.notes += table.notes
    if (rows < 0).any():
        report.notes.append(f"{without_rows(table, pictures, rows)}; they count as training images.")
    file.used.add(column)
    return gather_splits(split_by_column(images, [cells[row] if row >= 0 else "train" for row in rows]) or ())


def _by_lists(images: ImageSet, files: Sequence[TableFile]) -> dict[str, ImageSet] | None:
    """Split by lists called train and test. Pictures that no list names train."""
    pictures, places = images.names or (), np.full(len(images), "", object)
    lists = [x for x in files if split_named(base_name(x.name)) and isinstance(x.outcome, Table)]
    members = {x: named for x in lists if (named := x.table.rows_of(pictures)[0] >= 0).any()}
    if all(split_named(base_name(file.name)) == "train" for file in members):
        return None
    for file, named in members.items():
        split = split_named(base_name(file.name))
        if len(both := np.flatnonzero(named & (places != "") & (places != split))):
            raise DataError(f"{file.where} and the list of {places[both[0]]} both name {pictures[both[0]]}.")
        places[named] = split
        file.used.add("")
    splits = sorted(set(places), reverse=True)
    return gather_splits((x or None, images.subset(np.flatnonzero(places == x))) for x in splits)


def _has_split_column(file: TableFile) -> bool:
    if header_among(file.columns, ("partition", "split")):
        return True
    column = header_among(file.columns, SPLIT_HEADERS)
    if not column and file.columns and file.is_called("split"):
        column = file.columns[-1]
    return column is not None and all(map(split_named, set(file.table.cells(column))))


def with_splits(
    dataset: Dataset, tables: Tables, labels: Sequence[TableFile], layout: Layout, report: ReadReport
) -> Dataset:
    """Split pictures that lie in one folder by a partition, a column, or lists called train and test."""
    images = dataset.splits.get("all")
    if images is None or layout.is_unsplit:
        return dataset
    # Format 1 took splits only from a partition and from tables of labels.
    candidates = labels if layout.is_v1 else tables.candidates
    partitions = tables.called("partition") or list(filter(_has_split_column, candidates))
    try:
        splits = None
        if partitions:
            splits = _by_column(
                images, only_one(partitions, "Leave one out with --layout skip=NAME."), report
            )
        elif candidates[1:] or not layout.is_v1:
            splits = _by_lists(images, candidates)
    except FatalDataError:
        raise
    except DataError as fault:
        raise AmbiguousError(f"{fault} {_UNSPLIT}") from fault
    return dataclasses.replace(dataset, splits=splits) if splits else dataset

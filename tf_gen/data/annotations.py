"""The tables that come with pictures: finding them, and giving a data set their attributes and splits."""

from __future__ import annotations

import dataclasses
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tf_gen.data.files import Files
from tf_gen.data.image_set import Dataset
from tf_gen.data.layout.account import AmbiguousError, listed
from tf_gen.data.layout.names import SPLIT_HEADERS, base_name, header_among, is_row_number
from tf_gen.data.tables import SPLIT_NUMBERS, YES_OR_NO, Table, parse_table
from tf_gen.errors import DataError, NotFoundError

_SUFFIXES = (".txt", ".csv", ".tsv")
_NOT_ATTRIBUTES = re.compile(r"partition|landmark|bbox|identity|readme|licen[cs]e|credit", re.IGNORECASE)
# CelebA keeps its lists beside the folder of pictures or in folders of their own; Kaggle nests the pictures twice.
_CELEBA_PLACES = ("..", "../Anno", "../Eval", "../..", "../../Anno", "../../Eval")
_CELEBA_NAME = re.compile(r"list_(attr_celeba|eval_partition|landmarks_(align_)?celeba)\.(txt|csv)")
# A folder may hold a caption for every picture, so only a few unnamed candidates are tried.
_TRIED = 8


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


@dataclass(frozen=True)
class TableFile:
    where: str
    read: Callable[[], bytes]
    # Its name among the data's own files, if it is one of them.
    member: str | None = None

    @classmethod
    def at(cls, path: str | os.PathLike[str]) -> TableFile:
        file = Path(path).expanduser()
        if not file.is_file():
            raise NotFoundError(f"The table {file} does not exist.")
        return cls(str(file), file.read_bytes)

    @classmethod
    def among(cls, files: Files, name: str) -> TableFile:
        return cls(files.describe(name), lambda: files.read(name), name)

    def parse(self) -> Table:
        return parse_table(self.where, self.read())


def text_files(files: Files) -> list[str]:
    return [name for name in files.names if name.lower().endswith(_SUFFIXES)]


def find_tables(files: Files, word: str) -> list[TableFile]:
    """The tables with `word` in their names: the data's own, or else CelebA's lists around its folder."""
    found = [TableFile.among(files, x) for x in text_files(files) if word in base_name(x).lower()]
    for place in _CELEBA_PLACES if len(files.names) > 1 else ():
        paths = sorted(Path(os.path.normpath(files.root / place)).glob(f"list_*{word}*"))
        found = found or [TableFile.at(x) for x in paths if _CELEBA_NAME.fullmatch(x.name) and x.is_file()]
    # The same list as text and as CSV counts once.
    return list({table.where.rpartition(".")[0]: table for table in found}.values())


def only_one(found: Sequence[TableFile], flag: str) -> TableFile:
    if found[1:]:
        raise DataError(f"Both {found[0].where} and {found[1].where} could be the table. {flag}")
    return found[0]


def match_rows(table: Table, pictures: Sequence[str], strict: bool, notes: list[str]) -> np.ndarray:
    """Each picture's row, or -1. A row without its picture is an error if `strict`, or if all are such."""
    rows, unmatched = table.rows_of(pictures)
    if len(unmatched):
        row, others = unmatched[0], len(unmatched) - 1
        text = f"{table.where}, line {table.lines[row]}: there is no picture {table.files[row]}"
        text += f", nor any for {others} more row{'s' * (others > 1)}." if others else "."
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
    if not attributes:
        raise faults[0]
    notes += [f"{fault} That column was skipped." for fault in faults]
    return attributes


def _picture_names(dataset: Dataset, table: Table) -> list[str]:
    if any(images.names is None for images in dataset.splits.values()):
        raise DataError(f"{table.where} names files, but the images ({dataset.format}) have no names.")
    return [name for images in dataset.splits.values() for name in images.names or ()]


def with_attributes(dataset: Dataset, table: Table, options: TableOptions) -> Dataset:
    notes, pictures = [*dataset.notes, *table.notes], _picture_names(dataset, table)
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
    return dataclasses.replace(dataset, splits=splits, notes=notes)


def _partition_column(table: Table) -> str:
    columns = [name for name in table.columns if not is_row_number(name)]
    if named := header_among(columns, SPLIT_HEADERS):
        return named
    fitting = [x for x in columns if np.isin(table.numbers(x, SPLIT_NUMBERS), (0, 1, 2)).all()]
    if fitting[1:]:
        raise AmbiguousError(
            f"{table.where}: each of the columns {listed(fitting)} could give the split. Call one `partition`."
        )
    return fitting[0] if fitting else list(table.columns)[-1]


def with_partition(dataset: Dataset, table: Table) -> Dataset:
    """0 is train, 1 valid and 2 test. Pictures without a row train."""
    images, column = dataset.splits["all"], _partition_column(table)
    numbers, pictures = table.numbers(column, SPLIT_NUMBERS), _picture_names(dataset, table)
    if (wrong := ~np.isin(numbers, (0, 1, 2))).any():
        raise table.fault(column, wrong, "a partition is 0 (train), 1 (valid) or 2 (test)")
    rows, notes = table.rows_of(pictures)[0], [*dataset.notes, *table.notes]
    if (rows < 0).all():
        return dataclasses.replace(dataset, notes=[*notes, f"{table.where} names none of the pictures."])
    if (rows < 0).any():
        notes.append(f"{without_rows(table, pictures, rows)}; they count as training images.")
    places = np.where(rows < 0, 0, numbers[rows])
    members = {name: np.flatnonzero(places == x) for x, name in enumerate(("train", "valid", "test"))}
    splits = {name: images.subset(indices) for name, indices in members.items() if len(indices)}
    return dataclasses.replace(dataset, splits=splits, notes=notes)


class Annotations:
    """The tables of a folder or an archive of pictures."""

    def __init__(self, files: Files, options: TableOptions) -> None:
        self._files, self._options = files, options
        self._partitions = find_tables(files, "partition")
        given = options.attribute_table
        self._named = [TableFile.at(given)] if given else find_tables(files, "attr")
        # A table under any other name is known by its content.
        self._faults: list[DataError] = []
        if not given and not any(table.member for table in self._named):
            self._named = self._by_content() or self._named

    def _by_content(self) -> list[TableFile]:
        names = [name for name in text_files(self._files) if not _NOT_ATTRIBUTES.search(base_name(name))]
        names.sort(key=lambda name: (name.lower().endswith(".txt"), name.count("/")))
        found = {}
        for candidate in (TableFile.among(self._files, name) for name in names[:_TRIED]):
            try:
                found[candidate] = _attributes(candidate.parse(), self._options.wanted, [])
            except DataError as fault:
                self._faults.append(fault)
        return [x for x in found if found[x].keys() >= set(self._options.wanted)] or list(found)

    @property
    def members(self) -> list[str]:
        """The data's own files that are read as tables."""
        tables = [*self._named, *self._partitions, *find_tables(self._files, "landmark")]
        return [table.member for table in tables if table.member]

    def partitioned(self, dataset: Dataset) -> Dataset:
        if self._partitions and list(dataset.splits) == ["all"]:
            return with_partition(dataset, only_one(self._partitions, "Keep one.").parse())
        return dataset

    def applied_to(self, dataset: Dataset) -> Dataset:
        options = self._options
        if self._named:
            try:
                table = only_one(
                    self._named, "Name one with --attribute_table." if options.required else "Keep one."
                )
                dataset = with_attributes(dataset, table.parse(), options)
            except DataError as fault:
                if options.required or options.attribute_table:
                    raise
                dataset = dataclasses.replace(
                    dataset, notes=[*dataset.notes, f"{fault} No attributes were read."]
                )
        elif options.required and self._faults and not dataset.class_names:
            raise self._faults[0]
        return dataset

"""Labels that lie in a file of their own: a table, a JSON file or an array."""

from __future__ import annotations

import contextlib
import csv
import dataclasses
import json
import re
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from tf_gen.data.annotations import TableFile, text_files, with_partition
from tf_gen.data.files import Files, reading
from tf_gen.data.formats.numpy_files import load_array
from tf_gen.data.image_set import Dataset, ImageSet
from tf_gen.data.layout.account import Account, AmbiguousError, listed
from tf_gen.data.layout.labels import are_numbers, labelled, unlabelled
from tf_gen.data.layout.names import (
    FILE_HEADERS,
    LABEL_HEADERS,
    SPLIT_HEADERS,
    base_name,
    header_among,
    is_row_number,
    split_of_path,
    words,
)
from tf_gen.data.layout.parts import gather_splits, with_shared_classes
from tf_gen.data.options import FOLDERS, NONE, NUMBERS, ReadOptions
from tf_gen.data.tables import YES_OR_NO, Table, lines_of, number_in, parse_table, rows_in
from tf_gen.errors import DataError

# `prepare` numbers its class folders and its records. This file gives the name of each number.
CLASS_NAMES = "class_names.json"
# StyleGAN's archives keep their labels here, and their folders are only shards.
_STYLEGAN = "dataset.json"
_JSON_FILES = (_STYLEGAN, "metadata.jsonl", "labels.json")
_LABEL_FILE_WORDS = {"label", "labels", "annotations"}
_NO_LABELS = re.compile(r"(?i)submission|partition|landmark|box|identity|readme|licen[cs]e|credit")
# A folder may hold a caption for every picture, so only a few tables are tried.
_TRIED = 8


@dataclasses.dataclass(frozen=True, eq=False)
class _Source:
    table: Table
    column: str
    # Its name among the data's own files, if it is one of them.
    member: str | None = None

    def values(self) -> np.ndarray:
        numbers = self.table.numbers(self.column)
        return np.array(self.table.cells(self.column)) if np.isnan(numbers).any() else numbers


def _json_table(where: str, data: bytes) -> Table:
    """Read pairs of a file and its label, an object of the same, or an object in each line."""
    lines = lines_of(where, data)
    with reading(where, ValueError, TypeError, AttributeError, LookupError, RecursionError):
        if where.endswith(".jsonl"):
            rows = [json.loads(line) for line in lines if line.strip()]
        else:
            found = json.loads("".join(lines))
            found = found.get("labels", found) or [] if isinstance(found, dict) else found
            pairs = found.items() if isinstance(found, dict) else found
            rows = [x if isinstance(x, dict) else {"file": x[0], "label": x[1]} for x in pairs]
        names = list(rows[0]) if rows else ["file", "label"]
        file = header_among(names, FILE_HEADERS) or names[0]
        columns = {x: ["" if row.get(x) is None else str(row[x]).strip() for row in rows] for x in names}
    return Table.of(where, columns.pop(file), columns)


def _table_in(file: TableFile) -> Table:
    is_json = file.where.lower().endswith((".json", ".jsonl"))
    return _json_table(file.where, file.read()) if is_json else file.parse()


def _label_column(table: Table, wanted: str | None, is_given: bool) -> str | None:
    columns = [x for x in table.columns if not (table.has_header and is_row_number(x))]
    if wanted:
        if found := wanted if wanted in table.columns else header_among(columns, [wanted.lower()]):
            return found
        raise DataError(f"--labels: {table.where} has no column {wanted}, only {listed(columns, 12)}.")
    if found := header_among(columns, LABEL_HEADERS):
        return found
    columns = [x for x in columns if not header_among([x], SPLIT_HEADERS)]
    if is_given and len(columns) != 1 and table.has_header:
        raise AmbiguousError(
            f"Name one of the columns {listed(columns, 12)} as in --labels {table.where}:COLUMN."
        )
    name = base_name(table.where)
    if not columns or not (is_given or _LABEL_FILE_WORDS & set(words(name)) or split_of_path(name)):
        return None
    # A column of yes and no under a name of its own is an attribute. Boxes may follow a class's name.
    values = table.numbers(columns[0], YES_OR_NO)
    is_attribute = np.isin(values, (-1, 0, 1)).all() and (table.has_header or values.min() < 0)
    is_alone = len(columns) == 1 or (not table.has_header and np.isnan(values).all())
    return columns[0] if is_given or (is_alone and not is_attribute) else None


def label_file_names(files: Files) -> list[str]:
    """The files that might hold labels, the likeliest first."""
    tables = [name for name in text_files(files) if not _NO_LABELS.search(base_name(name))]
    tables.sort(
        key=lambda x: (not _LABEL_FILE_WORDS & set(words(base_name(x))), x.endswith(".txt"), x.count("/"))
    )
    return [x for x in files.names if base_name(x) in _JSON_FILES] + tables[:_TRIED]


class LabelFiles:
    def __init__(self, files: Files, options: ReadOptions, has_names: bool = True) -> None:
        """Only images with names find a table by themselves."""
        self._files, self._options = files, options
        self._sources: list[_Source] = []
        self._fault: str | None = None
        self._has_shards = False
        file, self._column = options.label_source
        self._given = None if file is None else self._find(file)
        if has_names and not file:
            for name in label_file_names(files):
                self._try(name)
            if self._column and not self._sources:
                raise DataError(f"--labels :{self._column}: no table in {files} has such a column.")

    def _find(self, file: str) -> TableFile:
        is_inside = not Path(file).expanduser().is_file() and self._files.has(file)
        return TableFile.among(self._files, file) if is_inside else TableFile.at(file)

    def _try(self, name: str) -> None:
        try:
            table = _table_in(TableFile.among(self._files, name))
            if column := _label_column(table, self._column, is_given=False):
                self._sources.append(_Source(table, column, name))
                self._has_shards |= base_name(name) == _STYLEGAN
        except DataError as fault:
            self._has_shards |= name == _STYLEGAN
            if "labels" in words(base_name(name)) or base_name(name) in _JSON_FILES:
                self._fault = self._fault or str(fault)

    @property
    def members(self) -> list[str]:
        """The data's own files that are read here."""
        given = self._files.among([str(Path(self._given.where).resolve())]) if self._given else []
        return [*(x.member for x in self._sources if x.member), *given, CLASS_NAMES]

    def applied_to(self, dataset: Dataset, account: Account) -> Dataset:
        choice = self._options.labels
        dataset = self._with_splits(dataset)
        if choice == NONE:
            return dataset.mapped(unlabelled)
        if self._given and any(images.names is None for images in dataset.splits.values()):
            return self._by_order(dataset, self._given, account)
        if self._given:
            if self._given.where.lower().endswith((".npy", ".npz")):
                raise DataError(
                    f"--labels {self._given.where} has no file names, which pictures are matched by."
                )
            table = _table_in(self._given)
            self._sources = [
                _Source(table, _label_column(table, self._column, True) or "", self._given.member)
            ]
        dataset = self._with_written_names(dataset)
        if choice != FOLDERS:
            parts = [(name, self._by_name(name, images, account)) for name, images in dataset.splits.items()]
            dataset = dataclasses.replace(dataset, splits={str(k): x for k, x in with_shared_classes(parts)})
        if choice == NUMBERS:
            return dataset.mapped(lambda images: dataclasses.replace(images, class_names=()))
        return dataset

    def _with_splits(self, dataset: Dataset) -> Dataset:
        """Pictures in one folder may be split by a column, or by tables called train and test."""
        images = dataset.splits.get("all")
        if images is None or images.names is None:
            return dataset
        for source in self._sources:
            with contextlib.suppress(DataError):
                if header_among(source.table.columns, ("partition", "split")):
                    return with_partition(dataset, source.table)
        tables = {
            split: x.table for x in self._sources if (split := split_of_path(base_name(x.member or "")))
        }
        if len(tables) < 2:
            return dataset
        members = {split: table.rows_of(images.names)[0] >= 0 for split, table in tables.items()}
        counts = np.sum(list(members.values()), axis=0)
        if counts.max() > 1:
            return dataset
        parts = [*members.items(), (None, counts == 0)]
        splits = gather_splits((split, images.subset(np.flatnonzero(x))) for split, x in parts if x.any())
        return dataclasses.replace(dataset, splits=splits)

    def _with_written_names(self, dataset: Dataset) -> Dataset:
        found = [name for name in self._files.names if base_name(name) == CLASS_NAMES]
        if len(found) != 1:
            return dataset
        with reading(self._files.describe(found[0]), ValueError, AttributeError):
            written = {int(number): str(x) for number, x in json.loads(self._files.read(found[0])).items()}
        is_named = any(name != str(number) for number, name in written.items())
        names = [written.get(number, str(number)) for number in range(len(written))] if is_named else []

        def renamed(images: ImageSet) -> ImageSet:
            if not are_numbers(images.class_names):
                if images.labels is None or images.class_names:
                    return images
                return labelled(images, found[0], images.labels, names)
            places = np.zeros(len(images), int) if images.labels is None else images.labels
            return labelled(images, found[0], np.array(list(map(int, images.class_names)))[places], names)

        return dataset.mapped(renamed)

    def _rows(self, source: _Source, split: str, names: Sequence[str]) -> np.ndarray:
        """A table speaks only of the pictures below its own folder, and of the split in its own name."""
        rows = np.full(len(names), -1)
        own = split_of_path(source.member or base_name(source.table.where))
        if own and split != "all" and (own == "train") != (split == "train"):
            return rows
        folder = PurePosixPath(source.member or "").parent
        start = f"{folder}/" if split_of_path(str(folder)) else ""
        inside = [index for index, name in enumerate(names) if name.startswith(start)]
        rows[inside] = source.table.rows_of([names[index] for index in inside], strictly=True)[0]
        return rows

    def _by_name(self, split: str, images: ImageSet, account: Account) -> ImageSet:
        names = images.names or ()
        if self._has_shards and are_numbers(images.class_names):
            images = unlabelled(images)
        try:
            found = {
                x: rows for x in self._sources if (rows := self._rows(x, split, names)).max(initial=-1) >= 0
            }
        except DataError as fault:
            return unlabelled(images, str(fault)) if self._given or images.labels is None else images
        if not found:
            if self._given:
                account.notes.append(
                    f"{self._given.where} names none of the {split} pictures, such as {names[0]}."
                )
            return unlabelled(images, self._fault) if self._fault and images.labels is None else images
        cells: list[Any] = [None] * len(images)
        for source, rows in found.items():
            account.notes += source.table.notes
            for index, value in zip(
                np.flatnonzero(rows >= 0).tolist(), source.values()[rows[rows >= 0]].tolist()
            ):
                if cells[index] not in (None, value):
                    both = " and ".join(x.table.where for x in found)
                    return unlabelled(
                        images, f"{both} disagree about {names[index]}. Choose with --labels FILE."
                    )
                cells[index] = value
        where = f"{source.table.where}, column {source.column}"
        if None in cells:
            tabled = unlabelled(images, f"{source.table.where} has no row for {names[cells.index(None)]}.")
        else:
            tabled = labelled(images, where, cells)
        if images.labels is not None and not (
            self._given or self._column or self._are_shards(images, tabled)
        ):
            if tabled.labels is None or _are_alike(images.labels, tabled.labels):
                return images
            return unlabelled(
                images,
                f"The folders and {where} give different classes. Choose with --labels folders or "
                f"--labels {source.table.where}.",
            )
        account.understood.append(f"labels from {base_name(where)}")
        return tabled

    @staticmethod
    def _are_shards(images: ImageSet, tabled: ImageSet) -> bool:
        """Numbered folders that each mix the table's classes only keep the folders small."""
        if images.labels is None or tabled.labels is None or not are_numbers(images.class_names):
            return False
        return len(set(zip(images.labels, tabled.labels))) >= 2 * len(set(images.labels))

    def _by_order(self, dataset: Dataset, file: TableFile, account: Account) -> Dataset:
        counts = [len(images) for images in dataset.splits.values()]
        if file.where.lower().endswith((".npy", ".npz")):
            values = load_array(file.where, self._column)
        else:
            values = self._column_of(file, sum(counts))
        if np.ndim(values) == 0 or len(values) != sum(counts):
            raise DataError(f"--labels {file.where} has {np.size(values)} labels for {sum(counts)} images.")
        whole = labelled(ImageSet.of(np.empty((sum(counts), 0, 0, 0))), file.where, values)
        account.understood.append(f"labels from {base_name(file.where)}, in order")
        splits = {}
        for (name, images), end in zip(dataset.splits.items(), np.cumsum(counts)):
            part = whole.subset(np.arange(end - len(images), end))
            splits[name] = dataclasses.replace(
                images,
                labels=part.labels,
                vectors=part.vectors,
                class_names=part.class_names,
                label_fault=part.label_fault,
            )
        return dataclasses.replace(dataset, splits=splits)

    def _column_of(self, file: TableFile, count: int) -> np.ndarray:
        """A table for images without names: its rows are in their order, and need no column of files."""
        lines = [line for line in lines_of(file.where, file.read()) if not line.startswith("sep=")]
        with reading(file.where, csv.Error):
            tried = [[cells for _, cells in rows_in(lines, delimiter)] for delimiter in ",;\t"]
        rows = max(tried, key=lambda rows: len(rows[-1]) if rows else 0)
        wanted = [self._column.lower()] if self._column else LABEL_HEADERS
        for start, header in enumerate(rows[: max(1, len(rows) - count)], 1):
            if name := self._column if self._column in header else header_among(header, wanted):
                return _typed([(row + [""] * len(header))[header.index(name)] for row in rows[start:]])
        if all(len(row) == 1 for row in rows) and not self._column:
            return _typed([row[0] for row in rows[len(rows) == count + 1 :]])
        table = parse_table(file.where, file.read())
        return _Source(table, _label_column(table, self._column, True) or "").values()


def _typed(cells: Sequence[str]) -> np.ndarray:
    numbers = np.array(list(map(number_in, cells)))
    return np.array(cells) if np.isnan(numbers).any() else numbers


def _are_alike(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether two numberings group the images in the same way."""
    return len(set(zip(first.tolist(), second.tolist()))) == len(np.unique(first)) == len(np.unique(second))

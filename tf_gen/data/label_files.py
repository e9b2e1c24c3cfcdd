"""Labels that lie in a file of their own: a table, a JSON file or an array."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath

import numpy as np

from tf_gen.data.annotations import STYLEGAN_LABELS, TableFile, Tables, is_json_table
from tf_gen.data.files import Files, reading
from tf_gen.data.formats import containers
from tf_gen.data.formats.numpy_files import one_array
from tf_gen.data.image_set import Dataset, ImageSet
from tf_gen.data.layout.labels import are_numbers, labelled, unlabelled
from tf_gen.data.layout.names import (
    FILE_HEADERS,
    LABEL_HEADERS,
    SPLIT_HEADERS,
    base_name,
    header_among,
    is_row_number,
    split_of_path,
    states_labels,
)
from tf_gen.data.layout.parts import with_shared_classes
from tf_gen.data.layout.report import AmbiguousError, ReadReport, either, listed
from tf_gen.data.options import FOLDERS, NONE, NUMBERS, ReadOptions
from tf_gen.data.tables import YES_OR_NO, Table, typed
from tf_gen.errors import DataError

# `prepare` numbers its class folders and its records. This file gives the name of each number.
CLASS_NAMES = "class_names.json"


def _label_column(table: Table, wanted: str | None, is_given: bool) -> str | None:
    columns = [x for x in table.columns if not (table.has_header and is_row_number(x))]
    if wanted:
        found = wanted if wanted in table.columns else header_among(columns, [wanted.lower()])
        if is_given and not found:
            raise DataError(f"--labels: {table.where} has no column {wanted}, only {listed(columns, 12)}.")
        return found
    if found := header_among(columns, LABEL_HEADERS):
        return found
    columns = [x for x in columns if not header_among([x], (*SPLIT_HEADERS, *FILE_HEADERS))]
    if is_given and not columns:
        raise DataError(f"--labels {table.where} has no column of labels.")
    if is_given and columns[1:] and (table.has_header or not any(table.files)):
        raise AmbiguousError(
            f"Name one of the columns {listed(columns, 12)} as in --labels {table.where}:COLUMN."
        )
    name = base_name(table.where)
    if not columns or not (is_given or states_labels(name) or split_of_path(name)):
        return None
    # A column of yes and no under a name of its own is an attribute. Boxes may follow a class's name.
    values = table.numbers(columns[0], YES_OR_NO)
    is_attribute = np.isin(values, (-1, 0, 1)).all() and (table.has_header or values.min() < 0)
    is_alone = len(columns) == 1 or (not table.has_header and np.isnan(values).all())
    return columns[0] if is_given or (is_alone and not is_attribute) else None


def _are_alike(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether two numberings group the images in the same way."""
    return len(set(zip(first.tolist(), second.tolist()))) == len(np.unique(first)) == len(np.unique(second))


class LabelFiles:
    """The file that --labels names, or else the tables among the pictures that have a column of labels."""

    def __init__(self, files: Files, tables: Tables | None, options: ReadOptions, report: ReadReport) -> None:
        self._files, self._options, self._account = files, options, report
        self._own = tables.candidates if tables else []
        file, self._column = options.label_source
        self._given = self._find(file) if file else None
        # Each table's column of labels.
        self.sources: dict[TableFile, str] = {}
        for table in (x for x in self._own if x.columns and not file):
            if column := _label_column(table.table, self._column, is_given=False):
                self.sources[table] = column

    def _find(self, file: str) -> TableFile:
        path = Path(file).expanduser()
        inside = self._files.among([str(path.resolve())]) if path.is_file() else [file]
        if not (inside and self._files.has(inside[0])):
            return TableFile.at(file)
        self._account.used.add(inside[0])
        return next((x for x in self._own if x.name == inside[0]), None) or TableFile(self._files, inside[0])

    def applied_to(self, dataset: Dataset) -> Dataset:
        choice, given = self._options.labels, self._given
        if choice == NONE:
            return dataset.mapped(unlabelled)
        if given and any(images.names is None for images in dataset.splits.values()):
            return self._by_order(dataset, given)
        if given:
            if given.name.lower().endswith(containers.SUFFIXES):
                raise DataError(f"--labels {given.where} has no file names, which pictures are matched by.")
            self.sources = {given: _label_column(given.table, self._column, is_given=True) or ""}
        dataset = self._with_written_names(dataset)
        if choice != FOLDERS and (self._own or given):
            parts = [(name, self._by_name(name, images)) for name, images in dataset.splits.items()]
            dataset = dataclasses.replace(dataset, splits={str(k): x for k, x in with_shared_classes(parts)})
        if choice == NUMBERS:
            return dataset.mapped(lambda images: dataclasses.replace(images, class_names=()))
        return dataset

    def _with_written_names(self, dataset: Dataset) -> Dataset:
        found = [name for name in self._files.names if base_name(name) == CLASS_NAMES]
        if len(found) != 1:
            return dataset
        with reading(self._files.describe(found[0]), ValueError, AttributeError):
            written = {int(number): str(x) for number, x in json.loads(self._files.read(found[0])).items()}
        self._account.used.add(found[0])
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

    def _rows(self, file: TableFile, split: str, names: Sequence[str]) -> np.ndarray:
        """Each picture's row, or -1. A table in a split's folder, or named after a split, covers only that split."""
        rows, own = np.full(len(names), -1), split_of_path(file.name)
        if own and split != "all" and (own == "train") != (split == "train"):
            return rows
        folder = PurePosixPath(file.name).parent
        start = f"{folder}/" if split_of_path(str(folder)) else ""
        inside = [index for index, name in enumerate(names) if name.startswith(start)]
        rows[inside] = file.table.rows_of([names[index] for index in inside], strictly=True)[0]
        return rows

    def _with_table_labels(self, images: ImageSet, rows: Mapping[TableFile, np.ndarray]) -> ImageSet:
        """The images with the labels that the tables give them. `rows` has each picture's row in each table."""
        names, cells = images.names or (), dict[int, str]()
        for file, own in rows.items():
            self._account.notes += file.table.notes
            present = np.flatnonzero(own >= 0)
            for index, cell in zip(present.tolist(), file.table.cells(self.sources[file], own[present])):
                if cells.setdefault(index, cell) != cell:
                    both = " and ".join(x.where for x in rows)
                    return unlabelled(
                        images, f"{both} disagree about {names[index]}. Choose with --labels FILE."
                    )
        if absent := [name for index, name in enumerate(names) if index not in cells]:
            return unlabelled(images, f"{file.where} has no row for {absent[0]}.")
        values = typed([cells[index] for index in range(len(images))])
        return labelled(images, f"{file.where}, column {self.sources[file]}", values)

    def _without_table(self, split: str, images: ImageSet) -> ImageSet:
        if self._given:
            first = next(iter(images.names or ()))
            return unlabelled(
                images, f"{self._given.where} names none of the {split} pictures, such as {first}."
            )
        meant = (x for x in self._own if states_labels(x.name) or is_json_table(x.name))
        fault = next((x.outcome for x in meant if isinstance(x.outcome, DataError)), None)
        return unlabelled(images, str(fault)) if fault and images.labels is None else images

    def _by_name(self, split: str, images: ImageSet) -> ImageSet:
        has_shards = any(base_name(x.name).lower() == STYLEGAN_LABELS for x in self._own)
        if self._given or self._column or (has_shards and are_numbers(images.class_names)):
            images = unlabelled(images)
        try:
            rows = {file: self._rows(file, split, images.names or ()) for file in self.sources}
        except DataError as fault:
            return unlabelled(images, str(fault)) if images.labels is None else images
        if not (rows := {file: own for file, own in rows.items() if (own >= 0).any()}):
            return self._without_table(split, images)
        from_tables, last = self._with_table_labels(images, rows), list(rows)[-1]
        if images.labels is not None:
            if from_tables.labels is None or _are_alike(images.labels, from_tables.labels):
                return images
            # Format 1 took numbered folders for shards.
            if not (self._options.layout.is_v1 and are_numbers(images.class_names)):
                flags = either("--labels", (FOLDERS, last.where))
                return unlabelled(
                    images, f"The folders and {last.where} give different classes. Choose with {flags}."
                )
        for file in rows:
            file.used.add(self.sources[file])
        self._account.understood.append(f"labels from {base_name(last.name)}, column {self.sources[last]}")
        return from_tables

    def _by_order(self, dataset: Dataset, file: TableFile) -> Dataset:
        """Labels for images that have no names: one for each image, through all the splits."""
        counts = [len(images) for images in dataset.splits.values()]
        if file.name.lower().endswith(containers.SUFFIXES) or containers.is_container(
            file.files.head(file.name)
        ):
            values = one_array(file.where, containers.open_container(file.files, file.name), self._column)
            values = values[0] if values.shape == (1, sum(counts)) else values
        else:
            table = file.read(has_files=False)
            cells = table.cells(_label_column(table, self._column, is_given=True) or "")
            # Only the count can show that a column of words has a header.
            is_headed = (
                not table.has_header and len(cells) == sum(counts) + 1 and typed(cells[:1]).dtype == object
            )
            values = typed(cells[1:] if is_headed else cells)
        if np.ndim(values) == 0 or len(values) != sum(counts):
            raise DataError(f"--labels {file.where} has {np.size(values)} labels for {sum(counts)} images.")
        whole = labelled(ImageSet.of(np.empty((sum(counts), 0, 0, 0))), file.where, values)
        self._account.understood.append(f"labels from {base_name(file.where)}, in order")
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

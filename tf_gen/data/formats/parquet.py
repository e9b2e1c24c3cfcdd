"""Parquet and Arrow files with a column of pictures, as Hugging Face publishes them."""

from __future__ import annotations

import dataclasses
import io
import json
from collections.abc import Iterator
from typing import Any

import numpy as np

from tf_gen.data.extents import Extent, Scratch
from tf_gen.data.files import Files, Packed, reading, refuse_non_data
from tf_gen.data.formats.common import one_data_set
from tf_gen.data.formats.picture_sets import Pictures
from tf_gen.data.formats.pictures import picture_names
from tf_gen.data.formats.pixels import image_sets
from tf_gen.data.image_set import Dataset, ImageSet
from tf_gen.data.layout.account import Account, AmbiguousError, listed
from tf_gen.data.layout.labels import labelled, unlabelled
from tf_gen.data.layout.names import IMAGE_KEYS, LABEL_HEADERS, header_among, split_of_path
from tf_gen.data.layout.parts import check_one_series, gather_splits
from tf_gen.data.options import NONE, ReadOptions
from tf_gen.errors import DataError, UserError

FORMAT = "parquet"
_ROWS = 256


class _Table:
    def __init__(self, files: Files, name: str) -> None:
        self.name, self.where = name, files.describe(name)
        refuse_non_data(self.where, files.head(name))
        try:
            import pyarrow.parquet
        except ImportError as error:
            raise UserError(f"Reading {self.where} needs pyarrow: pip install pyarrow") from error
        self._faults = (pyarrow.ArrowException, OSError)
        extent = files.extent(name)
        with reading(self.where, *self._faults):
            if name.lower().endswith(".arrow"):
                self.schema = pyarrow.ipc.open_stream(extent.open()).schema
                self._batches = lambda column: pyarrow.ipc.open_stream(extent.open())
            else:
                file = pyarrow.parquet.ParquetFile(extent.open())
                self.schema = file.schema_arrow
                self._batches = lambda column: file.iter_batches(_ROWS, columns=[column])

    def cells(self, column: str) -> Iterator[Any]:
        with reading(self.where, *self._faults):
            for batch in self._batches(column):
                yield from batch.column(column).to_pylist()

    def column_called(self, wanted: str, flag: str) -> str:
        if wanted not in self.schema.names:
            raise DataError(f"{flag}: {self.where} has only the columns {listed(self.schema.names, 12)}.")
        return wanted

    def holds_pictures(self, column: str) -> bool:
        return "binary" in str(self.schema.field(column).type)

    def image_column(self, wanted: str | None) -> str | None:
        if wanted:
            return self.column_called(wanted, f"--layout images={wanted}")
        found = list(filter(self.holds_pictures, self.schema.names))
        found = found or [
            x.name for x in self.schema if x.name.lower() in IMAGE_KEYS and "list" in str(x.type)
        ]
        if found[1:]:
            raise AmbiguousError(
                f"{self.where}: each of {listed(found)} could be the images. Choose with --layout images=COLUMN."
            )
        return found[0] if found else None

    def class_names(self, column: str) -> list[str]:
        try:
            described = json.loads(self.schema.metadata[b"huggingface"])
            return list(map(str, described["info"]["features"][column]["names"]))
        except (TypeError, KeyError, ValueError):
            return []


def _pictures(
    files: Files, columns: dict[_Table, str], options: ReadOptions, account: Account
) -> list[ImageSet]:
    """Parquet has no access to single rows, so the encoded pictures are copied to a scratch file."""
    scratch, places, members = Scratch(), {}, []
    last = scratch.add(io.BytesIO())
    for table, column in columns.items():
        names = []
        for row, cell in enumerate(table.cells(column)):
            last = scratch.add(io.BytesIO((cell.get("bytes") if isinstance(cell, dict) else cell) or b""))
            names.append(f"{table.name}#{row}")
            places[names[-1]] = (last.offset, last.size)
        members.append(names)
    if not places:
        raise DataError(f"{files} has no rows.")
    packed = Packed(files.root, Extent(last.path, 0, last.offset + last.size, scratch), places)
    pictures = Pictures(packed, list(places), options, account)
    return [pictures.image_set(names) for names in members]


def _arrays(
    files: Files, columns: dict[_Table, str], options: ReadOptions, account: Account
) -> list[ImageSet]:
    with reading(files, ValueError):
        arrays = [np.stack([np.asarray(x) for x in table.cells(column)]) for table, column in columns.items()]
    sets = image_sets(str(files), arrays, options, account)
    return [images.mapped(options.convert) for images in sets]


def _with_labels(table: _Table, images: ImageSet, options: ReadOptions, account: Account) -> ImageSet:
    wanted, names = options.label_key, table.schema.names
    column = (
        table.column_called(wanted, f"--labels :{wanted}") if wanted else header_among(names, LABEL_HEADERS)
    )
    column = column or next(filter(table.class_names, names), None)
    if column is None or options.labels == NONE or not len(images):
        return images
    account.understood.append(f"labels from {column}")
    cells = ["" if cell is None else cell for cell in table.cells(column)]
    if any(isinstance(cell, list | dict) for cell in cells) and not (
        all(isinstance(cell, list) for cell in cells) and len(set(map(len, cells))) == 1
    ):
        return unlabelled(
            images, f"{table.where}, column {column}: its cells are neither labels nor vectors."
        )
    return labelled(images, f"{table.where}, column {column}", cells, table.class_names(column))


def read(files: Files, options: ReadOptions, account: Account) -> Dataset | None:
    names = [name for name in files.names if name.lower().endswith((".parquet", ".arrow"))]
    if len(files.names) == 1 and files.head(files.names[0]).startswith(b"PAR1"):
        names = files.names
    if not names:
        return None
    beside = len(picture_names(files))
    try:
        tables = [_Table(files, name) for name in one_data_set(files, names)]
        columns = {x: column for x in tables if (column := x.image_column(options.layout.images))}
        if not columns:
            raise DataError(
                f"{tables[0].where} has no column of pictures; it has {listed(tables[0].schema.names)}."
            )
    except UserError as error:
        if not beside:
            raise
        account.notes.append(f"{error} The picture files beside it were read instead.")
        return None
    check_one_series(
        ((split_of_path(x.name), x.name) for x in columns), files, "Name the file that you mean."
    )
    is_encoded = all(table.holds_pictures(column) for table, column in columns.items())
    sets = (_pictures if is_encoded else _arrays)(files, columns, options, account)
    if sum(map(len, sets)) <= beside:
        return None
    parts = [
        (
            split_of_path(table.name),
            _with_labels(table, dataclasses.replace(images, names=None), options, account),
        )
        for table, images in zip(columns, sets)
        if len(images)
    ]
    return Dataset(gather_splits(parts), FORMAT)

"""Parquet and Arrow files with a column of pictures, as Hugging Face publishes them."""

from __future__ import annotations

import dataclasses
import io
import json
import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from tf_gen.data.extents import Extent
from tf_gen.data.files import Files, reading, refuse_non_data
from tf_gen.data.formats.common import Cells, column_called, image_column, one_data_set, split_by_column
from tf_gen.data.formats.picture_sets import Pictures
from tf_gen.data.formats.pixels import image_sets
from tf_gen.data.image_set import SMALL_BYTES, Dataset, ImageSet
from tf_gen.data.layout.labels import labelled, unlabelled
from tf_gen.data.layout.names import IMAGE_KEYS, LABEL_HEADERS, SPLIT_HEADERS, header_among, split_of_path
from tf_gen.data.layout.parts import Part, check_one_series, gather_splits
from tf_gen.data.layout.report import ReadReport, listed
from tf_gen.data.options import NONE, ReadOptions
from tf_gen.errors import DataError, UserError

if TYPE_CHECKING:
    import pyarrow

FORMAT = "parquet"
_ROWS, _SCANNED_BYTES = 256, 1 << 24
# Of LZ4 and of Zstandard.
_CODEC_MAGICS = (0x184D2204, 0xFD2FB528)
# What a number in a list, and a cell, cost once they are Python objects.
_VALUE_BYTES, _CELL_BYTES = 16, 1024
# `datasets.map` leaves its results beside the data.
_CACHED = re.compile(r"(^|/)cache-[^/]*\.arrow$")


def _decompressed_size(extent: Extent) -> int:
    """The size of an Arrow file's compressed buffers, which pyarrow tells only once they are in memory.

    Each is aligned to 8 bytes, and starts with its length and then the magic number of its codec.
    """
    total = 0
    for start in range(0, extent.size, _SCANNED_BYTES):
        data = extent.read(start, _SCANNED_BYTES + 8)
        words = np.frombuffer(data, "<i8", len(data) // 8)
        lengths = words[:-1][np.isin(words[1:] & 0xFFFFFFFF, _CODEC_MAGICS)]
        total += int(lengths[(lengths > 0) & (lengths < 1 << 40)].sum())
    return total


class _Table:
    """A parquet or Arrow file, read a column at a time."""

    def __init__(self, files: Files, name: str) -> None:
        self.name, self.where, head = name, files.describe(name), files.head(name)
        refuse_non_data(self.where, head)
        try:
            import pyarrow.parquet
        except ImportError as error:
            raise UserError(f"Reading {self.where} needs pyarrow: pip install pyarrow") from error
        self.extent, self._faults = files.extent(name), (pyarrow.ArrowException, OSError)
        self._parquet = None
        with reading(self.where, *self._faults):
            if head.startswith(b"ARROW1"):
                self.schema = pyarrow.ipc.open_file(self.extent.open()).schema
            elif name.lower().endswith(".arrow"):
                self.schema = pyarrow.ipc.open_stream(self.extent.open()).schema
            else:
                self._parquet = pyarrow.parquet.ParquetFile(self.extent.open())
                self.schema = self._parquet.schema_arrow
        if self._parquet is None:
            self.extent.origin.spend(_decompressed_size(self.extent))

    def _batches(self, column: str) -> Iterator[pyarrow.RecordBatch]:
        import pyarrow

        if self._parquet is not None:
            yield from self._parquet_batches(self._parquet, column)
        elif self.extent.read(0, 6) == b"ARROW1":
            file = pyarrow.ipc.open_file(self.extent.open())
            yield from map(file.get_batch, range(file.num_record_batches))
        else:
            yield from pyarrow.ipc.open_stream(self.extent.open())

    def _parquet_batches(
        self, file: pyarrow.parquet.ParquetFile, column: str
    ) -> Iterator[pyarrow.RecordBatch]:
        for number in range(file.num_row_groups):
            group = file.metadata.row_group(number)
            chunks = [group.column(index) for index in range(group.num_columns)]
            chunks = [x for x in chunks if f"{x.path_in_schema}.".startswith(f"{column}.")]
            size = sum(x.total_uncompressed_size for x in chunks)
            self.extent.origin.spend(size + _VALUE_BYTES * sum(x.num_values for x in chunks))
            # Every row may repeat one value that is as large as its whole chunk.
            rows = max(1, min(_ROWS, SMALL_BYTES // max(1, size)))
            yield from file.iter_batches(rows, [number], [column], use_threads=False)

    def cells(self, column: str) -> Iterator[object]:
        with reading(self.where, *self._faults):
            for batch in self._batches(column):
                values = batch.column(column)
                self.extent.origin.spend(_CELL_BYTES * len(values))
                for cell in values:
                    self.extent.origin.spend(_size(content := cell.as_py()))
                    yield content

    def kind(self, column: str) -> str:
        return str(self.schema.field(column).type)

    def image_columns(self) -> list[str]:
        names = self.schema.names
        encoded = [x for x in names if "binary" in self.kind(x) and "list" not in self.kind(x)]
        return encoded or [x for x in names if x.lower() in IMAGE_KEYS and "list" in self.kind(x)]

    def class_names(self, column: str) -> list[str]:
        with reading(self.where):
            try:
                described = json.loads(self.schema.metadata[b"huggingface"])
                return list(map(str, described["info"]["features"][column]["names"]))
            except (TypeError, KeyError, ValueError):
                return []


def _encoded(cell: object) -> bytes:
    content = cell.get("bytes") if isinstance(cell, dict) else cell
    return content if isinstance(content, bytes) else b""


def _size(cell: object) -> int:
    return len(cell) if isinstance(cell, str | list) else len(_encoded(cell))


def find(files: Files, rivals: Sequence[str]) -> list[str]:
    names = [name for name in files.names if name.lower().endswith((".parquet", ".arrow"))]
    if len(files.names) == 1 and files.head(files.names[0]).startswith((b"PAR1", b"ARROW1")):
        names = files.names
    if not rivals:
        return [name for name in names if not _CACHED.search(name)] or names
    # Beside pictures, a table may hold only their paths.
    tables = [_Table(files, name) for name in names]
    firsts = [next(table.cells(column), None) for table in tables for column in table.image_columns()]
    return names if any(_encoded(cell) or isinstance(cell, list) for cell in firsts) else []


def _pictures(
    files: Files, columns: dict[_Table, str], options: ReadOptions, report: ReadReport
) -> list[ImageSet]:
    """Read encoded pictures by way of a temporary file, since parquet has no access to single rows."""
    cells, members = Cells(files), []
    for table, column in columns.items():
        origin, sizes = table.extent.origin, []
        first = origin.unpack(io.BytesIO())
        for cell in table.cells(column):
            if isinstance(cell, dict) and cell.get("path") and not cell.get("bytes"):
                raise DataError(
                    f"{table.where} holds only the paths of its pictures, such as {cell['path']}. Name their folder."
                )
            sizes.append(origin.unpack(io.BytesIO(_encoded(cell)), is_counted=True).size)
        first.size = sum(sizes)
        members.append(cells.add(table.name, first, np.cumsum([0, *sizes])[:-1], np.array(sizes)))
    if not cells.names:
        raise DataError(f"{files} has no rows.")
    pictures = Pictures(cells, cells.names, options, report)
    return [dataclasses.replace(pictures.image_set(names), names=None) for names in members]


def _arrays(
    files: Files, columns: dict[_Table, str], options: ReadOptions, report: ReadReport
) -> list[ImageSet]:
    with reading(files, ValueError):
        arrays = [np.stack([np.asarray(x) for x in table.cells(column)]) for table, column in columns.items()]
    return image_sets(str(files), arrays, options, report)


def _with_labels(table: _Table, column: str, images: ImageSet) -> ImageSet:
    where = f"{table.where}, column {column}"
    cells = ["" if cell is None else cell for cell in table.cells(column)]
    lengths = {len(cell) if isinstance(cell, list) else None for cell in cells}
    if len(lengths) > 1 or any(isinstance(cell, dict) for cell in cells):
        return unlabelled(images, f"{where}: its cells are neither labels nor vectors.")
    return labelled(
        images,
        where,
        np.array(cells, object if isinstance(cells[0], str) else None),
        table.class_names(column),
    )


def _parts(
    table: _Table, image: str, images: ImageSet, options: ReadOptions, report: ReadReport
) -> list[Part]:
    names, split = table.schema.names, split_of_path(table.name)
    label = header_among(names, LABEL_HEADERS) or next(filter(table.class_names, names), None)
    if options.label_key:
        label = column_called(table.where, names, options.label_key, "--labels :")
    if options.labels == NONE:
        label = None
    if label:
        report.understood.append(f"labels from {label}")
        images = _with_labels(table, label, images)
    usage = None if split or options.layout.ignores_stated_splits else header_among(names, SPLIT_HEADERS)
    parts = split_by_column(images, list(map(str, table.cells(usage)))) if usage else None
    report.used.add(table.name)
    report.leave_out(table.name, (x for x in names if x not in (image, label, parts and usage)))
    return parts or [(split, images)]


def read(files: Files, names: Sequence[str], options: ReadOptions, report: ReadReport) -> Dataset:
    tables, columns = [_Table(files, name) for name in one_data_set(files, names)], {}
    for table in tables:
        if column := image_column(table.where, table.schema.names, table.image_columns(), options.layout):
            columns[table] = column
    if not columns:
        raise DataError(
            f"{tables[0].where} has no column of pictures; it has {listed(tables[0].schema.names)}."
        )
    check_one_series(((split_of_path(x.name), x.name) for x in columns), files)
    is_encoded = all("binary" in table.kind(column) for table, column in columns.items())
    sets = (_pictures if is_encoded else _arrays)(files, columns, options, report)
    filled = [(table, images) for table, images in zip(columns, sets) if len(images)]
    parts = (
        part for table, images in filled for part in _parts(table, columns[table], images, options, report)
    )
    return Dataset(gather_splits(parts), FORMAT).mapped(ImageSet.held_if_small)

"""`open_dataset`: images in any supported form, recognised by content."""

from __future__ import annotations

import dataclasses
import logging
import os
from pathlib import Path

from tf_gen.data.annotations import Annotations, TableFile, TableOptions, with_attributes
from tf_gen.data.files import ARCHIVE_SUFFIXES, Files, open_files
from tf_gen.data.formats import arrays, batches, idx, pictures, stanford, tfrecords
from tf_gen.data.formats.common import ReadOptions, gather_splits
from tf_gen.data.image_set import Dataset
from tf_gen.errors import DataError, NotFoundError

log = logging.getLogger(__name__)

SAMPLE = "sample"
_SAMPLE_FILE = Path(__file__).parent / "sample" / "fashion_mnist.npz"
_SAMPLE_CLASSES = (
    "T-shirt/top",
    "Trouser",
    "Pullover",
    "Dress",
    "Coat",
    "Sandal",
    "Shirt",
    "Sneaker",
    "Bag",
    "Ankle boot",
)
# A folder with several formats is read as the first; containers come before the pictures they were made from.
_READERS = (batches.read, idx.read, stanford.read, tfrecords.read, arrays.read)
_ANY_TABLES = TableOptions()


def _recognise(files: Files, options: ReadOptions, tables: TableOptions | None) -> Dataset | None:
    has_pictures = bool(pictures.picture_names(files))
    for read in _READERS:
        try:
            dataset = read(files, options)
        except DataError:
            if has_pictures and read in (stanford.read, arrays.read):
                continue  # a stray array beside pictures: it is skipped and counted
            raise
        if dataset is not None:
            if has_pictures:
                note = f"{files.root} holds both {dataset.format} and pictures; the pictures were not read."
                dataset = dataclasses.replace(dataset, notes=[*dataset.notes, note])
            # Records may differ in size, so their reader converts each one.
            if read is not tfrecords.read and (options.size or options.channels or options.crop):
                dataset = dataset.mapped(lambda images: images.mapped(options.convert))
            if tables and tables.attribute_table:
                dataset = with_attributes(dataset, TableFile.at(tables.attribute_table).parse(), tables)
            return dataset
    if not has_pictures:
        return _in_archives(files, options, tables)
    if tables is None:
        return pictures.read(files, options)
    annotations = Annotations(files, tables)
    dataset = pictures.read(annotations.other_files, options)
    return dataset and annotations.applied_to(dataset)


def _in_archives(files: Files, options: ReadOptions, tables: TableOptions | None) -> Dataset | None:
    """A folder that holds only archives: one, or one for each split."""
    paths = [files.root / name for name in files.names if name.lower().endswith(ARCHIVE_SUFFIXES)]
    found = {path: _recognise(open_files(path), options, tables) for path in paths if files.root.is_dir()}
    datasets = [dataset for dataset in found.values() if dataset is not None]
    if not datasets:
        return None
    parts = [
        (None if name == "all" else name, x) for dataset in datasets for name, x in dataset.splits.items()
    ]
    if len(parts) > len(dict(parts)) and not all("ImageNet" in dataset.format for dataset in datasets):
        raise DataError(
            f"{files.root} holds several archives of data: {paths[0].name}, {paths[1].name}. Name one."
        )
    return dataclasses.replace(datasets[0], splits=gather_splits(parts))


def files_of(source: str | os.PathLike[str]) -> Files:
    path = _SAMPLE_FILE if source == SAMPLE else Path(source).expanduser()
    if not path.exists():
        raise NotFoundError(f"The data {path} does not exist.")
    return open_files(path)


def open_dataset(
    source: str | os.PathLike[str] | Files,
    options: ReadOptions | None = None,
    tables: TableOptions | None = _ANY_TABLES,
) -> Dataset:
    """`source` is a file, a folder, an archive, or the word `sample` for the built-in images.

    Pictures get the attributes and the splits of the tables that come with them, unless `tables` is None.
    """
    files = source if isinstance(source, Files) else files_of(source)
    dataset = _recognise(files, options or ReadOptions(), tables)
    if dataset is None:
        path = files.root if isinstance(source, Files) else source
        raise DataError(
            f"{path} holds no images in a known form (pictures, npz or npy, CIFAR batches, idx, "
            "TFRecords, SVHN or STL-10; in a folder, a zip or a tar)."
        )
    for note in dict.fromkeys(dataset.notes):
        log.warning("%s", note)
    if source == SAMPLE:
        return dataclasses.replace(
            dataset, format="built-in Fashion-MNIST sample", class_names=_SAMPLE_CLASSES
        )
    return dataset

"""`open_dataset`: images in any supported form, recognised by content."""

from __future__ import annotations

import dataclasses
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from tf_gen.data.annotations import Annotations, TableFile, TableOptions, with_attributes
from tf_gen.data.files import ARCHIVE_SUFFIXES, Files, open_files
from tf_gen.data.formats import arrays, batches, idx, parquet, pictures, pixel_tables, stl, tfrecords
from tf_gen.data.image_set import Dataset, ImageSet, shape_text
from tf_gen.data.label_files import LabelFiles
from tf_gen.data.layout.account import Account, listed, printable
from tf_gen.data.layout.labels import with_attribute_vectors
from tf_gen.data.layout.parts import gather_splits
from tf_gen.data.options import ATTRIBUTES, ReadOptions
from tf_gen.errors import DamagedPicturesError, DataError, NotFoundError

log = logging.getLogger(__name__)

SAMPLE = "sample"
_SAMPLE_FILE = Path(__file__).parent / "sample" / "fashion_mnist.npz"
_SAMPLE_CLASSES = (
    *("T-shirt/top", "Trouser", "Pullover", "Dress", "Coat"),
    *("Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot"),
)
# A folder with several formats is read as the first; containers come before the pictures they were made from.
_READERS = (batches, idx, stl, tfrecords, arrays, parquet, pixel_tables)
# Their images may differ in size, so they convert each one themselves.
_CONVERTING = (tfrecords, parquet)
_ANY_TABLES = TableOptions()


def _in_containers(
    files: Files, options: ReadOptions, tables: TableOptions | None, account: Account
) -> Dataset | None:
    for reader in _READERS:
        dataset = reader.read(files, options, account)
        if dataset is None:
            continue
        if pictures.picture_names(files):
            account.notes.append(
                f"{files} holds both {dataset.format} and pictures; the pictures were not read."
            )
        if reader not in _CONVERTING and options.converts:
            dataset = dataset.mapped(lambda images: images.mapped(options.convert))
        dataset = LabelFiles(files, options, has_names=False).applied_to(dataset, account)
        if tables and tables.attribute_table:
            dataset = with_attributes(dataset, TableFile.at(tables.attribute_table).parse(), tables)
        return dataset
    return None


def _in_pictures(
    files: Files, options: ReadOptions, tables: TableOptions | None, account: Account
) -> Dataset | None:
    if not pictures.picture_names(files):
        return None
    if tables is None:
        return pictures.read(files, options, account)
    labels = LabelFiles(files, options)
    annotations = Annotations(files, tables)
    # The tables would otherwise be counted as skipped.
    others = set(files.names).difference(labels.members, annotations.members)
    dataset = pictures.read(files.listing(others), options, account)
    return dataset and annotations.applied_to(labels.applied_to(annotations.partitioned(dataset), account))


def _in_archives(
    files: Files, options: ReadOptions, tables: TableOptions | None, account: Account
) -> Dataset | None:
    """A folder that holds only archives: one, or one for each split."""
    paths = [files.root / name for name in files.names if name.lower().endswith(ARCHIVE_SUFFIXES)]
    found = {
        path: recognise(open_files(path), options, tables, account) for path in paths if files.root.is_dir()
    }
    datasets = [dataset for dataset in found.values() if dataset is not None]
    if not datasets:
        return None
    parts = [
        (None if name == "all" else name, x) for dataset in datasets for name, x in dataset.splits.items()
    ]
    if len(parts) > len(dict(parts)) and not all("ImageNet" in dataset.format for dataset in datasets):
        raise DataError(
            f"{files} holds several archives of data: {paths[0].name}, {paths[1].name}. Name one."
        )
    return dataclasses.replace(datasets[0], splits=gather_splits(parts))


def recognise(
    files: Files, options: ReadOptions, tables: TableOptions | None, account: Account
) -> Dataset | None:
    found = (read(files, options, tables, account) for read in (_in_containers, _in_pictures, _in_archives))
    return next(filter(None, found), None)


def files_of(source: str | os.PathLike[str]) -> Files:
    path = _SAMPLE_FILE if source == SAMPLE else Path(source).expanduser()
    if not path.exists():
        raise NotFoundError(f"The data {path} does not exist.")
    return open_files(path)


@contextmanager
def naming_all_damage(options: ReadOptions) -> Iterator[None]:
    try:
        yield
    except DamagedPicturesError as error:
        raise (error if options.skip_damaged else error.with_all()) from None


def _classes_text(dataset: Dataset) -> str:
    labels = [x.labels for x in dataset.splits.values() if x.labels is not None]
    if widths := [x.vectors.shape[1] for x in dataset.splits.values() if x.vectors is not None]:
        return f"with vectors of {widths[0]:,} values"
    if not labels:
        return (
            "labels that are no classes"
            if any(x.label_fault for x in dataset.splits.values())
            else "no labels"
        )
    count = len(np.unique(np.concatenate(labels)))
    names = f" ({listed(dataset.class_names, 4)})" if dataset.class_names else ""
    return f"{count:,} class{'es' * (count > 1)}{names}"


def summary(dataset: Dataset) -> str:
    """What was understood, in one line."""
    counts = ", ".join(f"{len(x.without_damaged()):,} {name}" for name, x in dataset.splits.items())
    sizes = " and ".join(dict.fromkeys(shape_text(x.shape) for x in dataset.splits.values()))
    how = f" ({', '.join(dataset.understood)})" if dataset.understood else ""
    return f"{dataset.format}{how}: {counts.removesuffix(' all')} images of {sizes}, {_classes_text(dataset)}"


def accounted(dataset: Dataset, account: Account, source: object) -> Dataset:
    """Tell the user how the data was read."""
    dataset = dataclasses.replace(
        dataset,
        notes=list(dict.fromkeys([*account.notes, *dataset.notes])),
        understood=list(dict.fromkeys(account.understood)),
        damaged=account.damaged,
    )
    log.info("Read %s as %s.", printable(str(source)), summary(dataset))
    for note in dataset.notes:
        log.warning("%s", note)
    return dataset


def _as_sample(dataset: Dataset, options: ReadOptions) -> Dataset:
    def named(images: ImageSet) -> ImageSet:
        return images if options.labels else dataclasses.replace(images, class_names=_SAMPLE_CLASSES)

    return dataclasses.replace(dataset.mapped(named), format="built-in Fashion-MNIST sample")


def open_dataset(
    source: str | os.PathLike[str] | Files,
    options: ReadOptions | None = None,
    tables: TableOptions | None = _ANY_TABLES,
) -> Dataset:
    """`source` is a file, a folder, an archive, or the word `sample` for the built-in images.

    Pictures get the labels, attributes and splits of the tables that come with them, unless `tables` is None.
    """
    files = source if isinstance(source, Files) else files_of(source)
    options, account = options or ReadOptions(), Account()
    with naming_all_damage(options):
        dataset = recognise(files.with_places_for(options.known_damaged), options, tables, account)
    if dataset is None:
        raise DataError(
            f"{source} holds no images in a known form (pictures, npz or npy, HDF5, parquet, a CSV of pixels, "
            "CIFAR batches, idx, TFRecords, SVHN or STL-10; in a folder, a zip or a tar)."
        )
    if source == SAMPLE:
        dataset, account = _as_sample(dataset, options), Account()
    if options.labels == ATTRIBUTES:
        dataset = dataset.mapped(with_attribute_vectors)
    return accounted(dataset, account, source)

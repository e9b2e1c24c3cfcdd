"""`open_dataset`: images in any supported form, recognised by content."""

from __future__ import annotations

import dataclasses
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from tf_gen.data import in_memory
from tf_gen.data.annotations import TableOptions, Tables, with_attributes, with_splits
from tf_gen.data.downloads import PUBLISHED, published_path
from tf_gen.data.files import Files, open_files
from tf_gen.data.formats import arrays, batches, idx, parquet, pictures, pixel_tables, stl, tfrecords
from tf_gen.data.image_set import Dataset, ImageSet, shape_text
from tf_gen.data.label_files import LabelFiles
from tf_gen.data.layout.labels import with_attribute_vectors
from tf_gen.data.layout.report import AmbiguousError, ReadReport, counted, either, listed
from tf_gen.data.leftovers import OTHER_FORMATS, check_labels_found, refuse_unread, with_leftovers
from tf_gen.data.options import ATTRIBUTES, FORMATS, Layout, ReadOptions
from tf_gen.errors import DamagedPicturesError, DataError, NotFoundError
from tf_gen.text import printable

log = logging.getLogger(__name__)

SAMPLE = "sample"
_SAMPLE_FILE = Path(__file__).parent / "sample" / "fashion_mnist.npz"
_SAMPLE_CLASSES = (
    *("T-shirt/top", "Trouser", "Pullover", "Dress", "Coat"),
    *("Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot"),
)
# Each has `find`, which names its files among those that no earlier one took, and `read`. The last three
# also serve for labels and features, so beside other images they look inside.
_READERS = dict(zip(FORMATS, (pictures, batches, idx, stl, tfrecords, parquet, arrays, pixel_tables)))
_ANY_TABLES = TableOptions()
_KNOWN = "pictures, npz, npy, HDF5, MATLAB, parquet, CSV, amat, CIFAR batches, idx, STL-10 or TFRecords"


def _claims(files: Files, layout: Layout) -> dict[str, list[str]]:
    """The files of each format that holds images here."""
    if layout.format:
        names = _READERS[layout.format].find(files, ())
        return {layout.format: names} if names else {}
    claims, taken, rest = {}, list[str](), files
    for format, reader in _READERS.items():
        if rest.names and (names := reader.find(rest, taken)):
            claims[format], taken = names, [*taken, *names]
            rest = files.listing(set(rest.names).difference(names))
    if len(claims) > 1 and len(claims.get(pictures.FORMAT, ())) == 1:
        del claims[pictures.FORMAT]  # One picture beside a data set is its illustration.
    if len(claims) > 1:
        found = " and as ".join(f"{format} ({listed(names, 1)})" for format, names in claims.items())
        flags = either("--layout", (f"format={format}" for format in claims))
        raise AmbiguousError(f"{files} holds images as {found}. Choose with {flags}.")
    return claims


def _v1_files(files: Files, layout: Layout) -> Files:
    """Format 1 opened archives only where there was no other data, and neither their names nor inner ones."""
    loose = files.expanded(layout.skipped, depth=0)
    return (
        loose if _claims(loose, layout) else files.expanded(layout.skipped, depth=1).without_archive_names()
    )


def recognise(
    files: Files, options: ReadOptions, table_options: TableOptions | None, report: ReadReport
) -> Dataset | None:
    """Read the images among `files`, and account for every file. None if there are no images."""
    layout = options.layout
    files = _v1_files(files, layout) if layout.is_v1 else files.expanded(layout.skipped)
    claims = _claims(files, layout)
    if not claims:
        refuse_unread(files, (), layout)
        return None
    ((format, names),) = claims.items()
    dataset = _READERS[format].read(files, names, options, report)
    refuse_unread(files, report.used.union(names), layout)
    if table_options is None and format == pictures.FORMAT:
        return dataset
    tables = Tables(files, names, layout.is_v1) if format == pictures.FORMAT else None
    labels = LabelFiles(files, tables, options, report)
    if tables:
        dataset = with_splits(dataset, tables, list(labels.sources), layout, report)
    dataset = with_attributes(
        labels.applied_to(dataset), tables, table_options or _ANY_TABLES, layout, report
    )
    if tables:
        tables.account_for(report)
    return with_leftovers(dataset, files, options, report)


def files_of(source: str | os.PathLike[str]) -> Files:
    path = _SAMPLE_FILE if source == SAMPLE else Path(source).expanduser()
    if in_memory.is_name(source):
        raise DataError(
            f"{source} cannot stand for a folder. For pairs, give one domain as data and one as data_B."
        )
    if not path.exists() and source in PUBLISHED:
        path = published_path(str(source))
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
        has_fault = any(x.label_fault for x in dataset.splits.values())
        return "labels that cannot be used" if has_fault else "no labels"
    names = f" ({listed(dataset.class_names, 4)})" if dataset.class_names else ""
    return counted(len(np.unique(np.concatenate(labels))), "class", "classes") + names


def summary(dataset: Dataset) -> str:
    """What was understood, in one line."""
    counts = ", ".join(f"{len(x.without_damaged()):,} {name}" for name, x in dataset.splits.items())
    sizes = " and ".join(dict.fromkeys(shape_text(x.shape) for x in dataset.splits.values()))
    how = f" ({', '.join(dataset.understood)})" if dataset.understood else ""
    return f"{dataset.format}{how}: {counts.removesuffix(' all')} images of {sizes}, {_classes_text(dataset)}"


def accounted(dataset: Dataset, report: ReadReport, source: object) -> Dataset:
    """Tell the user how the data was read."""
    dataset = dataclasses.replace(
        dataset,
        notes=list(dict.fromkeys([*report.notes, *dataset.notes])),
        understood=list(dict.fromkeys(report.understood)),
        damaged=report.damaged,
        left_out=sorted(set(map(printable, report.left_out))),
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
    """`source` is a file, a folder, an archive, a published set's name, or `sample` for the built-in images.

    Pictures get the labels, attributes and splits of the tables that come with them, unless `tables` is None.
    """
    options, report = options or ReadOptions(), ReadReport()
    dataset: Dataset | None
    if in_memory.is_name(source):
        dataset = in_memory.read(str(source), options, report, open_dataset)
    else:
        files = source if isinstance(source, Files) else files_of(source)
        with naming_all_damage(options):
            dataset = recognise(files.with_places_for(options.known_damaged), options, tables, report)
    if dataset is None:
        raise DataError(
            f"{source} holds no images in a known form ({options.layout.format or _KNOWN}). {OTHER_FORMATS}"
        )
    if source == SAMPLE:
        dataset, report = _as_sample(dataset, options), ReadReport()
    if options.labels == ATTRIBUTES:
        dataset = dataset.mapped(with_attribute_vectors)
    check_labels_found(dataset, source, options)
    return accounted(dataset, report, source)


def open_published(
    name: str, data_dir: str | os.PathLike[str] = "data", options: ReadOptions | None = None
) -> Dataset:
    """Open a data set such as "mnist" under `data_dir`, and download it if it is absent."""
    return open_dataset(published_path(name, data_dir), options)

"""What no reader used. It is listed, or refused if it may hold images, labels or splits."""

from __future__ import annotations

import dataclasses
import shlex
from collections.abc import Collection
from pathlib import PurePosixPath

from tf_gen.data.files import ZIP_MAGIC, Files, is_tar
from tf_gen.data.formats import containers
from tf_gen.data.image_set import Dataset
from tf_gen.data.layout.names import base_name, split_named, states_labels, states_splits, stem
from tf_gen.data.layout.report import AmbiguousError, ReadReport, counted, listed
from tf_gen.data.options import ATTRIBUTES, NONE, NUMBERS, Layout, ReadOptions
from tf_gen.errors import DataError

OTHER_FORMATS = "For another format, pass an indexable object to tf_gen.train (see docs/data.md)."
# Archives, databases, arrays and pictures of kinds that are not read.
_UNREAD = (
    *(".7z", ".rar", ".gz", ".bz2", ".xz", ".zst", ".lz4", ".z", ".tbz", ".tbz2", ".txz", ".001", ".z01"),
    *(".mdb", ".lmdb", ".rec", ".beton", ".mds", ".sqlite", ".feather", ".avro", ".array_record", ".nc"),
    *(".pt", ".pth", ".t7", ".safetensors", ".joblib", ".rds", ".rdata", ".arff", ".ubyte", ".mha", ".nrrd"),
    *(".heic", ".heif", ".jxl", ".exr", ".dcm", ".nii", ".dng", ".cr2", ".cr3", ".nef", ".arw"),
)
_TABLES = (".txt", ".csv", ".csv.gz", ".tsv", ".json", ".jsonl", ".xml", ".xls", ".xlsx", ".ods", ".parquet")
# These are zip archives, but hold no data set.
_DOCUMENTS = (
    ".docx",
    ".pptx",
    ".odt",
    ".odp",
    ".xlsm",
    ".pages",
    ".numbers",
    ".epub",
    ".kra",
    ".keras",
    ".whl",
)
_ANNOTATIONS = (*_TABLES, *containers.SUFFIXES)


def _may_hold_images(files: Files, name: str) -> bool:
    """Whether a file may hold images: by its suffix, as an archive under any name, or as raw bytes."""
    if name.lower().endswith((*_ANNOTATIONS, *_DOCUMENTS)):
        return False
    if name.lower().endswith(_UNREAD):
        return True
    try:
        head = files.head(name)
    except OSError:  # It is listed, like any other stray file.
        return False
    is_raw_split = name.lower().endswith((".bin", ".dat", ".data", ".raw")) and split_named(stem(name))
    is_raw = bool(is_raw_split or "." not in base_name(name)) and b"\0" in head
    return is_raw or head.startswith(ZIP_MAGIC) or is_tar(head)


def refuse_unread(files: Files, understood: Collection[str], layout: Layout) -> None:
    """Refuse any other file that may hold images. One such as a.dng beside a.jpg is the same picture."""
    others = () if layout.is_v1 or files.is_lone else (x for x in files.names if x not in understood)
    suspects = [name for name in others if _may_hold_images(files, name)]
    siblings = {name.rpartition(".")[0] or name for name in understood} if suspects else set()
    if suspects := [name for name in suspects if name.rpartition(".")[0] not in siblings]:
        suffix = PurePosixPath(suspects[0]).suffix
        pattern = f"*{suffix}" if suffix and suspects[1:] else suspects[0].replace(",", "?")
        raise DataError(
            f"{files.describe(suspects[0])} may hold images, in a form that is not read. Unpack or convert it, or "
            f"add --layout skip={shlex.quote(pattern)} to leave it out. {OTHER_FORMATS}"
        )


def _titles(files: Files, unused: Collection[str], report: ReadReport) -> dict[str, str]:
    """The name of each file, array and column that was left out and may say something about the images."""
    names = [name for name in unused if name.lower().endswith(_ANNOTATIONS)]
    # Many files of arrays are one for each picture.
    for name in [x for x in names if x.lower().endswith(containers.SUFFIXES)][:16]:
        try:
            report.leave_out(name, containers.open_container(files, name))
        except DataError:
            continue  # It has been named with --layout format, or belongs to a picture.
    return {name: stem(name) for name in names} | {x: x.rpartition(":")[2] for x in report.left_out}


def with_leftovers(dataset: Dataset, files: Files, options: ReadOptions, report: ReadReport) -> Dataset:
    """List what was left out, and check that it hides no splits and no labels."""
    unused = [name for name in files.names if name not in report.used]
    titles = _titles(files, unused, report)
    report.left_out += [*unused, *files.left_out]
    if unused and dataset.format == "pictures":
        report.notes.append(f"Skipped {counted(len(unused), 'file')} in {files} ({listed(unused, 3)}).")
    stating = [files.describe(name) for name, title in titles.items() if states_splits(title)]
    stating += [
        f"The column {x}" for x in dataset.splits[dataset.default_split].attributes if states_splits(x)
    ]
    if stating and list(dataset.splits) == ["all"] and not options.layout.ignores_stated_splits:
        raise AmbiguousError(
            f"{stating[0]} may say which images are held out, in a form that is not read. Split the "
            "images by folders, files or a column called split, or add --layout unsplit to ignore it."
        )
    labels = [name for name, title in titles.items() if states_labels(title)]
    is_read = any(x.label_fault or x.conditions(slice(0)) is not None for x in dataset.splits.values())
    if labels and options.labels != NONE and not is_read:
        fault = f"{files.describe(labels[0])} may hold the labels, but it was not understood (see --labels)."
        return dataset.mapped(lambda images: dataclasses.replace(images, label_fault=fault))
    return dataset


def check_labels_found(dataset: Dataset, source: object, options: ReadOptions) -> None:
    splits = dataset.splits.values()
    if options.labels in (None, NONE, NUMBERS) or options.layout.is_v1:
        return
    if all(images.conditions(slice(0)) is None for images in splits):
        fault = next((x.label_fault for x in splits if x.label_fault), f"{source} has no such labels.")
        raise DataError(fault if options.labels == ATTRIBUTES else f"--labels {options.labels}: {fault}")

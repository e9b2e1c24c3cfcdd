"""Data sets held as named arrays, in one file or several."""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np

from tf_gen.data.extents import FatalDataError
from tf_gen.data.files import Files
from tf_gen.data.formats import containers
from tf_gen.data.formats.common import one_data_set
from tf_gen.data.formats.numpy_files import in_memory
from tf_gen.data.formats.pixels import image_sets
from tf_gen.data.image_set import Dataset, ImageSet
from tf_gen.data.layout.axes import Context
from tf_gen.data.layout.keys import Entry, LabelFinder, class_lists, find_images
from tf_gen.data.layout.labels import as_text, labelled, unlabelled
from tf_gen.data.layout.names import IMAGE_KEYS, LABEL_KEYS, MASK_WORDS, OTHER_KEYS, base_name, stem
from tf_gen.data.layout.parts import gather_splits
from tf_gen.data.layout.report import ReadReport, listed
from tf_gen.data.options import NONE, ReadOptions
from tf_gen.errors import DataError

# The downsampled ImageNet of Chrabaszcz et al. has CIFAR's planes, and counts its classes from 1.
_IMAGENET_2017 = re.compile(r"(train_data_batch_\d+|val_data)\.npz")
IMAGENET_2017, _SVHN = "downsampled ImageNet (2017)", "SVHN"


def entries_of(files: Files, name: str, with_splits: bool = True) -> list[Entry]:
    arrays = containers.open_container(files, name, with_splits)
    return [Entry(name, key, array, is_alone=len(arrays) == 1) for key, array in arrays.items()]


def _holds_images(files: Files, name: str, rivals: int) -> bool:
    """Whether a file beside `rivals` other images holds images too, and not their features or labels."""
    try:
        entries = entries_of(files, name)
    except FatalDataError:
        raise
    except DataError as fault:
        raise DataError(
            f"{fault} If it holds no images, add --layout skip={name} to leave it out."
        ) from fault
    return any(
        sorted(x.shape[1:])[-2] >= 8 if x.is_stack else x.is_called(IMAGE_KEYS) or x.shape[0] != rivals
        for x in entries
        if (x.is_stack or x.is_flat) and not x.is_called(OTHER_KEYS | MASK_WORDS)
    )


def find(files: Files, rivals: Sequence[str]) -> list[str]:
    if len(files.names) == 1 and not rivals and containers.is_container(files.head(files.names[0])):
        return files.names
    names = [name for name in files.names if name.lower().endswith(containers.SUFFIXES)]
    if not (rivals and names):
        return names
    if rivals[1:]:  # A file that is named after a picture belongs to that picture.
        stems = set(map(stem, rivals))
        names = [name for name in names if stem(name) not in stems]
    return names if any(_holds_images(files, name, len(rivals)) for name in names) else []


def _format_and_context(
    files: Files, images: Sequence[Entry], others: Sequence[Entry]
) -> tuple[str, Context]:
    if all(_IMAGENET_2017.fullmatch(base_name(x.file)) for x in images):
        return IMAGENET_2017, Context("NCHW")
    is_matlab = containers.is_matlab(files, images[0].file)
    if is_matlab and all(x.key == "X" and x.shape[2:3] in ((1,), (3,)) and len(x.shape) == 4 for x in images):
        return _SVHN, Context("HWCN")
    labels = [x.shape for x in others if x.shape and x.is_called(LABEL_KEYS) and x.is_numeric]
    is_one_of_many = len({x.split for x in images}) < len(images) and len({x.shape for x in images}) == 1
    counts = {max(shape) if 1 in shape else shape[0] for shape in labels}
    return "arrays", Context(None, is_matlab, is_one_of_many, counts)


def _check_understood(where: str, images: Sequence[Entry], others: Sequence[Entry]) -> None:
    splits = {None, *(x.split for x in images)}
    for entry in others:
        is_attribute = entry.key.startswith(containers.ATTRIBUTE_MARK)
        is_unread = (entry.array is None and not is_attribute) or entry.is_stack
        if (
            is_unread
            and entry.split not in splits
            and not entry.is_called(LABEL_KEYS | MASK_WORDS | OTHER_KEYS)
        ):
            raise DataError(
                f"{where}: {entry} may hold the {entry.split} images, but it is no array like {images[0]}. "
                f"Save it in the same way, or add --layout images={images[0]} to leave it out."
            )


def from_entries(files: Files, entries: Sequence[Entry], options: ReadOptions, report: ReadReport) -> Dataset:
    where = files.describe(entries[0].file) if len({x.file for x in entries}) == 1 else str(files)
    chosen = find_images(entries, where, options.layout.images)
    used = set(chosen)
    others = [x for x in entries if x not in used]
    if not (options.layout.images or options.layout.is_v1):
        _check_understood(where, chosen, others)
    format, context = _format_and_context(files, chosen, others)
    arrays = [x.array for x in chosen if x.array is not None]
    sets = image_sets(where, arrays, options, report, context)
    finder, lists = LabelFinder(entries, chosen, where, options.label_key), class_lists(others)

    def with_labels(entry: Entry, images: ImageSet) -> ImageSet:
        found = finder.candidates(entry, len(images))
        if not found or options.labels == NONE or options.label_source[0]:
            return images
        if found[1:]:
            keys = listed(list(map(str, found)))
            return unlabelled(
                images, f"{where}: each of {keys} could be the labels. Choose with --labels :KEY."
            )
        (source,) = found
        name = f"{files.describe(source.file)} {source.key}".strip()
        if source.array is None:
            return unlabelled(
                images, f"{name} holds pickled objects, which are never loaded. Save it as text."
            )
        values = in_memory(source.array)
        if format == IMAGENET_2017:
            values = values.astype(np.int64) - 1
        elif format == _SVHN and values.min() >= 1 and values.max() <= 10:
            values = values % 10  # label 10 is the digit 0
        known = [x for x in lists if x is not source]
        known = known if len(known) == 1 else []
        used.update([source, *known])
        if entry is chosen[0]:
            report.understood.append(f"labels from {source}")
        return labelled(images, name, values, [as_text(y) for x in known for y in in_memory(x.array)])

    splits = gather_splits((x.split, with_labels(x, images)) for x, images in zip(chosen, sets))
    report.used.update(x.file for x in used)
    for entry in others:
        if entry not in used and entry.file in report.used:
            report.leave_out(entry.file, [entry.key])
    if stacks := [str(x) for x in others if x.is_stack and x not in used]:
        report.notes.append(f"{where}: the images are {chosen[0]}, and {listed(stacks)} was left out.")
    return Dataset(splits, format)


def read(files: Files, names: Sequence[str], options: ReadOptions, report: ReadReport) -> Dataset:
    with_splits = not options.layout.ignores_stated_splits
    entries = [x for name in one_data_set(files, names) for x in entries_of(files, name, with_splits)]
    return from_entries(files, entries, options, report)

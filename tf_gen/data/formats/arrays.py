"""Data sets held as named arrays, in one file or several."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import PurePosixPath

import numpy as np

from tf_gen.data.files import Files
from tf_gen.data.formats import containers
from tf_gen.data.formats.common import one_data_set
from tf_gen.data.formats.numpy_files import in_memory
from tf_gen.data.formats.pictures import picture_names
from tf_gen.data.formats.pixels import image_sets
from tf_gen.data.image_set import Dataset, ImageSet
from tf_gen.data.layout.account import Account, listed
from tf_gen.data.layout.keys import Entry, LabelFinder, check_images, class_lists, image_candidates
from tf_gen.data.layout.labels import as_text, labelled, unlabelled
from tf_gen.data.layout.names import IMAGE_KEYS, base_name
from tf_gen.data.layout.parts import gather_splits
from tf_gen.data.options import NONE, ReadOptions
from tf_gen.errors import DataError

# The downsampled ImageNet of Chrabaszcz et al. has CIFAR's planes, and counts its classes from 1.
_IMAGENET_2017 = re.compile(r"(train_data_batch_\d+|val_data)\.npz")
IMAGENET_2017 = "downsampled ImageNet (2017)"


def _container_names(files: Files) -> list[str]:
    if len(files.names) == 1 and containers.is_container(files.head(files.names[0])):
        return [name for name in files.names if not name.lower().endswith(".zip")]
    names = [name for name in files.names if name.lower().endswith(containers.SUFFIXES)]
    return [name for name in names if name.lower().endswith(containers.NUMPY_SUFFIXES)] or names


def _entries(files: Files, names: Sequence[str]) -> list[Entry]:
    return [
        Entry(name, key, array)
        for name in one_data_set(files, names)
        for key, array in containers.open_container(files, name).items()
    ]


def _outnumbering(
    files: Files, names: Sequence[str], pictures: Sequence[str], options: ReadOptions
) -> list[Entry]:
    """Arrays beside pictures are mostly features, statistics or labels. They win only as the larger set."""
    stems = {PurePosixPath(name).stem for name in pictures}
    try:
        entries = _entries(
            files, [name for name in names if PurePosixPath(name).stem not in stems or len(names) == 1]
        )
        found = image_candidates(entries, str(files), options.layout.images)
    except DataError:
        return []
    count = sum(len(x.array) for x in found if x.rank > 2 or x.is_called(IMAGE_KEYS))
    wins_ties = names[0].lower().endswith(containers.NUMPY_SUFFIXES)
    return entries if count + wins_ties > len(pictures) else []


def _is_svhn(entry: Entry) -> bool:
    shape = entry.array.shape
    return entry.file.lower().endswith(".mat") and entry.key == "X" and len(shape) == 4 and shape[2] in (1, 3)


def from_entries(
    files: Files, entries: Sequence[Entry], options: ReadOptions, account: Account, format: str = "arrays"
) -> Dataset:
    names = list(dict.fromkeys(x.file for x in entries))
    where = files.describe(names[0]) if len(names) == 1 else str(files)
    chosen = image_candidates(entries, where, options.layout.images)
    check_images(chosen, entries, where)
    usual = None
    if all(_IMAGENET_2017.fullmatch(base_name(name)) for name in names):
        format, usual = IMAGENET_2017, "NCHW"
    elif all(map(_is_svhn, chosen)):
        format, usual = "SVHN", "HWCN"
    sets = image_sets(where, [x.array for x in chosen], options, account, usual)
    finder = LabelFinder(entries, chosen, where, options.label_key)
    lists = class_lists(entries)

    def with_labels(entry: Entry, images: ImageSet) -> ImageSet:
        found = finder.candidates(entry)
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
        elif format == "SVHN" and values.min() >= 1 and values.max() <= 10:
            values = values % 10  # label 10 is the digit 0
        known = [x for x in lists if x is not source]
        if entry is chosen[0]:
            account.understood.append(f"labels from {source}")
        return labelled(
            images, name, values, list(map(as_text, in_memory(known[0].array))) if len(known) == 1 else ()
        )

    return Dataset(
        gather_splits((x.split, with_labels(x, images)) for x, images in zip(chosen, sets)), format
    )


def read(files: Files, options: ReadOptions, account: Account) -> Dataset | None:
    names = _container_names(files)
    if not names:
        return None
    if pictures := picture_names(files):
        entries = _outnumbering(files, names, pictures, options)
        return from_entries(files, entries, options, account) if entries else None
    return from_entries(files, _entries(files, names), options, account)

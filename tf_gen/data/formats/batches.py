"""CIFAR's python and binary batches, and the downsampled ImageNet pickles that copy the former."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Sequence

import numpy as np

from tf_gen.data.files import Files, refuse_non_data
from tf_gen.data.formats.arrays import IMAGENET_2017
from tf_gen.data.formats.common import one_data_set
from tf_gen.data.formats.containers import is_pickle
from tf_gen.data.formats.pixels import image_sets
from tf_gen.data.image_set import Dataset, ImageSet
from tf_gen.data.layout.axes import Context
from tf_gen.data.layout.labels import as_text, labelled
from tf_gen.data.layout.names import base_name, split_named
from tf_gen.data.layout.parts import first_gap, gather_splits
from tf_gen.data.layout.report import ReadReport, listed
from tf_gen.data.options import NONE, ReadOptions
from tf_gen.data.safe_pickle import load_arrays
from tf_gen.errors import DataError

_CIFAR_10 = re.compile(r"(data_batch_\d+|test_batch)(\.bin)?")
_CIFAR_100 = re.compile(r"(train|test)(\.bin)?")
_IMAGENET = re.compile(r"train_data_batch_\d+|val_data")
_META = ("batches.meta", "meta")
_PIXELS = 3 * 32 * 32
# The bytes before the pixels of a binary record.
_LABEL_BYTES = {"CIFAR-10": ("labels",), "CIFAR-100": ("coarse_labels", "fine_labels")}


def _binary(files: Files, name: str, keys: tuple[str, ...]) -> dict[str, np.ndarray]:
    data, size = files.read(name), len(keys) + _PIXELS
    refuse_non_data(files.describe(name), data[:512])
    if len(data) % size:
        raise DataError(f"{files.describe(name)} is truncated: it is not whole records of {size} bytes.")
    records = np.frombuffer(data, np.uint8).reshape(-1, size)
    return {"data": records[:, len(keys) :], **dict(zip(keys, records.T))}


def _pickled(files: Files, name: str) -> dict[str, np.ndarray]:
    return {
        key: x for key, x in load_arrays(files.describe(name), files.content(name)).items() if x is not None
    }


def _class_names(files: Files, batch: str, key: str, report: ReadReport) -> list[str]:
    """Read the names from the file that lists them beside the batches. Without it, the classes are just numbers."""
    folder, names = batch.removesuffix(base_name(batch)), f"{key.removesuffix('s')}_names"
    for name in filter(files.has, (folder + x for x in (*_META, "batches.meta.txt", f"{names}.txt"))):
        with contextlib.suppress(DataError, KeyError):
            found = (
                files.read(name).split() if name.endswith(".txt") else _pickled(files, name)[names].tolist()
            )
            report.used.add(name)
            return list(map(as_text, found))
    return []


def _is_cifar_100(files: Files, name: str) -> bool:
    if not _CIFAR_100.fullmatch(base_name(name)):
        return False
    if name.endswith(".bin"):
        is_named = files.has(name.removesuffix(base_name(name)) + "fine_label_names.txt")
        return is_named or files.extent(name).size % (2 + _PIXELS) == 0
    return is_pickle(files.head(name))


def _kind_of(files: Files, name: str) -> str | None:
    if _IMAGENET.fullmatch(base_name(name)):
        return IMAGENET_2017
    if _CIFAR_10.fullmatch(base_name(name)):
        return "CIFAR-10"
    return "CIFAR-100" if _is_cifar_100(files, name) else None


def find(files: Files, rivals: Sequence[str]) -> list[str]:
    names = [name for name in files.names if _kind_of(files, name)]
    return names and names + [name for name in files.names if base_name(name) in _META]


def read(files: Files, names: Sequence[str], options: ReadOptions, report: ReadReport) -> Dataset:
    kinds = {name: kind for name in names if (kind := _kind_of(files, name))}
    kind, *others = sorted(set(kinds.values()))
    if others:
        raise DataError(f"{files} holds both {kind} and {others[0]}. Name the folder that you mean.")
    # The two editions hold the same images, so a folder with both is not ambiguous.
    names = [name for name in kinds if not name.endswith(".bin")] or list(kinds)
    names, is_binary = one_data_set(files, names), names[0].endswith(".bin")
    numbers = {int(found[0]) for name in names if (found := re.findall(r"\d+", base_name(name)))}
    if len(names) > 1 and (gap := first_gap(numbers, 1)) < max(numbers, default=0):
        raise DataError(f"{files} lacks training batch {gap}.")
    batches = {x: _binary(files, x, _LABEL_BYTES[kind]) if is_binary else _pickled(files, x) for x in names}
    report.used.update(names)
    for name, batch in batches.items():
        if np.ndim(batch.get("data", ())) < 2:
            raise DataError(f"{files.describe(name)} has no `data` array of rows.")
    rows = [batch["data"] for batch in batches.values()]
    sets = image_sets(str(files), rows, options, report, Context("NCHW") if rows[0].ndim == 2 else None)

    def with_labels(name: str, images: ImageSet) -> ImageSet:
        batch, wanted = batches[name], options.label_key
        keys = [wanted, f"{wanted}_labels"] if wanted else ["labels", "fine_labels"]
        key = next((x for x in keys if x in batch), None)
        if wanted and key is None:
            raise DataError(f"--labels :{wanted}: {files.describe(name)} has only {listed(list(batch))}.")
        report.leave_out(name, batch.keys() - {"data", key})
        if key is None or options.labels == NONE:
            return images
        counts_from_one = kind == IMAGENET_2017 and batch[key].dtype.kind in "iu"
        values = batch[key].astype(np.int64) - 1 if counts_from_one else batch[key]
        return labelled(images, files.describe(name), values, _class_names(files, name, key, report))

    splits = gather_splits(
        (split_named(base_name(x)) or "train", with_labels(x, y)) for x, y in zip(names, sets)
    )
    edition = "binary" if is_binary else "python"
    return Dataset(splits, kind if kind == IMAGENET_2017 else f"{kind} {edition} batches")

"""CIFAR's python and binary batches, and the downsampled ImageNet pickles that copy the former."""

from __future__ import annotations

import math
import re

import numpy as np

from tf_gen.data.files import Files, refuse_non_data
from tf_gen.data.formats.common import (
    ReadOptions,
    as_labels,
    base_name,
    from_planes,
    gather_splits,
    natural_key,
    one_folder,
    split_named,
)
from tf_gen.data.image_set import Dataset, ImageSet
from tf_gen.data.safe_pickle import load_dictionary
from tf_gen.errors import DataError

_CIFAR = re.compile(r"(data_batch_\d+|test_batch)(\.bin)?")
_IMAGENET = re.compile(r"train_data_batch_\d+|val_data")
_RECORD_BYTES = 1 + 3 * 32 * 32


def _pickled(files: Files, name: str, first_label: int) -> ImageSet:
    where = files.describe(name)
    batch = load_dictionary(where, files.read(name))
    rows = batch.get("data")
    if not isinstance(rows, np.ndarray) or rows.ndim != 2 or rows.dtype != np.uint8 or not rows.size:
        raise DataError(f"{where} has no `data` array of uint8 rows.")
    side = math.isqrt(rows.shape[1] // 3)
    if 3 * side * side != rows.shape[1]:
        raise DataError(f"{where}: rows of {rows.shape[1]} values are not square RGB images.")
    labels = batch.get("labels", batch.get("fine_labels"))
    if labels is not None:
        labels = as_labels(where, as_labels(where, labels, len(rows)) - first_label, len(rows))
    return ImageSet.of(from_planes(np.asarray(rows), side), labels)


def _binary(files: Files, name: str) -> ImageSet:
    data = files.read(name)
    refuse_non_data(files.describe(name), data[:512])
    if len(data) % _RECORD_BYTES:
        raise DataError(
            f"{files.describe(name)} is truncated: it is not whole records of {_RECORD_BYTES} bytes."
        )
    records = np.frombuffer(data, np.uint8).reshape(-1, _RECORD_BYTES)
    return ImageSet.of(from_planes(records[:, 1:], 32), records[:, 0].astype(np.int64))


def read(files: Files, options: ReadOptions) -> Dataset | None:
    imagenet = [name for name in files.names if _IMAGENET.fullmatch(base_name(name))]
    cifar = [name for name in files.names if _CIFAR.fullmatch(base_name(name))]
    # The two editions of CIFAR hold the same images, so a folder with both is not ambiguous.
    names = imagenet or [name for name in cifar if not name.endswith(".bin")] or cifar
    if not names and len(files.names) == 1 and re.match(rb"\x80[\x02-\x05]", files.head(files.names[0])):
        return Dataset({"all": _pickled(files, files.names[0], 0)}, "CIFAR-10 python batches")
    if not names:
        return None
    one_folder(names, files.describe)
    numbers = {int(found[0]) for name in names if (found := re.findall(r"\d+", base_name(name)))}
    if len(names) > 1 and (missing := set(range(1, max(numbers, default=0))) - numbers):
        raise DataError(f"{files.root} lacks training batch {min(missing)}.")
    binary = names[0].endswith(".bin")
    splits = gather_splits(
        (
            split_named(base_name(name)) or "train",
            _binary(files, name) if binary else _pickled(files, name, first_label=int(bool(imagenet))),
        )
        for name in sorted(names, key=natural_key)
    )
    edition = f"CIFAR-10 {'binary' if binary else 'python'} batches"
    return Dataset(splits, "downsampled ImageNet (2017)" if imagenet else edition)

"""MNIST's idx files, gzipped or not, grey or in colour."""

from __future__ import annotations

import contextlib
import math
import re
import struct
from collections.abc import Sequence

import numpy as np

from tf_gen.data.files import Files, reading
from tf_gen.data.formats.common import check_size, one_data_set
from tf_gen.data.formats.pixels import emnist_context, image_sets
from tf_gen.data.image_set import Dataset, ImageSet
from tf_gen.data.layout.axes import Context
from tf_gen.data.layout.labels import labelled
from tf_gen.data.layout.names import base_name, split_of_path
from tf_gen.data.layout.parts import check_one_series, gather_splits
from tf_gen.data.layout.report import ReadReport
from tf_gen.data.options import NONE, ReadOptions
from tf_gen.errors import DataError

_IMAGES = re.compile(r"(?i)images?([-._])idx[34]([-._]\w+?)?(\.gz)?$")
_LABELS = re.compile(r"(?i)labels?[-._]idx[12]([-._]\w+?)?(\.gz)?$")
_TYPES = {8: "u1", 9: "i1", 11: ">i2", 12: ">i4", 13: ">f4", 14: ">f8"}


def _array(files: Files, name: str, ranks: tuple[int, int]) -> np.ndarray:
    where, content = files.describe(name), files.content(name)
    with reading(where, struct.error):
        zeros, kind, rank = struct.unpack(">HBB", content.read(0, 4))
        if zeros or kind not in _TYPES or rank not in ranks:
            raise DataError(f"{where} is not an idx file with {ranks[0]} or {ranks[1]} axes.")
        shape, dtype = struct.unpack(f">{rank}I", content.read(4, 4 * rank)), np.dtype(_TYPES[kind])
    start, size = 4 + 4 * rank, math.prod(shape) * dtype.itemsize
    check_size(where, size, content.size - start)
    if not size:
        raise DataError(f"{where} holds nothing: its shape is {shape}.")
    return np.frombuffer(content.read(start), dtype).reshape(shape)


def _holds_images(files: Files, name: str) -> bool:
    extent = files.extent(name)
    with contextlib.suppress(DataError), reading(name, OSError):
        head = (extent.decompressing() or extent.open()).read(4)
        return len(head) > 3 and head[:2] == b"\0\0" and head[2] in _TYPES and head[3] in (3, 4)
    return False


def find(files: Files, rivals: Sequence[str]) -> list[str]:
    if any(map(_IMAGES.search, files.names)):
        return [name for name in files.names if _IMAGES.search(name) or _LABELS.search(name)]
    return files.names if len(files.names) == 1 and _holds_images(files, files.names[0]) else []


def _labels_of(files: Files, name: str) -> str | None:
    if not (found := _IMAGES.search(name)):
        return None
    start = name[: found.start()]
    # A lone file of images finds its labels beside it.
    kinds = ("-idx1-ubyte", ".idx1-ubyte", "-idx2-int")
    beside = [f"{start}labels{kind}{end}" for end in ("", ".gz") for kind in kinds]
    anywhere = [
        x for x in files.names if _LABELS.sub("", base_name(x)) == base_name(start) and _LABELS.search(x)
    ]
    partners = [x for x in anywhere if split_of_path(x) == split_of_path(name)]
    return next(filter(files.has, [*beside, *partners]), None)


def read(files: Files, names: Sequence[str], options: ReadOptions, report: ReadReport) -> Dataset:
    images = [name for name in names if not _LABELS.search(name)]
    names = one_data_set(files, images, lambda name: files.content(name).read())
    check_one_series(((split_of_path(x), x.removesuffix(".gz")) for x in names), files)
    report.used.update(names)
    arrays = [_array(files, name, (3, 4)) for name in names]
    where = files.describe(names[0]) if len(names) == 1 else str(files)

    def with_labels(name: str, images: ImageSet) -> ImageSet:
        partner = None if options.labels == NONE or options.label_key else _labels_of(files, name)
        if partner is None:
            return images
        report.used.add(partner)
        values = _array(files, partner, (1, 2))
        # QMNIST gives eight numbers for each image, and the digit comes first.
        is_qmnist = "qmnist" in partner.lower() and values.shape[1:] == (8,)
        return labelled(images, files.describe(partner), values[:, 0] if is_qmnist else values)

    sets = image_sets(where, arrays, options, report, emnist_context(names, options.layout) or Context("NHW"))
    return Dataset(gather_splits((split_of_path(x), with_labels(x, y)) for x, y in zip(names, sets)), "idx")

"""MNIST's idx files, gzipped or not, grey or in colour."""

from __future__ import annotations

import contextlib
import math
import re
import struct
import zlib

import numpy as np

from tf_gen.data.files import Files, expanded, reading, refuse_non_data
from tf_gen.data.formats.common import check_size, one_data_set, without_copies
from tf_gen.data.formats.pixels import image_sets
from tf_gen.data.image_set import Dataset, ImageSet
from tf_gen.data.layout.account import Account
from tf_gen.data.layout.labels import labelled
from tf_gen.data.layout.names import base_name, split_of_path
from tf_gen.data.layout.parts import check_one_series, gather_splits
from tf_gen.data.options import NONE, ReadOptions
from tf_gen.errors import DataError

_IMAGES = re.compile(r"(?i)images?([-._])idx[34]([-._]\w+?)?(\.gz)?$")
_LABELS = re.compile(r"(?i)labels?[-._]idx[12]([-._]\w+?)?(\.gz)?$")
_TYPES = {8: "u1", 9: "i1", 11: ">i2", 12: ">i4", 13: ">f4", 14: ">f8"}
_PIECE = 1 << 24


def _array(files: Files, name: str, ranks: tuple[int, int]) -> np.ndarray:
    where, raw = files.describe(name), files.read(name)
    refuse_non_data(where, raw[:512])
    with reading(where, struct.error, OSError), expanded(raw) as stream:
        zeros, kind, rank = struct.unpack(">HBB", stream.read(4))
        if zeros or kind not in _TYPES or rank not in ranks:
            raise DataError(f"{where} is not an idx file with {ranks[0]} or {ranks[1]} axes.")
        shape, dtype = struct.unpack(f">{rank}I", stream.read(4 * rank)), np.dtype(_TYPES[kind])
        # The header may lie, so memory is taken only for what really comes.
        size, data = math.prod(shape) * dtype.itemsize, bytearray()
        while len(data) <= size and (piece := stream.read(_PIECE)):
            data += piece
    check_size(where, size, len(data))
    if not size:
        raise DataError(f"{where} holds nothing: its shape is {shape}.")
    return np.frombuffer(data, dtype).reshape(shape)


def _holds_images(head: bytes) -> bool:
    with contextlib.suppress(zlib.error):
        head = zlib.decompressobj(wbits=31).decompress(head, 4)
    return len(head) > 3 and head[:2] == b"\0\0" and head[2] in _TYPES and head[3] in (3, 4)


def _named(files: Files, pattern: re.Pattern[str]) -> list[str]:
    """A file that lies there both gzipped and unpacked counts once, however it was renamed."""
    names = [name for name in files.names if pattern.search(name)]

    def spelt(name: str) -> str:
        return re.sub(r"[-._]", "", base_name(name).removesuffix(".gz"))

    unpacked = {spelt(name) for name in names if not name.endswith(".gz")}
    is_one_set = len({spelt(name) for name in names if name.endswith(".gz")}) == sum(
        x.endswith(".gz") for x in names
    )
    return without_copies(
        files, (x for x in names if not (x.endswith(".gz") and is_one_set and spelt(x) in unpacked))
    )


def _labels_of(files: Files, name: str) -> str | None:
    if not (found := _IMAGES.search(name)):
        return None
    start = name[: found.start()]
    # A lone file of images finds its labels beside it.
    beside = [f"{start}labels{mark}idx1-ubyte{end}" for end in ("", ".gz") for mark in "-."]
    anywhere = [
        x for x in files.names if _LABELS.sub("", base_name(x)) == base_name(start) and _LABELS.search(x)
    ]
    partners = [x for x in anywhere if split_of_path(x) == split_of_path(name)]
    return next(filter(files.has, [*beside, *partners]), None)


def read(files: Files, options: ReadOptions, account: Account) -> Dataset | None:
    names = _named(files, _IMAGES)
    if not names and len(files.names) == 1 and _holds_images(files.head(files.names[0])):
        names = files.names
    if not names:
        return None
    names = one_data_set(files, names)
    check_one_series(((split_of_path(x), x) for x in names), files, "Name the file that you mean.")
    arrays = [_array(files, name, (3, 4)) for name in names]
    where = files.describe(names[0]) if len(names) == 1 else str(files)

    def with_labels(name: str, images: ImageSet) -> ImageSet:
        partner = None if options.labels == NONE else _labels_of(files, name)
        return (
            labelled(images, files.describe(partner), _array(files, partner, (1, 2))) if partner else images
        )

    sets = image_sets(where, arrays, options, account, "NHW")
    return Dataset(gather_splits((split_of_path(x), with_labels(x, y)) for x, y in zip(names, sets)), "idx")

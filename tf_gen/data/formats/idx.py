"""MNIST's idx files, gzipped or not."""

from __future__ import annotations

import gzip
import io
import math
import re
import struct

import numpy as np

from tf_gen.data.files import Files, reading, refuse_non_data
from tf_gen.data.formats.common import (
    ReadOptions,
    as_labels,
    base_name,
    check_pixel_count,
    check_size,
    gather_splits,
    one_folder,
    split_named,
)
from tf_gen.data.image_set import Dataset, ImageSet
from tf_gen.errors import DataError

_IMAGES = re.compile(r"images([-.])idx3-ubyte(\.gz)?$")
_UINT8 = b"\0\0\x08"
# Deflate cannot shrink anything further than this.
_MAX_COMPRESSION = 1032


def _array(files: Files, name: str, rank: int) -> np.ndarray:
    where, raw = files.describe(name), files.read(name)
    refuse_non_data(where, raw[:512])
    gzipped = raw.startswith(b"\x1f\x8b")
    with reading(where, struct.error), gzip.open(io.BytesIO(raw)) if gzipped else io.BytesIO(raw) as stream:
        if stream.read(4) != _UINT8 + bytes([rank]):
            raise DataError(f"{where} is not an idx file of bytes with {rank} axes.")
        shape = struct.unpack(f">{rank}I", stream.read(4 * rank))
        size = math.prod(shape)
        check_size(where, size, len(raw) * (_MAX_COMPRESSION if gzipped else 1))
        data = stream.read(size + 1)  # reading to the end makes gzip verify its checksum
    check_size(where, size, len(data))
    if not size:
        raise DataError(f"{where} holds nothing: its shape is {shape}.")
    return np.frombuffer(data, np.uint8, size).reshape(shape)


def _is_idx(head: bytes) -> bool:
    if head.startswith(b"\x1f\x8b"):
        with reading("The gzip file"):
            head = gzip.GzipFile(fileobj=io.BytesIO(head)).read(4)
    return head.startswith(_UINT8 + b"\x03")


def read(files: Files, options: ReadOptions) -> Dataset | None:
    names = [name for name in files.names if _IMAGES.search(name)]
    if not names and len(files.names) == 1 and _is_idx(files.head(files.names[0])):
        names = files.names
    if not names:
        return None
    one_folder(names, files.describe)
    parts = []
    for name in (name for name in names if name.removesuffix(".gz") == name or name[:-3] not in names):
        images, labels = _array(files, name, 3)[..., None], None
        check_pixel_count(files.describe(name), images.shape[1:])
        stem = _IMAGES.sub(r"labels\1idx1-ubyte", name)
        for partner in (stem + ".gz", stem) if stem != name else ():
            # A lone file of images finds its labels beside it.
            if partner in files.names or (files.root / partner).is_file():
                labels = as_labels(files.describe(partner), _array(files, partner, 1), len(images))
        parts.append((split_named(base_name(name)), ImageSet.of(images, labels)))
    return Dataset(gather_splits(parts), "idx")

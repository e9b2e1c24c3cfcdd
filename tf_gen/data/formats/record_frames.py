"""The framing of a TFRecord file: each record's length, a checksum of that, its content, and another checksum."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from typing import Any

from tf_gen.data.extents import Extent
from tf_gen.data.files import reading
from tf_gen.errors import DataError

HEADER_BYTES, _FOOTER_BYTES = 12, 4


def record_spans(where: object, extent: Extent) -> Iterator[tuple[int, int]]:
    """The offset and the length of each record's content. Only the headers are read."""
    position = 0
    with open(extent.path, "rb", buffering=0) as file:
        while position < extent.size:
            file.seek(extent.offset + position)
            (length,) = struct.unpack("<Q", file.read(8).ljust(8, b"\xff"))
            start = position + HEADER_BYTES
            position = start + length + _FOOTER_BYTES
            if position > extent.size:
                raise DataError(f"{where} is truncated, compressed, or not a TFRecord file.")
            yield start, length


def features_of(where: object, content: bytes) -> Any:
    from tf_gen.compat import tf

    with reading(where, Exception):
        return tf.train.Example.FromString(content).features.feature

"""The framing of a TFRecord file: each record's length, a checksum of that, its content, and another checksum."""

from __future__ import annotations

import os
import struct
from collections.abc import Iterator, Mapping
from typing import Protocol, TypeVar

from tf_gen.data.extents import Extent
from tf_gen.data.files import reading
from tf_gen.errors import DataError

HEADER_BYTES, _FOOTER_BYTES = 12, 4
ValueT = TypeVar("ValueT")


class _Values(Protocol[ValueT]):
    value: list[ValueT]


class Feature(Protocol):
    """A `tf.train.Feature`."""

    bytes_list: _Values[bytes]
    int64_list: _Values[int]
    float_list: _Values[float]


Features = Mapping[str, Feature]


def record_spans(where: object, extent: Extent) -> Iterator[tuple[int, int]]:
    """The offset and the length of each record's content. Only the headers are read."""
    position = 0
    with extent.opened() as file:
        while position < extent.size:
            header = os.pread(file.fileno(), 8, extent.offset + position)
            (length,) = struct.unpack("<Q", header.ljust(8, b"\xff"))
            start = position + HEADER_BYTES
            position = start + length + _FOOTER_BYTES
            if position > extent.size:
                raise DataError(f"{where} is truncated, compressed, or not a TFRecord file.")
            yield start, length


def features_of(where: object, content: bytes) -> Features:
    from tf_gen.compat import tf

    with reading(where, Exception):
        return tf.train.Example.FromString(content).features.feature

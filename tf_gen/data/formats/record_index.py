"""The index of a TFRecord file: where each record's pixels lie, and its labels.

It is built in one pass that verifies the checksums and decodes nothing. It is then kept in the cache, where
later runs and the other ranks find it.
"""

from __future__ import annotations

import array
import collections
import itertools
import os
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass

import numpy as np

from tf_gen.data.extents import Extent
from tf_gen.data.formats.record_frames import HEADER_BYTES, Features, features_of, record_spans
from tf_gen.errors import DataError


@dataclass(frozen=True)
class Schema:
    """Which features of a file's records hold what."""

    image: str
    is_encoded: bool = False
    is_float: bool = False
    # The features whose numbers are the shape of raw pixels.
    shape: tuple[str, ...] = ()
    label: str | None = None
    # The features that hold attributes, and the name of each of their numbers.
    attributes: tuple[str, ...] = ()
    attribute_names: tuple[str, ...] = ()
    name: str | None = None


def _records(where: str, extent: Extent) -> Iterator[tuple[int, bytes]]:
    """The offset and the content of each record, whose checksums TensorFlow's reader verifies."""
    from tf_gen.compat import tf, tf_record_random_reader

    with closing(tf_record_random_reader(os.fsencode(extent.path.absolute()))) as reader:
        # The lengths are checked first, since the reader would allocate whatever they claim.
        for start, _ in record_spans(where, extent):
            try:
                data, _ = reader.read(extent.offset + start - HEADER_BYTES)
            except tf.errors.DataLossError as error:
                raise DataError(
                    f"{where} is damaged: the record at byte {start - HEADER_BYTES} fails its checksum."
                ) from error
            yield start, data


def _pixel_bytes(where: str, features: Features, schema: Schema) -> bytes:
    if not schema.is_float:
        return next(iter(features[schema.image].bytes_list.value), b"")
    values = np.array(features[schema.image].float_list.value, "<f4")
    if not np.array_equal(values, np.clip(np.rint(values), 0, 255)):
        raise DataError(f"{where}: the values of `{schema.image}` are not pixels from 0 to 255.")
    return values.tobytes()


def build_index(where: str, extent: Extent, schema: Schema) -> dict[str, np.ndarray]:
    starts, sizes, kinds, signs = array.array("q"), array.array("q"), array.array("i"), array.array("b")
    shapes: dict[tuple[int, ...], int] = collections.defaultdict(itertools.count().__next__)
    labels, names, width = list[int | bytes](), list[str](), len(schema.attribute_names)
    for start, data in _records(where, extent):
        features = features_of(where, data)
        pixels = _pixel_bytes(where, features, schema)
        shape = [x for key in schema.shape for x in features[key].int64_list.value]
        if (offset := data.find(pixels)) < 0 or not pixels or len(shape) > 3:
            raise DataError(
                f"{where}: the record at byte {start - HEADER_BYTES} has no image `{schema.image}`."
            )
        starts.append(start + offset)
        sizes.append(len(pixels))
        if not schema.is_encoded:
            kinds.append(shapes[(len(pixels), *shape, *[0] * (3 - len(shape)))])
        if schema.label:
            labels += (
                features[schema.label].int64_list.value[:1] or features[schema.label].bytes_list.value[:1]
            )
        if schema.name:
            names += [x.decode(errors="replace") for x in features[schema.name].bytes_list.value[:1] if x]
        values = [x for key in schema.attributes for x in features[key].int64_list.value or [-1]]
        signs.extend(1 if x > 0 else -1 for x in (values + [-1] * width)[:width])
    return {
        "starts": np.array(starts),
        "sizes": np.array(sizes),
        # Raw records have few distinct sizes in bytes and shapes. Each record has the number of its row.
        "shapes": np.array(list(shapes), np.int64),
        "kinds": np.array(kinds),
        "labels": np.array(labels),
        "names": np.array(names, str),
        "attributes": np.array(signs).reshape(len(starts), width),
    }

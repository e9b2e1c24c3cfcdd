"""Uncompressed TFRecord files of raw pixels, in the layouts of Glow, MMD-GAN and DNA-GAN.

The files are indexed once; after that a record is read when it is needed.
"""

from __future__ import annotations

import array
import dataclasses
import math
import os
import re
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass

import numpy as np

from tf_gen.data.extents import Extent
from tf_gen.data.files import Files, refuse_non_data
from tf_gen.data.formats.common import check_pixel_count
from tf_gen.data.formats.record_frames import HEADER_BYTES, features_of, record_spans
from tf_gen.data.image_set import Dataset, ImageSet, ImageShape, shape_text
from tf_gen.data.layout.account import Account, AmbiguousError
from tf_gen.data.layout.labels import labelled, unlabelled
from tf_gen.data.layout.names import natural_key, split_of_path
from tf_gen.data.layout.parts import check_shards, gather_splits
from tf_gen.data.options import ReadOptions
from tf_gen.errors import DataError

SUFFIXES = (".tfrecords", ".tfrecord")
# Glow's shards: the resolution is 2 ** RR.
_SHARD = re.compile(r"(?P<set>.*-r(?P<resolution>\d\d))-s-(?P<number>\d{4})-of-(?P<count>\d{4})\.tfrecords")


@dataclass(frozen=True)
class _Record:
    pixels: np.ndarray
    label: int | None
    attributes: dict[str, int]
    name: str | None = None


def _shapeless(where: str, pixels: np.ndarray, options: ReadOptions) -> np.ndarray:
    """MMD-GAN's records store no shape. Square ones need none; colour needs its order of axes."""
    shape, size = options.record_shape, options.layout.size
    if size and not shape and len(pixels) // math.prod(size) in (1, 3):
        shape = (*size, len(pixels) // math.prod(size))
    for channels in () if shape else (3, 1):
        side = math.isqrt(len(pixels) // channels)
        shape = shape or ((side, side, channels) if side * side * channels == len(pixels) else None)
    if shape is None or math.prod(shape) != len(pixels):
        wanted = f"{math.prod(shape)} ({shape_text(shape)})" if shape else "those of a square image"
        raise DataError(f"{where}: a record has {len(pixels)} values, not {wanted}.")
    named = re.findall(r"CHW|HWC", options.layout.axes or "") or re.findall(r"N(CHW|HWC)", where)
    planes = named[-1] == "CHW" if named else options.record_channels_first
    if planes is None and shape[2] > 1:
        raise AmbiguousError(
            f"{where} does not store the order of its pixels. Give it with --layout NCHW or --layout NHWC."
        )
    return pixels.reshape(shape[2], *shape[:2]).transpose(1, 2, 0) if planes else pixels.reshape(shape)


def _shaped(where: str, data: bytes, shape: tuple[int, ...]) -> np.ndarray:
    check_pixel_count(where, shape)
    if len(shape) != 3 or shape[2] not in (1, 3) or math.prod(shape) != len(data):
        raise DataError(f"{where}: a record has {len(data)} bytes of pixels, and claims {shape_text(shape)}.")
    return np.frombuffer(data, np.uint8).reshape(shape)


def _parse(where: str, data: bytes, options: ReadOptions) -> _Record:
    features = features_of(where, data)
    numbers = {key: list(value.int64_list.value) for key, value in features.items() if value.int64_list.value}
    blobs = {key: value.bytes_list.value[0] for key, value in features.items() if value.bytes_list.value}
    if "data" in blobs and "shape" in numbers:
        attributes = {str(index): value for index, value in enumerate(numbers.get("attr", ()))}
        pixels = _shaped(where, blobs["data"], tuple(numbers["shape"]))
        return _Record(pixels, numbers.get("label", [None])[0], attributes)
    if "image/encoded" in blobs and {"image/height", "image/width"} <= set(numbers):
        shape = (numbers.pop("image/height")[0], numbers.pop("image/width")[0], 3)
        name = blobs.get("image/id_name", b"").decode(errors="replace") or None
        attributes = {key: numbers[key][0] for key in sorted(numbers)}
        return _Record(_shaped(where, blobs["image/encoded"], shape), None, attributes, name)
    if "x" in features:
        values = (
            np.frombuffer(blobs["x"], np.uint8) if "x" in blobs else np.array(features["x"].float_list.value)
        )
        if not len(values) or not np.array_equal(values, np.clip(np.rint(values), 0, 255)):
            raise DataError(f"{where}: the values of `x` are not pixels from 0 to 255.")
        return _Record(_shapeless(where, values.astype(np.uint8), options), numbers.get("y", [None])[0], {})
    raise DataError(f"{where} has the features {sorted(features)}, which fit no known layout of images.")


def _records(where: str, extent: Extent) -> Iterator[tuple[int, bytes]]:
    """The offset and the content of each record, whose checksums TensorFlow's reader verifies."""
    from tf_gen.compat import tf, tf_record_random_reader

    refuse_non_data(where, extent.read(0, 512))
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


def _shard(where: str, extent: Extent, options: ReadOptions) -> ImageSet:
    starts, lengths, labels, values, names = array.array("q"), array.array("q"), [], array.array("b"), []
    shape: ImageShape | None = None

    def pixels(record: _Record) -> np.ndarray:
        if options.record_shape and record.pixels.shape != options.record_shape:
            found, wanted = shape_text(record.pixels.shape), shape_text(options.record_shape)
            raise DataError(f"{where}: a record is {found}, not {wanted}.")
        return options.convert(record.pixels[None])[0]

    for start, data in _records(where, extent):
        record = _parse(where, data, options)
        if shape is None:
            shape, columns = pixels(record).shape, list(record.attributes)
        if not (options.size and options.channels) and (found := pixels(record).shape) != shape:
            raise DataError(
                f"{where} mixes {shape_text(shape)} and {shape_text(found)} images. "
                "Make them alike with --resize."
            )
        starts.append(start)
        lengths.append(len(data))
        labels += [] if record.label is None else [record.label]
        names += [record.name] if record.name else []
        values.extend(1 if record.attributes.get(column, -1) > 0 else -1 for column in columns)

    def record_at(index: int) -> _Record:
        return _parse(where, extent.read(starts[index], lengths[index]), options)

    def read(indices: np.ndarray) -> np.ndarray:
        return np.stack([pixels(record_at(index)) for index in indices])

    assert shape is not None
    table = np.array(values).reshape(len(starts), len(columns))
    images = ImageSet(read, len(starts), shape, attributes=dict(zip(columns, table.T)))
    images = dataclasses.replace(
        images,
        names=names if len(names) == len(starts) else None,
        uncropped=(lambda index: record_at(index).pixels) if options.crop else None,
        unconverted=lambda index: record_at(index).pixels,
    )
    if len(labels) == len(starts):
        return labelled(images, where, labels)
    return unlabelled(images, f"Only some records of {where} have a label." if labels else None)


def _one_resolution(files: Files, names: list[str], options: ReadOptions) -> list[str]:
    """Glow keeps each resolution in its own shards. Take the one asked for, or the largest."""
    shards = {name: match for name in names if (match := _SHARD.fullmatch(name))}
    if not shards or len(files.names) == 1:
        return names
    resolutions = {int(match["resolution"]) for match in shards.values()}
    wanted = options.record_shape or options.size or options.crop
    enough = [resolution for resolution in resolutions if wanted and 2**resolution >= wanted[0]]
    resolution = min(enough) if enough else max(resolutions)
    return [name for name, match in shards.items() if int(match["resolution"]) == resolution]


def read(files: Files, options: ReadOptions, account: Account) -> Dataset | None:
    names = _one_resolution(files, [name for name in files.names if name.lower().endswith(SUFFIXES)], options)
    if not names:
        return None
    if not files.is_lone:
        check_shards(names, files.describe)
    parts = [
        (split_of_path(name), _shard(files.describe(name), files.extent(name), options))
        for name in sorted(names, key=natural_key)
    ]
    return Dataset(gather_splits(parts), "TFRecords")

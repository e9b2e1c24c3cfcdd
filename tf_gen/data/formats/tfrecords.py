"""TFRecord files of raw pixels (Glow, StyleGAN, MMD-GAN, DNA-GAN) or of encoded pictures (TFDS, TF-Slim).

A file's index is built in one pass that verifies the checksums and decodes nothing. It is kept in the cache,
where later runs and the other ranks find it.
"""

from __future__ import annotations

import array
import collections
import dataclasses
import functools
import hashlib
import itertools
import logging
import math
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass

import numpy as np
import PIL

from tf_gen.data.cache import KnownRead, cached
from tf_gen.data.extents import Extent
from tf_gen.data.files import Files, refuse_non_data
from tf_gen.data.formats.common import Cells, check_pixel_count, column_called, image_column
from tf_gen.data.formats.decoding import is_picture
from tf_gen.data.formats.numpy_files import one_array, open_arrays
from tf_gen.data.formats.picture_sets import Pictures
from tf_gen.data.formats.record_frames import HEADER_BYTES, Features, features_of, record_spans
from tf_gen.data.image_set import Dataset, ImageSet, shape_text
from tf_gen.data.layout.axes import Shape, folded, to_nhwc
from tf_gen.data.layout.labels import as_text, labelled, unlabelled
from tf_gen.data.layout.names import LABEL_HEADERS, base_name, header_among, natural_key, split_of_path
from tf_gen.data.layout.parts import check_shards, gather_splits
from tf_gen.data.layout.report import AmbiguousError, ReadReport, listed
from tf_gen.data.options import NONE, ReadOptions
from tf_gen.errors import DataError

log = logging.getLogger(__name__)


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


_NAME = re.compile(r"(?i)\.(tfrecords?|tfrec|records?)(-\d+(-of-\d+)?)?$")
# Glow's and StyleGAN's files have the resolution 2 ** RR.
_RESOLUTION = re.compile(r"(?P<set>.*)-r(?P<resolution>\d\d)(-s-\d{4}-of-\d{4})?\.tfrecords")
_ENCODED = "image/encoded"
# Smaller sets are indexed in an instant, and would only clutter the cache.
_CACHED_BYTES = 1 << 20


def _is_records(files: Files, name: str) -> bool:
    if _NAME.search(name):
        return True
    if "." in base_name(name) and len(files.names) > 1:
        return False
    # An Example starts with the tag of its features.
    head = files.head(name)
    fits = 0 < int.from_bytes(head[:8], "little") < files.member(name).size
    return fits and head[HEADER_BYTES : HEADER_BYTES + 1] == b"\n"


def find(files: Files, rivals: Sequence[str]) -> list[str]:
    return [name for name in files.names if _is_records(files, name)]


def _schema(where: str, features: Features, options: ReadOptions) -> Schema:
    """Recognise a file's kind of records by its first."""
    numbers = {key: list(value.int64_list.value) for key, value in features.items() if value.int64_list.value}
    blobs = {key: value.bytes_list.value[0] for key, value in features.items() if value.bytes_list.value}
    sides = ("image/height", "image/width")
    raw_size = 3 * math.prod(numbers.get(side, [0])[0] for side in sides)
    if "data" in blobs and "shape" in numbers:
        names = tuple(map(str, range(len(numbers.get("attr", ())))))
        return Schema("data", shape=("shape",), label="label", attributes=("attr",), attribute_names=names)
    if _ENCODED in blobs and len(blobs[_ENCODED]) == raw_size:
        names = tuple(sorted(numbers.keys() - set(sides)))
        return Schema(_ENCODED, shape=sides, attributes=names, attribute_names=names, name="image/id_name")
    pictures = sorted(key for key, blob in blobs.items() if key == _ENCODED or is_picture(blob[:512]))
    if "x" in features and not pictures:
        return Schema("x", is_float="x" not in blobs, label="y")
    if not (image := image_column(where, sorted(blobs), pictures, options.layout)):
        raise DataError(
            f"{where} has the features {listed(sorted(features), 12)}, which hold no known image."
        )
    single = [key for key in sorted(features) if key in blobs or len(numbers.get(key, ())) == 1]
    return Schema(image, is_encoded=True, label=header_among(single, ("imageclasslabel", *LABEL_HEADERS)))


def _flat_layout(where: str, count: int, options: ReadOptions) -> tuple[Shape, str]:
    """The shape and axes of MMD-GAN's records, which store neither."""
    shape = options.record_shape or folded(count, options.layout.size)
    if shape is None or math.prod(shape) != count or shape[2] == 4:
        wanted = f"{math.prod(shape)} ({shape_text(shape)})" if shape else "those of a square image"
        raise DataError(f"{where}: a record has {count} values, not {wanted}.")
    named = re.findall(r"CHW|HWC", options.layout.axes or "") or re.findall(r"N(CHW|HWC)", where)
    planes = named[-1] == "CHW" if named else options.record_channels_first
    if planes is None and shape[2] > 1:
        raise AmbiguousError(
            f"{where} does not store the order of its pixels. Give it with --layout NCHW or --layout NHWC."
        )
    return ((shape[2], *shape[:2]), "NCHW") if planes else (shape, "NHWC")


def _stated_layout(where: str, size: int, shape: Shape, options: ReadOptions) -> tuple[Shape, str]:
    """The axes of a stored shape: Glow's has its channels last, and StyleGAN's first."""
    fitting = [axes for axes in ("NHWC", "NCHW") if shape[axes.index("C") - 1] in (1, 3)]
    if not fitting or math.prod(shape) != size or min(shape) < 1:
        raise DataError(f"{where}: a record has {size} bytes of pixels, and claims {shape_text(shape)}.")
    axes = options.layout.axes if options.layout.axes in fitting else fitting[0]
    check_pixel_count(where, [shape[axes.index(letter) - 1] for letter in "HW"])
    return shape, axes


class _Shard:
    """One file of records, with its index."""

    def __init__(self, files: Files, name: str, options: ReadOptions, is_cached: bool) -> None:
        self.name, self.where, self._options = name, files.describe(name), options
        refuse_non_data(self.where, files.head(name))
        self.extent = files.extent(name)
        features = features_of(self.where, self.extent.read(*next(record_spans(self.where, self.extent))))
        self.features, self.schema = sorted(features), _schema(self.where, features, options)
        if options.label_key:
            label = column_called(self.where, self.features, options.label_key, "--labels :")
            self.schema = dataclasses.replace(self.schema, label=label)
        # The file is known by its path, its size and its times.
        self.key = (files.full_path(name), self.extent.origin.stamp, self.schema)
        build = functools.partial(self._build, is_cached and name == files.names[0])
        self.index = cached("records", self.key, build) if is_cached else build()

    def _build(self, announces: bool) -> dict[str, np.ndarray]:
        if announces:
            log.info("Indexing the records, from %s on. The index is kept for later runs.", self.where)
        return build_index(self.where, self.extent, self.schema)

    def _layout(self, size: int, *shape: int) -> tuple[Shape, str]:
        if not self.schema.shape:
            return _flat_layout(self.where, size // 4 if self.schema.is_float else size, self._options)
        # DNA-GAN stores a height and a width, and is always in colour.
        return _stated_layout(self.where, size, (*shape[:2], shape[2] or 3), self._options)

    def raw_images(self) -> ImageSet:
        options, starts, sizes, kinds = self._options, *(self.index[x] for x in ("starts", "sizes", "kinds"))
        layouts = [self._layout(*row) for row in self.index["shapes"].tolist()]
        stored = [to_nhwc(np.empty((0, *shape)), axes).shape[1:] for shape, axes in layouts]
        if options.record_shape and (odd := set(stored) - {options.record_shape}):
            found, wanted = shape_text(odd.pop()), shape_text(options.record_shape)
            raise DataError(f"{self.where}: a record is {found}, not {wanted}.")
        shape, *others = {_converted_shape(x, options): None for x in stored}
        if others:
            raise DataError(
                f"{self.where} mixes {shape_text(shape)} and {shape_text(others[0])} images. "
                "Make them alike with --resize and --channels."
            )

        def unconverted(rows: np.ndarray) -> np.ndarray:
            data = b"".join(self.extent.read_many(starts[rows].tolist(), sizes[rows].tolist()))
            values = np.frombuffer(data, "<f4" if self.schema.is_float else np.uint8).astype(np.uint8)
            own, axes = layouts[kinds[rows[0]]]
            return to_nhwc(values.reshape(len(rows), *own), axes)

        def read(rows: np.ndarray) -> np.ndarray:
            images = np.empty((len(rows), *shape), np.uint8)
            for kind in np.unique(kinds[rows]):
                alike = kinds[rows] == kind
                images[alike] = options.convert(unconverted(rows[alike]))
            return images

        def stored_image(row: int) -> np.ndarray:
            return unconverted(np.array([row]))[0]

        return ImageSet(
            read,
            len(starts),
            (shape[0], shape[1], shape[2]),
            attributes=dict(zip(self.schema.attribute_names, self.index["attributes"].T)),
            names=self.index["names"].tolist() if len(self.index["names"]) == len(starts) else None,
            uncropped=stored_image if options.crop else None,
            unconverted=stored_image if options.converts else None,
        )

    def with_labels(self, images: ImageSet, files: Files, report: ReadReport) -> ImageSet:
        schema, labels = self.schema, self.index["labels"]
        report.used.add(self.name)
        used = (schema.image, schema.label, schema.name, *schema.shape, *schema.attributes)
        report.leave_out(self.name, (key for key in self.features if key not in used))
        if self._options.labels == NONE:
            return images
        # StyleGAN keeps its labels in an npy file, and TFDS the names of its classes in a text file.
        array = _RESOLUTION.sub(r"\g<set>-rxx.labels", self.name)
        names = f"{self.name.removesuffix(base_name(self.name))}{schema.label}.labels.txt"
        if not len(labels) and array != self.name and files.has(array):
            report.used.add(array)
            where = files.describe(array)
            return labelled(images, where, one_array(where, open_arrays(where, files.extent(array)), None))
        if len(labels) != len(images):
            return unlabelled(
                images, f"Only some records of {self.where} have a label." if len(labels) else None
            )
        report.used.add(names)
        known = files.read(names).splitlines() if files.has(names) else []
        return labelled(images, self.where, labels, list(map(as_text, known)))


def _converted_shape(shape: Shape, options: ReadOptions) -> Shape:
    if options.size and not options.crop:  # Records of many sizes need not each be tried.
        shape = (*options.size, shape[2])
    return options.convert(np.zeros((1, *shape), np.uint8)).shape[1:]


def _one_resolution(names: Sequence[str], options: ReadOptions) -> list[str]:
    """The files of the resolution that was asked for, or of the largest. Glow and StyleGAN store several."""
    found = {name: int(match["resolution"]) for name in names if (match := _RESOLUTION.fullmatch(name))}
    wanted = options.record_shape or options.size or options.crop
    enough = [resolution for resolution in found.values() if wanted and 2**resolution >= wanted[0]]
    resolution = min(enough) if enough else max(found.values(), default=0)
    return [name for name in names if found.get(name, resolution) == resolution]


def read(files: Files, names: Sequence[str], options: ReadOptions, report: ReadReport) -> Dataset:
    names = sorted(_one_resolution(names, options), key=natural_key)
    if not files.is_lone:
        check_shards(names, files.describe)
    is_cached = sum(files.member(name).size for name in names) >= _CACHED_BYTES
    shards = [_Shard(files.listing(names[:1]), name, options, is_cached) for name in names]
    cells = Cells(files)
    encoded = {
        x: cells.add(x.name, x.extent, x.index["starts"], x.index["sizes"])
        for x in shards
        if x.schema.is_encoded
    }
    pictures, parts = Pictures(cells, cells.names, options, report) if encoded else None, []
    # The range and the channels of pictures are judged from all the files.
    context = hashlib.sha256(ascii([x.key for x in encoded]).encode()).hexdigest()
    for shard in shards:
        if pictures and shard in encoded:
            images = dataclasses.replace(pictures.image_set(encoded[shard]), names=None)
        else:
            images = shard.raw_images()
        if is_cached:
            identity = (shard.key, re.findall("NCHW|NHWC", shard.where), context, options, PIL.__version__)
            images = dataclasses.replace(images, read=KnownRead(images.read, identity))
        parts.append((split_of_path(shard.name), shard.with_labels(images, files, report)))
    dataset = Dataset(gather_splits(parts), "TFRecords")
    return dataset.mapped(ImageSet.held_if_small) if encoded else dataset

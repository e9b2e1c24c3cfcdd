"""`ReadTFRecords`: batches of MMD-GAN's records, through tf.data."""

from __future__ import annotations

import functools
import os
import re
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from tf_gen.compat import Tensor, no_deprecation_warnings, tf
from tf_gen.data.extents import Extent
from tf_gen.data.formats.record_frames import Features, features_of, record_spans
from tf_gen.errors import DataError, NotFoundError, SettingError
from tf_gen.flags import FLAGS
from tf_gen.legacy.session.conventions import Names, all_names, is_channels_first

Batch = dict[str, Tensor]


class MissingRecordsError(NotFoundError, AssertionError):
    """A file of records is absent. Old scripts catch the original's AssertionError."""


@functools.lru_cache(1024)
def _survey(path: Path, size: int, modified: int) -> tuple[int, dict[int, Features]]:
    """The number of records, and by its number the first of each length. The others are not read."""
    extent, count, examples = Extent(path, 0, size), 0, {}
    lengths: set[int] = set()
    for start, length in record_spans(path, extent):
        if length not in lengths:
            lengths.add(length)
            examples[count] = features_of(path, extent.read(start, length))
        count += 1
    return count, examples


def _value_count(features: Features, key: str, dtype: tf.DType) -> int:
    if key not in features:
        return 0
    if dtype == tf.string:
        return sum(map(len, features[key].bytes_list.value))
    return len((features[key].int64_list if dtype == tf.int64 else features[key].float_list).value)


def _without_autograph(function: Callable[..., object]) -> Callable[..., object]:
    """Keep AutoGraph off a function: it has nothing to convert, and takes long to find that out."""
    return tf.autograph.experimental.do_not_convert(lambda *arguments: function(*arguments))


class ReadTFRecords:
    def __init__(
        self,
        filename: Names,
        num_features: int | None = None,
        num_labels: int = 0,
        x_dtype: tf.DType = tf.string,
        y_dtype: tf.DType = tf.int64,
        batch_size: int = 64,
        skip_count: int = 0,
        file_repeat: int = 1,
        num_epoch: int | None = None,
        file_folder: str | os.PathLike[str] | None = None,
        num_threads: int = 8,
        buffer_size: int = 10000,
        shuffle_file: bool = False,
    ) -> None:
        """`num_labels` is the length of a record's label vector, not the number of classes."""
        self._paths = [
            Path(file_folder or FLAGS.DEFAULT_IN, f"{name}.tfrecords") for name in all_names(filename)
        ]
        self.num_features, self.num_labels, self.x_dtype, self.y_dtype = (
            num_features,
            num_labels,
            x_dtype,
            y_dtype,
        )
        self.batch_size, self.skip_count, self.num_epoch = batch_size, skip_count, num_epoch
        self.num_threads, self.buffer_size = num_threads, buffer_size
        self.scheduled = False
        self.iterator: tf.data.Iterator = None
        self._count = file_repeat * sum(map(self._checked_count, self._paths))
        if not self._count:
            raise DataError(f"There are no records in {', '.join(map(str, self._paths))}.")
        files = [str(path) for path in self._paths] * file_repeat
        files = [files[index] for index in np.random.permutation(len(files))] if shuffle_file else files
        with no_deprecation_warnings():
            self.dataset = tf.data.TFRecordDataset(files).map(_without_autograph(self._parse), num_threads)

    def _checked_count(self, path: Path) -> int:
        if not path.is_file():
            raise MissingRecordsError(f"{path} does not exist.")
        count, examples = _survey(path.absolute(), path.stat().st_size, path.stat().st_mtime_ns)
        for number, features in examples.items():
            x, y = _value_count(features, "x", self.x_dtype), _value_count(features, "y", self.y_dtype)
            if not x:
                raise DataError(
                    f"{path}: record {number} has no `x` of the type {self.x_dtype.name} (see x_dtype)."
                )
            self.num_features = self.num_features or x
            if x != self.num_features:
                raise DataError(f"{path}: record {number} has {x} values, not {self.num_features}.")
            if self.num_labels and y != self.num_labels:
                raise DataError(f"{path}: record {number} has {y} labels, not {self.num_labels}.")
        return count

    def _parse(self, record: Tensor) -> Batch:
        wanted = {"x": (self.x_dtype, self.num_features, tf.float32)}
        if self.num_labels:
            wanted["y"] = (self.y_dtype, self.num_labels, tf.int32)
        kinds = {
            key: tf.FixedLenFeature([] if x == tf.string else [n], x) for key, (x, n, _) in wanted.items()
        }
        values = tf.io.parse_single_example(record, kinds)
        for key, (stored, length, result) in wanted.items():
            numbers = tf.io.decode_raw(values[key], tf.uint8) if stored == tf.string else values[key]
            values[key] = tf.reshape(tf.cast(numbers, result), [length])
        return values

    def shape2image(
        self, channels: int, height: int, width: int, resize: Sequence[int] | None = None
    ) -> None:
        """Scale to [-1, 1], and reshape (never transpose) to the layout of FLAGS.IMAGE_FORMAT."""
        first, path = is_channels_first(), self._paths[0]
        if self.scheduled:
            raise SettingError("shape2image must come before scheduler and next_batch.")
        if channels * height * width != self.num_features:
            raise DataError(
                f"{path}: a record has {self.num_features} values, not {channels}x{height}x{width}."
            )
        named = re.findall("NCHW|NHWC", str(path))
        if channels > 1 and named and is_channels_first(named[-1]) != first:
            warnings.warn(f"{path} is named {named[-1]}, and is read as {FLAGS.IMAGE_FORMAT}.", stacklevel=2)

        def convert(example: Batch) -> Batch:
            x = tf.reshape(
                example["x"] / 127.5 - 1, (channels, height, width) if first else (height, width, channels)
            )
            if resize is not None:
                x = tf.transpose(x, [1, 2, 0]) if first else x
                x = tf.image.resize_bilinear(x[None], resize, align_corners=True)[0]
                x = tf.transpose(x, [2, 0, 1]) if first else x
            return {**example, "x": x}

        with no_deprecation_warnings():
            self.dataset = self.dataset.map(_without_autograph(convert), self.num_threads)

    def _batches(
        self, dataset: tf.data.Dataset, sample_same_class: bool, sample_class: int | None
    ) -> tf.data.Dataset:
        def label(example: Batch) -> Tensor:
            return tf.cast(example["y"][0], tf.int64)

        def batched(examples: tf.data.Dataset) -> tf.data.Dataset:
            return examples.batch(self.batch_size, drop_remainder=True)

        if not sample_same_class:
            return batched(dataset)
        if not self.num_labels:
            raise SettingError("Batches of one class need labels, and num_labels is 0.")
        if sample_class is not None:
            return batched(
                dataset.filter(
                    _without_autograph(lambda example: tf.equal(label(example), int(sample_class)))
                )
            )
        return dataset.group_by_window(
            _without_autograph(label), _without_autograph(lambda _, window: batched(window)), self.batch_size
        )

    def scheduler(
        self,
        batch_size: int | None = None,
        num_epoch: int | None = None,
        shuffle_data: bool = True,
        buffer_size: int | None = None,
        skip_count: int | None = None,
        sample_same_class: bool = False,
        sample_class: int | None = None,
        repeat_once: bool = False,
    ) -> None:
        """Skip, shuffle, batch and repeat. Only the first call acts. A short batch is dropped."""
        if self.scheduled:
            return
        given = {
            "batch_size": batch_size,
            "num_epoch": num_epoch,
            "buffer_size": buffer_size,
            "skip_count": skip_count,
        }
        vars(self).update({name: value for name, value in given.items() if value is not None})
        if (left := self._count - self.skip_count) < self.batch_size:
            raise DataError(
                f"{self._paths[0]}: {max(left, 0)} records do not fill a batch of {self.batch_size}."
            )
        with no_deprecation_warnings():
            dataset = self.dataset.skip(self.skip_count)
            dataset = dataset.shuffle(self.buffer_size) if shuffle_data else dataset
            dataset = self._batches(dataset, sample_same_class, sample_class)
            if repeat_once:
                dataset = dataset.flat_map(
                    _without_autograph(lambda batch: tf.data.Dataset.from_tensors(batch).repeat(2))
                )
            self.dataset = dataset.repeat(self.num_epoch)
            self.iterator = tf.data.make_one_shot_iterator(self.dataset.prefetch(1))
        self.scheduled = True

    def next_batch(
        self,
        sample_same_class: bool = False,
        sample_class: int | None = None,
        shuffle_data: bool = True,
        repeat_for_mog: bool = False,
    ) -> Batch:
        """The next batch: `x`, and if there are labels `y` [batch, num_labels]."""
        self.scheduler(
            shuffle_data=shuffle_data,
            sample_same_class=sample_same_class or sample_class is not None,
            sample_class=sample_class,
            repeat_once=repeat_for_mog,
        )
        return self.iterator.get_next()

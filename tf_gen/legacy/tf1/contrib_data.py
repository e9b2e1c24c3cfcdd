"""What `tf.contrib.data` had beyond today's `tf.data.experimental`."""

from __future__ import annotations

from collections.abc import Callable

from tf_gen.compat import tf

__all__ = [
    *("Dataset", "FixedLengthRecordDataset", "Iterator", "TFRecordDataset", "TextLineDataset"),
    *("batch_and_drop_remainder", "padded_batch_and_drop_remainder", "sloppy_interleave"),
]

Dataset, Iterator = tf.data.Dataset, tf.data.Iterator
TFRecordDataset, TextLineDataset = tf.data.TFRecordDataset, tf.data.TextLineDataset
FixedLengthRecordDataset = tf.data.FixedLengthRecordDataset
_map = Dataset.map


def _map_with_threads(
    self: tf.data.Dataset,
    *arguments: object,
    num_threads: int | None = None,
    output_buffer_size: int | None = None,
    **keywords: object,
) -> tf.data.Dataset:
    if num_threads is not None:
        keywords["num_parallel_calls"] = num_threads
    mapped = _map(self, *arguments, **keywords)
    return mapped if output_buffer_size is None else mapped.prefetch(output_buffer_size)


# Each method returns one of TensorFlow's own classes, so a subclass would not do.
Dataset.map = _map_with_threads


def batch_and_drop_remainder(batch_size: int) -> Callable[[tf.data.Dataset], tf.data.Dataset]:
    return lambda dataset: dataset.batch(batch_size, drop_remainder=True)


def padded_batch_and_drop_remainder(
    batch_size: int, padded_shapes: object, padding_values: object = None
) -> Callable[[tf.data.Dataset], tf.data.Dataset]:
    return lambda dataset: dataset.padded_batch(
        batch_size, padded_shapes, padding_values, drop_remainder=True
    )


def sloppy_interleave(
    map_func: Callable[..., tf.data.Dataset], cycle_length: int, block_length: int = 1
) -> Callable[[tf.data.Dataset], tf.data.Dataset]:
    return tf.data.experimental.parallel_interleave(map_func, cycle_length, block_length, sloppy=True)

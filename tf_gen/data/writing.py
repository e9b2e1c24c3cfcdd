"""Writing a data set, a batch at a time, in a form that `open_dataset` reads back."""

from __future__ import annotations

import re
import tempfile
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from tf_gen.data.image_set import Dataset
from tf_gen.data.transforms import to_picture

_BATCH = 256


@contextmanager
def aside(target: Path) -> Iterator[Path]:
    """Make a file or a folder at the path that this gives; it moves to `target` once it is whole."""
    target.absolute().parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=target.absolute().parent) as scratch:
        yield Path(scratch, target.name)
        Path(scratch, target.name).replace(target)


def write_npz(path: Path, dataset: Dataset) -> None:
    """Keys `x_train`, `y_train` and so on; or `x` and `y` if there is no split."""
    with zipfile.ZipFile(path, "w") as archive:
        for split, images in dataset.splits.items():
            suffix = "" if split == "all" else f"_{split}"
            with archive.open(f"x{suffix}.npy", "w", force_zip64=True) as member:
                header = {"descr": "|u1", "fortran_order": False, "shape": (len(images), *images.shape)}
                np.lib.format.write_array_header_1_0(member, header)
                for batch in images.batches(_BATCH):
                    member.write(batch.tobytes())
            if images.labels is not None:
                with archive.open(f"y{suffix}.npy", "w") as member:
                    np.lib.format.write_array(member, images.labels)


def plain_name(text: str) -> str:
    """Text that is safe as one part of a path."""
    return re.sub(r"[^\w .+-]", "_", text).lstrip(".") or "_"


def write_pictures(folder: Path, dataset: Dataset) -> None:
    """`<split>/<class>/<name>.png`, without the levels that the data lacks."""
    for split, images in dataset.splits.items():
        stems = [plain_name(PurePosixPath(name).stem) for name in images.names or ()]
        if len(set(stems)) < len(images):
            stems = [f"{index:07d}" for index in range(len(images))]
        for index, image in enumerate(image for batch in images.batches(_BATCH) for image in batch):
            place = folder if split == "all" else folder / split
            if images.labels is not None:  # numbers keep the labels' order, which names would not
                place /= f"{images.labels[index]:04d}"
            place.mkdir(parents=True, exist_ok=True)
            to_picture(image).save(place / f"{stems[index]}.png")


def write_examples(path: Path, examples: Iterable[Mapping[str, Any]]) -> None:
    """A TFRecord file. A feature is bytes, or a sequence of whole numbers or of floats."""
    from tf_gen.compat import tf

    def feature(value: Any) -> Any:
        if isinstance(value, bytes):
            return tf.train.Feature(bytes_list=tf.train.BytesList(value=[value]))
        numbers = np.ravel(value)
        if numbers.dtype.kind == "f":
            return tf.train.Feature(float_list=tf.train.FloatList(value=numbers.tolist()))
        return tf.train.Feature(int64_list=tf.train.Int64List(value=numbers.tolist()))

    path.parent.mkdir(parents=True, exist_ok=True)
    with tf.io.TFRecordWriter(str(path)) as writer:
        for example in examples:
            features = tf.train.Features(feature={key: feature(value) for key, value in example.items()})
            writer.write(tf.train.Example(features=features).SerializeToString())


def write_glow_records(folder: Path, dataset: Dataset, shards: int) -> None:
    """`<split>/<split>-r<log2 size>-s-<number>-of-<count>.tfrecords`. Glow calls its test set validation."""
    for split, whole in dataset.splits.items():
        name = {"all": "train", "valid": "validation"}.get(split, split)
        if split == "test" and "valid" not in dataset.splits:
            name = "validation"
        resolution, count = min(whole.shape[:2]).bit_length() - 1, min(shards, len(whole))
        for number, indices in enumerate(np.array_split(np.arange(len(whole)), count)):
            part = whole.subset(indices)
            examples = (
                {
                    "shape": image.shape,
                    "data": image.tobytes(),
                    "label": 0 if part.labels is None else part.labels[row],
                    **(
                        {"attr": [values[row] for values in part.attributes.values()]}
                        if part.attributes
                        else {}
                    ),
                }
                for row, image in enumerate(image for batch in part.batches(_BATCH) for image in batch)
            )
            write_examples(
                folder / name / f"{name}-r{resolution:02d}-s-{number:04d}-of-{count:04d}.tfrecords", examples
            )

"""Writing a data set, a batch at a time, in a form that `open_dataset` reads back."""

from __future__ import annotations

import csv
import functools
import json
import os
import re
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path, PurePosixPath

import numpy as np
from numpy.typing import ArrayLike

from tf_gen.data.image_set import Dataset, ImageSet
from tf_gen.data.label_files import CLASS_NAMES
from tf_gen.data.tables import SPLIT_NUMBERS
from tf_gen.data.transforms import to_picture, with_channels
from tf_gen.text import spreadsheet_cell

DNAGAN_SHARD_ROWS = 20000
_BATCH, _PICTURES_PER_TASK = 256, 16
_JPEG_QUALITY = 95


def write_npz(path: Path, dataset: Dataset) -> None:
    """Write the keys `x_train`, `y_train` and so on, or `x` and `y` if there is no split."""
    with zipfile.ZipFile(path, "w") as archive:
        for split, images in dataset.splits.items():
            suffix = "" if split == "all" else f"_{split}"
            with archive.open(f"x{suffix}.npy", "w", force_zip64=True) as member:
                header = {"descr": "|u1", "fortran_order": False, "shape": (len(images), *images.shape)}
                np.lib.format.write_array_header_1_0(member, header)
                for batch in images.batches(_BATCH):
                    member.write(batch.tobytes())
            if (labels := images.vectors if images.labels is None else images.labels) is not None:
                with archive.open(f"y{suffix}.npy", "w", force_zip64=True) as member:
                    np.lib.format.write_array(member, labels)
        if dataset.class_names and any(images.labels is not None for images in dataset.splits.values()):
            with archive.open("class_names.npy", "w") as member:
                np.lib.format.write_array(member, np.array(dataset.class_names))


def _write_class_names(folder: Path, dataset: Dataset) -> None:
    """Write each label's name, or the folders 0000, 0005 and 0009 would be read as the labels 0, 1 and 2."""
    labels = [images.labels for images in dataset.splits.values() if images.labels is not None]
    used = np.unique(np.concatenate(labels)).tolist() if labels else []
    names = dict(enumerate(dataset.class_names)) or {label: str(label) for label in used}
    if used and (dataset.class_names or used[-1] >= min(len(used), 10**4)):
        (folder / CLASS_NAMES).write_text(json.dumps(names, indent=0, ensure_ascii=False), encoding="utf-8")


def plain_name(text: str) -> str:
    """Text that is safe as one part of a path."""
    return re.sub(r"[^\w .+-]", "_", text).lstrip(".") or "_"


def _write_table(path: Path, files: Sequence[str], columns: Mapping[str, np.ndarray]) -> None:
    with open(path, "w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["image_id", *map(spreadsheet_cell, columns)])
        files = [spreadsheet_cell(name, "./") for name in files]
        writer.writerows(zip(files, *(values.tolist() for values in columns.values())))


def _stems(images: ImageSet) -> list[str]:
    stems = [plain_name(PurePosixPath(name).stem) for name in images.names or ()]
    return stems if len(set(stems)) == len(images) else [f"{index:07d}" for index in range(len(images))]


def write_pictures(folder: Path, dataset: Dataset, suffix: str = ".png") -> None:
    """Write `<split>/<class>/<name>.png`, without the levels that the data lacks, and a table of any attributes.

    JPEG files are laid out as CelebA's: a table gives their splits, where it can, in place of folders.
    """
    splits = dataset.splits
    flat = (
        suffix == ".jpg"
        and splits.keys() <= SPLIT_NUMBERS.keys()
        and len({x.shape for x in splits.values()}) == 1
    )
    parts, files = {"all": dataset.split("all")} if flat else splits, list[str]()

    def save(images: ImageSet, names: Sequence[str], start: int) -> None:
        for name, image in zip(
            names[start : start + _PICTURES_PER_TASK], images[start : start + _PICTURES_PER_TASK]
        ):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            to_picture(image).save(folder / name, quality=_JPEG_QUALITY)

    for split, images in parts.items():
        names = [stem + suffix for stem in _stems(images)]
        if images.labels is not None:  # numbers keep the labels' order, which names would not
            names = [f"{label:04d}/{name}" for label, name in zip(images.labels, names)]
        names = names if split == "all" else [f"{split}/{name}" for name in names]
        threads = ThreadPoolExecutor(os.cpu_count())
        try:
            list(
                threads.map(functools.partial(save, images, names), range(0, len(names), _PICTURES_PER_TASK))
            )
        finally:
            threads.shutdown(cancel_futures=True)
        files += names
    _write_class_names(folder, dataset)
    shared = [
        x for x in next(iter(splits.values())).attributes if all(x in s.attributes for s in splits.values())
    ]
    if shared:
        columns = {name: np.concatenate([x.attributes[name] for x in splits.values()]) for name in shared}
        _write_table(folder / "attributes.csv", files, columns)
    if flat:
        numbers = np.repeat([SPLIT_NUMBERS[name] for name in splits], [len(x) for x in splits.values()])
        _write_table(folder / "partition.csv", files, {"partition": numbers})


def write_examples(path: Path, examples: Iterable[Mapping[str, ArrayLike]]) -> None:
    """Write a TFRecord file. A feature is bytes, or a sequence of whole numbers or of floats."""
    from tf_gen.compat import tf

    def feature(value: ArrayLike) -> object:
        if isinstance(value, bytes):
            return tf.train.Feature(bytes_list=tf.train.BytesList(value=[value]))
        numbers = np.ravel(value)
        if numbers.dtype.kind == "f":
            return tf.train.Feature(float_list=tf.train.FloatList(value=numbers.tolist()))
        return tf.train.Feature(int64_list=tf.train.Int64List(value=numbers.tolist()))

    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with tf.io.TFRecordWriter(os.fsencode(path)) as writer:
            for example in examples:
                features = tf.train.Features(feature={key: feature(value) for key, value in example.items()})
                writer.write(tf.train.Example(features=features).SerializeToString())
    except tf.errors.OpError as error:
        # TensorFlow's message is the file's name, a semicolon, and the system's reason.
        raise OSError(error.message.rpartition("; ")[2]) from error


def write_glow_records(folder: Path, dataset: Dataset, shards: int) -> None:
    """Write `<split>/<split>-r<log2 size>-s-<number>-of-<count>.tfrecords`. Glow calls its test set validation."""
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
    if all(images.labels is not None for images in dataset.splits.values()):
        _write_class_names(folder, dataset)


def write_dnagan_records(folder: Path, dataset: Dataset) -> None:
    """Write `00.tfrecords`, `01.tfrecords`, ..., in a folder for each split if there are splits."""

    def examples(images: ImageSet, first: int) -> Iterator[dict[str, ArrayLike]]:
        for row, image in enumerate(x for batch in images.batches(_BATCH) for x in with_channels(batch, 3)):
            name = PurePosixPath(images.names[row]).name if images.names else f"{first + row + 1:06d}.jpg"
            yield {
                "image/id_name": name.encode(errors="replace"),
                "image/height": image.shape[0],
                "image/width": image.shape[1],
                "image/encoded": image.tobytes(),
                **{attribute: values[row] for attribute, values in images.attributes.items()},
            }

    for split, whole in dataset.splits.items():
        for number, first in enumerate(range(0, len(whole), DNAGAN_SHARD_ROWS)):
            part = whole.subset(np.arange(first, min(first + DNAGAN_SHARD_ROWS, len(whole))))
            place = folder if split == "all" else folder / split
            write_examples(place / f"{number:02d}.tfrecords", examples(part, first))

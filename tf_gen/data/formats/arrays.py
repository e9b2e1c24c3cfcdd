"""npz and npy: works out which arrays are images, which are their labels, and which split each is."""

from __future__ import annotations

import dataclasses
import itertools
import re
from dataclasses import dataclass
from typing import Any

from tf_gen.data.files import Files
from tf_gen.data.formats.common import (
    ReadOptions,
    as_labels,
    base_name,
    gather_splits,
    natural_key,
    one_folder,
    split_named,
    words,
)
from tf_gen.data.formats.numpy_files import NPY_MAGIC, NPZ_MAGIC, in_memory, open_arrays
from tf_gen.data.formats.pixels import image_sets
from tf_gen.data.image_set import Dataset
from tf_gen.errors import DataError

_IMAGE_WORDS = {"x", "images", "image", "imgs", "img", "data", "samples", "pixels"}
_LABEL_WORDS = {"y", "labels", "label", "targets", "target", "classes", "class"}
_NEITHER = {"mu", "sigma", "mean", "std", "names"}
# The downsampled ImageNet of Chrabaszcz et al. counts its classes from 1.
IMAGENET_2017 = re.compile(r"(train_data_batch_\d+|val_data)(\.npz)?")


@dataclass(frozen=True)
class _Entry:
    file: str
    key: str
    array: Any

    @property
    def title(self) -> str:
        """The key, or the file's name, with `trainx` and `Ytest` taken apart."""
        title = self.key or base_name(self.file).rpartition(".")[0]
        return (
            re.sub(r"(?i)(train|test|valid)", r"_\1_", title)
            .replace("_ing", "ing")
            .replace("_ation", "ation")
        )

    @property
    def split(self) -> str | None:
        names = (self.title, *reversed(self.file.split("/")))
        return next(filter(None, map(split_named, names)), None)

    def is_called(self, names: set[str]) -> bool:
        return bool(set(words(self.title)) & names)


def _images_among(entries: list[_Entry], where: str) -> list[_Entry]:
    usable = [x for x in entries if x.array is not None and not x.is_called(_LABEL_WORDS | _NEITHER)]
    shaped = [x for x in usable if len(x.array.shape) >= 3]
    images = [x for x in usable if x.is_called(_IMAGE_WORDS) and len(x.array.shape) >= 2]
    images = images or shaped or [x for x in usable if len(x.array.shape) == 2]
    if not images:
        if any(x.array is None for x in entries):
            raise DataError(f"{where} holds pickled objects, which are never loaded. Save a plain array.")
        found = ", ".join(f"{x.key or x.file} {x.array.shape}" for x in entries)
        raise DataError(f"{where} has no array of images; it has {found or 'nothing'}.")
    for first, second in itertools.pairwise(images):
        shards = first.file != second.file and re.sub(r"\d+", "", first.file) == re.sub(
            r"\d+", "", second.file
        )
        if first.split == second.split and not shards:
            names = " and ".join(x.key if first.file == second.file else x.file for x in (first, second))
            raise DataError(
                f"{where}: both {names} could be the images. Keep one, or name them train and test."
            )
    return images


def _labels_of(images: _Entry, entries: list[_Entry], shards: int) -> _Entry | None:
    def belongs(x: _Entry) -> bool:
        same_number = shards == 1 or re.findall(r"\d+", x.file) == re.findall(r"\d+", images.file)
        return x.split == images.split and (x.file == images.file or (not x.key and same_number))

    others = [x for x in entries if x is not images and x.array is not None and belongs(x)]
    named = [x for x in others if x.is_called(_LABEL_WORDS) and not x.is_called(_NEITHER)]
    found = [x for x in named if len(x.array.shape) <= 2 and x.array.dtype.kind in "biuf"]
    found = found or [x for x in others if x.key == "arr_1" and x.array.shape == images.array.shape[:1]]
    return found[0] if len(found) == 1 else None


def read(files: Files, options: ReadOptions) -> Dataset | None:
    names = [name for name in files.names if name.lower().endswith((".npz", ".npy"))]
    if len(files.names) == 1 and files.head(files.names[0]).startswith((NPY_MAGIC, NPZ_MAGIC)):
        names = [name for name in files.names if not name.lower().endswith(".zip")]
    if not names:
        return None
    one_folder(names, files.describe)
    where = files.describe(names[0]) if len(names) == 1 else str(files.root)
    entries = [
        _Entry(name, key, array)
        for name in sorted(names, key=natural_key)
        for key, array in open_arrays(files.describe(name), files.extent(name)).items()
    ]
    chosen, notes, parts = _images_among(entries, where), list[str](), []
    imagenet = all(IMAGENET_2017.fullmatch(base_name(name)) for name in names)
    planes = all(x.key == "data" for x in chosen)
    for entry, images in zip(chosen, image_sets(where, [x.array for x in chosen], notes, planes)):
        if found := _labels_of(entry, entries, sum(x.split == entry.split for x in chosen)):
            values = in_memory(found.array)
            name = f"{files.describe(found.file)} {found.key}".strip()
            images = dataclasses.replace(
                images, labels=as_labels(name, values - 1 if imagenet else values, len(images))
            )
        parts.append((entry.split, images))
    return Dataset(gather_splits(parts), "downsampled ImageNet (2017)" if imagenet else "arrays", notes=notes)

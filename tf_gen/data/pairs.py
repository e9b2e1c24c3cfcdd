"""Paired images of two domains, A and B. A pair is one image with A's channels and then B's.

So no shuffle, hold-out or augmentation can part the two.
"""

from __future__ import annotations

import copy
import dataclasses
import re
from pathlib import Path, PurePosixPath

import numpy as np

from tf_gen.data.files import Files, open_files
from tf_gen.data.formats import arrays, pictures
from tf_gen.data.formats.common import ReadOptions, gather_splits, split_named, words
from tf_gen.data.formats.numpy_files import open_arrays
from tf_gen.data.formats.pixels import image_sets
from tf_gen.data.image_set import Dataset, ImageSet, shape_text
from tf_gen.data.reading import open_dataset
from tf_gen.data.transforms import with_channels
from tf_gen.errors import DataError, NotFoundError


def _identity(name: str) -> str:
    """A file's name without its suffix, and without the folder of its domain."""
    return "/".join(part for part in PurePosixPath(name).with_suffix("").parts if part not in ("A", "B"))


def paired(first: ImageSet, second: ImageSet) -> ImageSet:
    """Pictures are matched by name, arrays by row. Grey is repeated if the other domain is in colour."""
    if first.names and second.names:
        rows = [
            {_identity(name): row for row, name in enumerate(images.names or ())}
            for images in (first, second)
        ]
        if alone := sorted(rows[0].keys() ^ rows[1].keys()):
            raise DataError(f"The picture {alone[0]} has no partner of that name in the other domain.")
        second = second.subset(np.array([rows[1][_identity(name)] for name in first.names]))
    if len(first) != len(second) or first.shape[:2] != second.shape[:2]:
        found = (f"{len(images)} of {shape_text(images.shape[:2])}" for images in (first, second))
        raise DataError("Pairs must match in number and size, but A has {} and B has {}.".format(*found))
    channels = max(first.shape[2], second.shape[2])

    def read(indices: np.ndarray) -> np.ndarray:
        return np.concatenate(
            [with_channels(images.read(indices), channels) for images in (first, second)], axis=-1
        )

    return dataclasses.replace(first, read=read, shape=(*first.shape[:2], 2 * channels), uncropped=None)


def _domain(files: Files, letter: str, options: ReadOptions) -> Dataset | None:
    """A folder `A`, a file `A.npy`, or the keys `A` or `A_train` of an npz."""
    own = copy.copy(files)
    own.names = [name for name in files.names if letter in re.split(r"[/._-]", name)[:-1]]
    if own.names and (found := pictures.read(own, options)):
        return found
    found = arrays.read(own, options) if own.names else None
    if found is None and len(files.names) == 1:
        (name,) = files.names
        inside = open_arrays(files.describe(name), files.extent(name))
        chosen = {key: x for key, x in inside.items() if x is not None and letter.lower() in words(key)}
        sets = image_sets(files.describe(name), list(chosen.values()), [])
        found = Dataset(gather_splits(zip(map(split_named, chosen), sets)), "arrays") if chosen else None
    return found and found.mapped(lambda images: images.mapped(options.convert))


def open_paired(source: str, partner: str | None = None, options: ReadOptions | None = None) -> Dataset:
    """Two data sets; or one place that holds both domains."""
    if partner is not None:
        first, second = open_dataset(source, options), open_dataset(partner, options)
    else:
        if not Path(source).exists():
            raise NotFoundError(f"The data {source} does not exist.")
        files = open_files(Path(source))
        found = [_domain(files, letter, options or ReadOptions()) for letter in "AB"]
        if found[0] is None or found[1] is None:
            raise DataError(
                f"{source} has no folders or arrays named A and B. Name B's images with --data_B."
            )
        first, second = found[0], found[1]
    if first.splits.keys() != second.splits.keys():
        raise DataError(f"A has the splits {', '.join(first.splits)}, but B has {', '.join(second.splits)}.")
    return Dataset(
        {name: paired(x, second.splits[name]) for name, x in first.splits.items()}, f"pairs of {first.format}"
    )

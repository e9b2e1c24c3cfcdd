"""SVHN's .mat files and STL-10's binary files."""

from __future__ import annotations

import io
import re

import numpy as np

from tf_gen.data.files import Files, reading, refuse_non_data
from tf_gen.data.formats.common import (
    ReadOptions,
    StoredArray,
    as_labels,
    base_name,
    gather_splits,
    one_folder,
    split_named,
)
from tf_gen.data.image_set import Dataset, ImageSet
from tf_gen.errors import DataError

_STL_IMAGES = re.compile(r"(train|test|unlabeled)_X\.bin")
_STL_BYTES = 3 * 96 * 96


def _svhn(files: Files, name: str) -> ImageSet:
    import scipy.io

    where, data = files.describe(name), files.read(name)
    refuse_non_data(where, data[:512])
    with reading(where, Exception):  # SciPy raises many kinds on a damaged file
        arrays = scipy.io.loadmat(io.BytesIO(data), variable_names=("X", "y"))
    images = arrays.get("X")
    if images is None or images.ndim != 4 or images.shape[2] not in (1, 3) or images.dtype != np.uint8:
        raise DataError(f"{where} has no uint8 array X of shape (H, W, 3, N), as SVHN's files do.")
    # Label 10 is the digit 0.
    labels = as_labels(where, arrays["y"].ravel(), images.shape[3]) % 10 if "y" in arrays else None
    return ImageSet.of(np.ascontiguousarray(images.transpose(3, 0, 1, 2)), labels)


def _stl(files: Files, name: str) -> ImageSet:
    extent = files.extent(name)
    refuse_non_data(files.describe(name), extent.read(0, 512))
    count, rest = divmod(extent.size, _STL_BYTES)
    if rest:
        raise DataError(f"{files.describe(name)} is truncated: it is not whole 96x96 RGB images.")
    planes, labels = StoredArray(extent, 0, np.dtype(np.uint8), (count, 3, 96, 96)), None
    if (partner := name.replace("_X.bin", "_y.bin")) in files.names or (files.root / partner).is_file():
        from_one = np.frombuffer(files.read(partner), np.uint8).astype(np.int64)
        labels = as_labels(files.describe(partner), from_one - 1, count)
    # The planes are column-major.
    return ImageSet(lambda rows: planes[rows].transpose(0, 3, 2, 1).copy(), count, (96, 96, 3), labels)


def read(files: Files, options: ReadOptions) -> Dataset | None:
    stl = [name for name in files.names if _STL_IMAGES.fullmatch(base_name(name))]
    names = stl or [name for name in files.names if name.lower().endswith(".mat")]
    if not names:
        return None
    one_folder(names, files.describe)
    parts = ((split_named(base_name(name)), (_stl if stl else _svhn)(files, name)) for name in names)
    return Dataset(gather_splits(parts), "STL-10" if stl else "SVHN")

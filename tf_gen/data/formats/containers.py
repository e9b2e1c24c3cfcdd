"""Files of named arrays: NumPy's, HDF5, MATLAB's and pickles."""

from __future__ import annotations

import math
import re

import numpy as np

from tf_gen.data.extents import Extent
from tf_gen.data.files import ZIP_MAGIC, Files, reading, refuse_non_data
from tf_gen.data.formats.hdf5 import HDF5_MAGIC, open_hdf5
from tf_gen.data.formats.numpy_files import NPY_MAGIC, in_memory, open_arrays
from tf_gen.data.layout.keys import Array
from tf_gen.data.safe_pickle import load_arrays

_HDF5_SUFFIXES, _PICKLE_SUFFIXES = (".h5", ".hdf5", ".hdf", ".he5"), (".pkl", ".pickle", ".p", ".pkl.gz")
SUFFIXES = (".npz", ".npy", *_HDF5_SUFFIXES, *_PICKLE_SUFFIXES, ".mat")
_PICKLE = re.compile(rb"\x80[\x02-\x05]")
# The bytes of one value, for the classes of MATLAB that are plain arrays.
_MATLAB_BYTES = {"double": 8, "single": 4, "logical": 1, "char": 4} | {
    f"{sign}int{bits}": bits // 8 for sign in ("", "u") for bits in (8, 16, 32, 64)
}


def _open_matlab(where: str, extent: Extent) -> dict[str, Array | None]:
    import scipy.io

    if extent.read(512, len(HDF5_MAGIC)) == HDF5_MAGIC:
        # Version 7.3 is HDF5 with the axes reversed. It keeps the contents of cells under `#refs#`.
        stored = {key: x for key, x in open_hdf5(where, extent).items() if not key.startswith("#")}
        return {key: in_memory(x).T if x and x.dtype.kind in "biuf" else None for key, x in stored.items()}
    with reading(where, Exception):  # SciPy raises many kinds on a damaged file
        variables = scipy.io.whosmat(extent.open(), chars_as_strings=False)
        plain = {
            key: math.prod(x) * _MATLAB_BYTES[kind] for key, x, kind in variables if kind in _MATLAB_BYTES
        }
        extent.origin.spend(sum(plain.values()))
        found = scipy.io.loadmat(extent.open(), variable_names=list(plain))
    return {key: found[key] if isinstance(found.get(key), np.ndarray) else None for key, _, _ in variables}


def is_pickle(head: bytes) -> bool:
    return bool(_PICKLE.match(head))


def is_container(head: bytes) -> bool:
    return head.startswith((NPY_MAGIC, ZIP_MAGIC, HDF5_MAGIC, b"MATLAB ")) or is_pickle(head)


def is_matlab(files: Files, name: str) -> bool:
    return name.lower().endswith(".mat") or files.head(name).startswith(b"MATLAB ")


def open_container(files: Files, name: str, with_splits: bool = True) -> dict[str, Array | None]:
    """Each array under its key, or None for what is no plain array. The array of an npy file has the key ''."""
    where, head, lower = files.describe(name), files.head(name), name.lower()
    refuse_non_data(where, head)
    if not head.startswith((NPY_MAGIC, ZIP_MAGIC)):
        if head.startswith(HDF5_MAGIC) or lower.endswith(_HDF5_SUFFIXES):
            return open_hdf5(where, files.extent(name), with_splits)
        if is_matlab(files, name):
            return _open_matlab(where, files.extent(name))
        if is_pickle(head) or lower.endswith(_PICKLE_SUFFIXES):
            return {**load_arrays(where, files.content(name))}
    return open_arrays(where, files.extent(name))

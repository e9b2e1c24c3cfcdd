"""Files of named arrays: NumPy's, HDF5, MATLAB's and pickles."""

from __future__ import annotations

import io
import re
from typing import Any

import numpy as np

from tf_gen.data.extents import Extent
from tf_gen.data.files import Files, expanded, reading, refuse_non_data
from tf_gen.data.formats.numpy_files import NPY_MAGIC, NPZ_MAGIC, open_arrays
from tf_gen.data.image_set import SMALL_BYTES
from tf_gen.data.safe_pickle import load_dictionary

NUMPY_SUFFIXES = (".npz", ".npy")
_HDF5_SUFFIXES, _PICKLE_SUFFIXES = (".h5", ".hdf5", ".hdf", ".he5"), (".pkl", ".pickle", ".p", ".pkl.gz")
SUFFIXES = (*NUMPY_SUFFIXES, *_HDF5_SUFFIXES, *_PICKLE_SUFFIXES, ".mat")
_HDF5_MAGIC = b"\x89HDF\r\n\x1a\n"
_PICKLE = re.compile(rb"\x80[\x02-\x05]")


class _Hdf5Array:
    """A data set of an HDF5 file, read by rows."""

    def __init__(self, where: str, stored: Any) -> None:
        self._where, self._stored, self.dtype, self.shape = where, stored, stored.dtype, stored.shape

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, indices: np.ndarray) -> np.ndarray:
        # h5py reads slices far faster than lists of rows.
        runs = np.split(indices, np.flatnonzero(np.diff(indices) != 1) + 1) if len(indices) else []
        with reading(self._where, OSError):
            return np.concatenate([self._stored[run[0] : run[-1] + 1] for run in runs] or [self._stored[:0]])


def _open_hdf5(where: str, extent: Extent) -> dict[str, Any]:
    import h5py

    arrays = {}

    def add(key: str, stored: Any) -> None:
        # External storage names other files of this machine, which data has no business reading.
        if isinstance(stored, h5py.Dataset) and stored.shape and not stored.external:
            arrays[key] = _Hdf5Array(f"{where}[{key}]", stored)

    with reading(where, OSError, RuntimeError, KeyError, ValueError, TypeError):
        source = extent.open() if extent.offset or extent.within else extent.path
        h5py.File(source, "r", locking=False, rdcc_nbytes=SMALL_BYTES // 2).visititems(add)
    return arrays


def _open_matlab(where: str, extent: Extent) -> dict[str, Any]:
    import scipy.io

    if extent.read(512, len(_HDF5_MAGIC)) == _HDF5_MAGIC:
        # Version 7.3 is HDF5 with the axes reversed.
        stored = _open_hdf5(where, extent)
        return {key: x[np.arange(len(x))].T for key, x in stored.items() if x.dtype.kind in "biuf"}
    with reading(where, Exception):  # SciPy raises many kinds on a damaged file
        found = scipy.io.loadmat(io.BytesIO(extent.read()))
    return {key: x for key, x in found.items() if isinstance(x, np.ndarray) and x.dtype.kind in "biufU"}


def open_pickle(where: str, data: bytes) -> dict[str, Any]:
    with reading(where):
        found = load_dictionary(where, expanded(data).read())
    arrays = {}
    for key, value in found.items():
        if isinstance(value, np.ndarray | list | tuple):
            with reading(f"{where}[{key}]", ValueError):
                arrays[str(key)] = np.asarray(value)
    return arrays


def is_pickle(head: bytes) -> bool:
    return bool(_PICKLE.match(head))


def is_container(head: bytes) -> bool:
    return head.startswith((NPY_MAGIC, NPZ_MAGIC, _HDF5_MAGIC, b"MATLAB ")) or is_pickle(head)


def open_container(files: Files, name: str) -> dict[str, Any]:
    """Each array under its key. The one array of an npy file has the key ''."""
    where, head, lower = files.describe(name), files.head(name), name.lower()
    refuse_non_data(where, head)
    if not head.startswith((NPY_MAGIC, NPZ_MAGIC)):
        if head.startswith(_HDF5_MAGIC) or lower.endswith(_HDF5_SUFFIXES):
            return _open_hdf5(where, files.extent(name))
        if head.startswith(b"MATLAB ") or lower.endswith(".mat"):
            return _open_matlab(where, files.extent(name))
        if is_pickle(head) or lower.endswith(_PICKLE_SUFFIXES):
            return open_pickle(where, files.read(name))
    return open_arrays(where, files.extent(name))

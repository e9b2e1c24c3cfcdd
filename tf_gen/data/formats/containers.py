"""Files of named arrays: NumPy's, HDF5, MATLAB's and pickles."""

from __future__ import annotations

import contextlib
import functools
import math
import os
import re
from typing import TYPE_CHECKING

import numpy as np

from tf_gen.data.extents import Extent, FatalDataError
from tf_gen.data.files import ZIP_MAGIC, Files, reading, refuse_non_data
from tf_gen.data.formats.numpy_files import NPY_MAGIC, in_memory, open_arrays
from tf_gen.data.image_set import SMALL_BYTES
from tf_gen.data.layout.keys import Array
from tf_gen.data.layout.labels import as_text
from tf_gen.data.layout.names import split_named, states_splits
from tf_gen.data.layout.report import AmbiguousError
from tf_gen.data.safe_pickle import load_arrays
from tf_gen.errors import DataError

if TYPE_CHECKING:
    import h5py

HDF5_MAGIC = b"\x89HDF\r\n\x1a\n"
ATTRIBUTE_MARK = "@"
_FAULTS = (OSError, RuntimeError, KeyError, ValueError, TypeError, OverflowError)


class _Hdf5Array:
    """A data set of an HDF5 file, read by rows."""

    def __init__(self, where: str, extent: Extent, stored: h5py.Dataset) -> None:
        self._where, self._extent, self._unchecked = where, extent, stored
        self.dtype, self.shape = stored.dtype, stored.shape

    def __len__(self) -> int:
        return self.shape[0]

    @functools.cached_property
    def _stored(self) -> h5py.Dataset:
        """The data set, once it is certain that the file holds all of it. HDF5 reads what is absent as zeros."""
        import h5py

        stored = self._unchecked
        if stored.chunks:
            chunks = math.prod(-(-length // chunk) for length, chunk in zip(self.shape, stored.chunks))
            is_whole, count = stored.id.get_num_chunks() == chunks, max(stored.size, math.prod(stored.chunks))
        else:
            is_whole, count = stored.id.get_storage_size() > 0 or not stored.size, stored.size
        if not is_whole:
            raise DataError(f"{self._where} has the shape {self.shape}, but part of it was never written.")
        self._extent.origin.spend(count * self.dtype.itemsize)
        properties = stored.id.get_create_plist()
        for number, _, _, name in map(properties.get_filter, range(properties.get_nfilters())):
            if not h5py.h5z.filter_avail(number):
                raise DataError(
                    f"{self._where} needs the filter {as_text(name) or number}. Save it with gzip."
                )
        return stored

    def __getitem__(self, indices: np.ndarray) -> np.ndarray:
        # h5py reads slices far faster than lists of rows.
        runs = np.split(indices, np.flatnonzero(np.diff(indices) != 1) + 1) if len(indices) else []
        with self._extent.opened(), reading(self._where, *_FAULTS):
            return np.concatenate([self._stored[run[0] : run[-1] + 1] for run in runs] or [self._stored[:0]])


class _Rows:
    """Some rows of an array."""

    def __init__(self, array: Array, rows: np.ndarray) -> None:
        self._array, self._rows, self.dtype, self.shape = (
            array,
            rows,
            array.dtype,
            (len(rows), *array.shape[1:]),
        )

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, indices: np.ndarray) -> np.ndarray:
        return self._array[self._rows[indices]]


def _fuel_splits(
    where: str, extent: Extent, file: h5py.File, arrays: dict[str, Array | None]
) -> dict[str, Array | None]:
    """Each source of each split as an array of its own, such as `train/features`."""
    stated, parts = file.attrs["split"], dict[str, Array | None]()
    for row in stated[stated["available"]]:
        split, source = as_text(row["split"]), as_text(row["source"])
        if not split_named(split):
            raise AmbiguousError(
                f"{where} has a split called {split}. Call it train, valid or test, or add --layout unsplit."
            )
        if (array := arrays[source]) is None:
            continue
        if "indices" in stated.dtype.names and row["indices"]:
            indices = arrays[file[row["indices"]].name.lstrip("/")]
            rows = indices[np.arange(len(indices))] if indices else np.arange(0)
        else:
            extent.origin.spend(8 * max(0, int(row["stop"]) - int(row["start"])))
            rows = np.arange(row["start"], row["stop"])
        if not len(rows) or rows.min() < 0 or rows.max() >= len(array):
            raise DataError(
                f"{where}: its split {split} does not lie within the {len(array)} rows of {source}."
            )
        parts[f"{split}/{source}"] = _Rows(array, rows)
    sources = set(map(as_text, stated["source"]))
    return parts | {key: array for key, array in arrays.items() if key not in sources}


def _flush_own_writes(extent: Extent) -> None:
    """Flush the file if this process has it open for writing, as a notebook may."""
    import h5py

    for opened in h5py.h5f.get_obj_ids(types=h5py.h5f.OBJ_FILE):
        with contextlib.suppress(OSError):  # Its name may be gone.
            if opened.get_intent() != h5py.h5f.ACC_RDONLY and os.path.samefile(opened.name, extent.path):
                h5py.h5f.flush(opened)
                extent.origin.refresh()
                extent.size = extent.origin.size


def open_hdf5(where: str, extent: Extent, with_splits: bool = True) -> dict[str, Array | None]:
    import h5py

    _flush_own_writes(extent)
    with reading(where, *_FAULTS):
        # Through a file object, HDF5 takes no lock and does not mind how the file is open elsewhere.
        file = h5py.File(extent.open(), "r", rdcc_nbytes=SMALL_BYTES // 2)
        links: dict[str, int] = {}
        file.id.links.visit(lambda name, info: links.update({as_text(name): info.type}), info=True)
        found = {key: file[key] for key, kind in links.items() if kind == h5py.h5l.TYPE_HARD}
        stored = {key: x for key, x in found.items() if isinstance(x, h5py.Dataset) and x.shape}
        outside = [key for key, kind in links.items() if kind == h5py.h5l.TYPE_EXTERNAL]
        if outside := outside + [key for key, x in stored.items() if x.external or x.is_virtual]:
            raise FatalDataError(
                f"{where}[{outside[0]}] is a link or a virtual data set, whose values lie elsewhere and are never "
                "read. Name the files that hold them."
            )
        arrays: dict[str, Array | None] = {
            key: _Hdf5Array(f"{where}[{key}]", extent, x) for key, x in stored.items()
        }
        fields = getattr(getattr(file.attrs.get("split"), "dtype", None), "names", None) or ()
        if with_splits and {"split", "source", "start", "stop", "available"} <= set(fields):
            return _fuel_splits(where, extent, file, arrays)
        # Any other attribute that speaks of splits must be accounted for.
        arrays |= {ATTRIBUTE_MARK + key: None for key in file.attrs if with_splits and states_splits(key)}
    return arrays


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

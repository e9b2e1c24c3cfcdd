"""Opening npy and npz files lazily. Nothing is unpickled, and a header is checked before it is believed."""

from __future__ import annotations

import io
import math
import tokenize
from pathlib import Path

import numpy as np

from tf_gen.data.extents import HEAD_BYTES, Extent
from tf_gen.data.files import Member, extent_of, reading, refuse_non_data, zip_members
from tf_gen.data.formats.common import StoredArray, check_size
from tf_gen.data.image_set import SMALL_BYTES
from tf_gen.data.layout.keys import Array
from tf_gen.errors import DataError, NotFoundError

NPY_MAGIC = b"\x93NUMPY"
_BAD_HEADER = (ValueError, TypeError, SyntaxError, tokenize.TokenError)


def _open_npy(name: str, source: Member) -> Array | None:
    """An array, which stays in its file if it is large. None for an array of Python objects."""
    stream = io.BytesIO(source.read(0, 1 << 16))
    with reading(name, *_BAD_HEADER):
        old = np.lib.format.read_magic(stream) == (1, 0)
        read_header = np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0
        shape, fortran, dtype = read_header(stream)
        if dtype.hasobject or not dtype.itemsize:
            return None
        start, size = stream.tell(), math.prod(shape) * dtype.itemsize
        check_size(name, size, source.size - start)
        if size > SMALL_BYTES and not fortran:
            return StoredArray(extent_of(source), start, dtype, shape)
        return np.ndarray(shape, dtype, source.read(), start, order="F" if fortran else "C")


def open_arrays(name: str, extent: Extent) -> dict[str, Array | None]:
    """Each array of an npz under its key, or an npy's under ''. What is no plain array is None."""
    head = extent.read(0, HEAD_BYTES)
    refuse_non_data(name, head)
    if head.startswith(NPY_MAGIC):
        return {"": _open_npy(name, extent)}
    if not head.startswith(b"PK"):
        raise DataError(f"{name} is not a NumPy file.")
    return {
        key.removesuffix(".npy"): _open_npy(f"{name}[{key[:-4]}]", member) if key.endswith(".npy") else None
        for key, member in zip_members(name, extent).items()
    }


def in_memory(array: Array | None) -> np.ndarray:
    if array is None:
        raise DataError("A file holds pickled objects, which are never loaded.")
    return array if isinstance(array, np.ndarray) else array[np.arange(len(array))]


def load_array(path: Path | str, key: str | None = None) -> np.ndarray:
    """The array under `key` in an npz, or else the only array of an npz or npy."""
    path = Path(path)
    if not path.is_file():
        raise NotFoundError(f"{path} does not exist.")
    return one_array(str(path), open_arrays(str(path), Extent.of(path)), key)


def one_array(name: str, arrays: dict[str, Array | None], key: str | None) -> np.ndarray:
    if key not in arrays:
        if len(arrays) != 1:
            raise DataError(f"{name} should hold one array{f', or `{key}`' if key else ''}: {list(arrays)}.")
        (key,) = arrays
    if arrays[key or ""] is None:
        raise DataError(f"{name} holds pickled objects, which are never loaded.")
    return in_memory(arrays[key or ""])

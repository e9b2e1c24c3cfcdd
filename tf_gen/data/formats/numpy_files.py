"""Opening npy and npz files lazily. Nothing is unpickled, and a header is checked before it is believed."""

from __future__ import annotations

import io
import math
import struct
import tokenize
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from tf_gen.data.extents import Extent, Scratch
from tf_gen.data.files import reading, refuse_non_data
from tf_gen.data.formats.common import StoredArray, check_size
from tf_gen.data.image_set import SMALL_BYTES
from tf_gen.errors import DataError, NotFoundError

NPY_MAGIC, NPZ_MAGIC = b"\x93NUMPY", b"PK\x03\x04"
_BAD_HEADER = (ValueError, TypeError, SyntaxError, tokenize.TokenError)


def _open_npy(name: str, source: Extent | bytes) -> Any:
    """An array, or for a large one a `StoredArray`. None for an array of Python objects."""
    stream = io.BytesIO(source[: 1 << 16] if isinstance(source, bytes) else source.read(0, 1 << 16))
    with reading(name, *_BAD_HEADER):
        old = np.lib.format.read_magic(stream) == (1, 0)
        read_header = np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0
        shape, fortran, dtype = read_header(stream)
        if dtype.hasobject:
            return None
        start, size = stream.tell(), math.prod(shape) * dtype.itemsize
        check_size(name, size, (len(source) if isinstance(source, bytes) else source.size) - start)
        if isinstance(source, Extent) and size > SMALL_BYTES and not fortran:
            return StoredArray(source, start, dtype, shape)
        data = source if isinstance(source, bytes) else source.read(0, start + size)
        return np.ndarray(shape, dtype, data, start, order="F" if fortran else "C")


def _open_npz(name: str, extent: Extent) -> dict[str, Any]:
    arrays = {}
    unreadable = (RuntimeError, NotImplementedError, OSError, ValueError, struct.error)
    with reading(name, *unreadable), zipfile.ZipFile(extent.open()) as archive:
        for member in archive.infolist():
            if not member.filename.endswith(".npy"):
                continue
            source: Extent | bytes
            if member.file_size <= SMALL_BYTES:
                source = archive.read(member)
            elif member.compress_type == zipfile.ZIP_STORED:
                # The member's bytes follow a 30-byte header, which ends with two lengths to skip.
                skipped = sum(struct.unpack("<HH", extent.read(member.header_offset + 26, 4)))
                source = extent.part(member.header_offset + 30 + skipped, member.file_size)
            else:
                with archive.open(member) as stream:
                    source = Scratch().add(stream)
            key = member.filename.removesuffix(".npy")
            arrays[key] = _open_npy(f"{name}[{key}]", source)
    return arrays


def open_arrays(name: str, extent: Extent) -> dict[str, Any]:
    """Each array of an npz under its key, or an npy's under ''. Arrays of objects are None."""
    head = extent.read(0, 512)
    refuse_non_data(name, head)
    if head.startswith(NPY_MAGIC):
        return {"": _open_npy(name, extent)}
    if head.startswith(b"PK"):
        return _open_npz(name, extent)
    raise DataError(f"{name} is not a NumPy file.")


def in_memory(array: Any) -> np.ndarray:
    return array if isinstance(array, np.ndarray) else array[np.arange(len(array))]


def load_array(path: Path | str, key: str | None = None) -> np.ndarray:
    """The array under `key` in an npz, or else the only array of an npz or npy."""
    path = Path(path)
    if not path.is_file():
        raise NotFoundError(f"{path} does not exist.")
    arrays = open_arrays(str(path), Extent.of(path))
    if key not in arrays:
        if len(arrays) != 1:
            raise DataError(f"{path} should hold one array{f', or `{key}`' if key else ''}: {list(arrays)}.")
        (key,) = arrays
    if arrays[key or ""] is None:
        raise DataError(f"{path} holds pickled objects, which are never loaded.")
    return in_memory(arrays[key or ""])

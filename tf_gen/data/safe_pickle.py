"""Unpickling that can build arrays and plain containers, and call nothing else."""

from __future__ import annotations

import codecs
import io
import pickle
import pickletools
from typing import Any, Literal

import numpy as np

from tf_gen.data.extents import Extent, FatalDataError
from tf_gen.data.files import reading, refuse_non_data
from tf_gen.errors import DataError

# Each instruction of a pickle may build an object, which costs far more than its one byte.
MOST_INSTRUCTIONS = 4_000_000


class _Array(np.ndarray):
    """Stands in for ndarray, whose constructor and state could otherwise make an array of raw pointers."""

    def __new__(cls, *_: object) -> _Array:
        return super().__new__(cls, 0, np.uint8)

    def __setstate__(self, state: tuple) -> None:
        *_, shape, dtype, fortran, data = state
        data = data.encode("latin1") if isinstance(data, str) else data
        _from_buffer(data, dtype, shape, "C")  # checks the size before anything is allocated
        super().__setstate__((1, shape, dtype.value, fortran, data))


class _Dtype:
    def __init__(self, code: str, *_: object) -> None:
        self.value = np.dtype(code)
        if self.value.kind not in "biuf":
            raise pickle.UnpicklingError(f"an array of {self.value}")

    def __setstate__(self, state: tuple) -> None:
        self.value = self.value.newbyteorder(state[1])


def _from_buffer(data: bytes, dtype: _Dtype, shape: tuple[int, ...], order: Literal["C", "F"]) -> np.ndarray:
    return np.frombuffer(data, dtype.value).reshape(shape, order=order)


def _scalar(dtype: _Dtype, data: bytes | str) -> np.generic:
    return np.frombuffer(data.encode("latin1") if isinstance(data, str) else data, dtype.value)[0]


_NUMPY = {
    "ndarray": _Array,
    "_reconstruct": lambda *_: _Array(),
    "dtype": _Dtype,
    "_frombuffer": _from_buffer,
    "scalar": _scalar,
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> object:
        if module.partition(".")[0] == "numpy" and name in _NUMPY:
            return _NUMPY[name]
        if (module, name) == ("_codecs", "encode"):  # how protocol 2 spells bytes
            return lambda text, _: codecs.latin_1_encode(text)[0]
        if (module, name) == ("collections", "OrderedDict"):
            return dict
        raise pickle.UnpicklingError(f"it asks for {module}.{name}, and only arrays are allowed")


def _check_instructions(name: object, data: bytes, most: int) -> None:
    """Count and check a pickle's instructions, since the unpickler would allocate whatever they claim."""
    stream, count = io.BytesIO(data), 0
    while True:
        try:
            for instruction, argument, _ in pickletools.genops(stream):
                count += 1
                if count > most or (instruction.name.endswith("PUT") and int(argument or 0) > count):
                    raise FatalDataError(
                        f"{name} builds too many objects; the limit is {most:,}. Save it as npz."
                    )
            return
        except UnicodeDecodeError:
            continue  # Python 2 wrote bytes as text.


def load_dictionary(name: object, data: bytes, stored_size: int | None = None) -> dict[str, Any]:
    """A pickled dictionary of Python 2 or 3, with text keys. Pass its arrays through `np.asarray`."""
    refuse_non_data(name, data[:512])
    try:
        _check_instructions(name, data, max(MOST_INSTRUCTIONS, stored_size or len(data)))
        loaded = _Unpickler(io.BytesIO(data), encoding="latin1").load()
    except FatalDataError:
        raise
    except Exception as error:  # a damaged pickle can raise almost anything
        raise DataError(f"{name} is truncated, or is not a pickle of arrays ({error}).") from error
    if not isinstance(loaded, dict):
        raise DataError(f"{name} holds a {type(loaded).__name__}, not a dictionary of arrays.")
    return {key.decode("latin1") if isinstance(key, bytes) else key: value for key, value in loaded.items()}


def _array_size(value: object, known: dict[int, tuple[int, int]]) -> tuple[int, int]:
    """The count of values in nested lists, and the bytes of the largest. A list may be shared many times."""
    if isinstance(value, np.ndarray):
        return value.size, value.itemsize
    if not isinstance(value, list | tuple):
        return 1, 4 * len(value) if isinstance(value, str | bytes | bytearray) else 8
    if id(value) not in known:
        sizes = [_array_size(member, known) for member in value] or [(1, 8)]
        known[id(value)] = sum(count for count, _ in sizes), max(size for _, size in sizes)
    return known[id(value)]


def load_arrays(name: str, content: Extent) -> dict[str, np.ndarray | None]:
    """The arrays and lists of a pickled dictionary. Anything else in it is None."""
    arrays, known = dict[str, np.ndarray | None](), dict[int, tuple[int, int]]()
    for key, value in load_dictionary(name, content.read(), content.origin.size).items():
        if not isinstance(key, str | int):
            raise DataError(
                f"{name} has a {type(key).__name__} as a key, where the name of an array belongs."
            )
        with reading(f"{name}[{key}]", ValueError):
            if isinstance(value, list | tuple):
                count, size = _array_size(value, known)
                content.origin.spend(count * max(8, size))
            arrays[str(key)] = np.asarray(value) if isinstance(value, np.ndarray | list | tuple) else None
    return arrays

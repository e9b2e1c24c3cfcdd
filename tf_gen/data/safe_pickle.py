"""Unpickling that can build arrays and plain containers, and call nothing else."""

from __future__ import annotations

import codecs
import io
import pickle
from typing import Any

import numpy as np

from tf_gen.data.files import refuse_non_data
from tf_gen.errors import DataError


class _Array(np.ndarray):
    """Stands in for ndarray, whose constructor and state could otherwise make an array of raw pointers."""

    def __new__(cls, *_: Any) -> _Array:
        return super().__new__(cls, 0, np.uint8)

    def __setstate__(self, state: Any) -> None:
        *_, shape, dtype, fortran, data = state
        data = data.encode("latin1") if isinstance(data, str) else data
        _from_buffer(data, dtype, shape, "C")  # checks the size before anything is allocated
        super().__setstate__((1, shape, dtype.value, fortran, data))


class _Dtype:
    def __init__(self, code: Any, *_: Any) -> None:
        self.value = np.dtype(code)
        if self.value.kind not in "biuf":
            raise pickle.UnpicklingError(f"an array of {self.value}")

    def __setstate__(self, state: Any) -> None:
        self.value = self.value.newbyteorder(state[1])


def _from_buffer(data: Any, dtype: _Dtype, shape: Any, order: Any) -> np.ndarray:
    return np.frombuffer(data, dtype.value).reshape(shape, order=order)


def _scalar(dtype: _Dtype, data: Any) -> Any:
    return np.frombuffer(data.encode("latin1") if isinstance(data, str) else data, dtype.value)[0]


_NUMPY = {
    "ndarray": _Array,
    "_reconstruct": lambda *_: _Array(),
    "dtype": _Dtype,
    "_frombuffer": _from_buffer,
    "scalar": _scalar,
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if module.partition(".")[0] == "numpy" and name in _NUMPY:
            return _NUMPY[name]
        if (module, name) == ("_codecs", "encode"):  # how protocol 2 spells bytes
            return lambda text, _: codecs.latin_1_encode(text)[0]
        if (module, name) == ("collections", "OrderedDict"):
            return dict
        raise pickle.UnpicklingError(f"it asks for {module}.{name}, and only arrays are allowed")


def load_dictionary(name: object, data: bytes) -> dict[str, Any]:
    """A pickled dictionary of Python 2 or 3, with text keys. Pass its arrays through `np.asarray`."""
    refuse_non_data(name, data[:512])
    try:
        loaded = _Unpickler(io.BytesIO(data), encoding="latin1").load()
    except Exception as error:  # a damaged pickle can raise almost anything
        raise DataError(f"{name} is truncated, or is not a pickle of arrays ({error}).") from error
    if not isinstance(loaded, dict):
        raise DataError(f"{name} holds a {type(loaded).__name__}, not a dictionary of arrays.")
    return {key.decode("latin1") if isinstance(key, bytes) else key: value for key, value in loaded.items()}

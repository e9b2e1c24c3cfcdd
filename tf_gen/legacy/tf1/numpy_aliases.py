"""The names that NumPy has removed, and an error where its new rules make a scalar overflow."""

from __future__ import annotations

import builtins
import ctypes
import functools
import gc
import math
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from tf_gen.legacy.tf1.failure import OVERFLOW_WARNING

# These were written for today's rules.
_OUTSIDE_LIBRARIES = r"(?!(numpy|scipy|matplotlib|pandas|sklearn|skimage|tensorflow)(\.|$))"


def _raise_on_overflow() -> None:
    """Make an overflow of NumPy 2's scalars an error. NumPy 1 widened them, so 300 ones of uint8 summed to 300."""
    add_filter = functools.partial(
        warnings.filterwarnings, "error", OVERFLOW_WARNING, RuntimeWarning, _OUTSIDE_LIBRARIES
    )

    def keeping_ours_first(change_filters: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(change_filters)
        def change(*arguments: object, **keywords: object) -> None:
            change_filters(*arguments, **keywords)
            add_filter()

        return change

    # Many scripts begin by ignoring every warning.
    for name in ("filterwarnings", "simplefilter", "resetwarnings"):
        setattr(warnings, name, keeping_ours_first(getattr(warnings, name)))
    add_filter()


_RENAMED = {
    "Inf": "inf",
    "Infinity": "inf",
    "infty": "inf",
    "PINF": "inf",
    "NaN": "nan",
    "NAN": "nan",
    "float_": "float64",
    "longfloat": "longdouble",
    "bool8": "bool_",
    "int0": "intp",
    "uint0": "uintp",
    "complex_": "complex128",
    "cfloat": "complex128",
    "singlecomplex": "complex64",
    "string_": "bytes_",
    "unicode_": "str_",
    "typeDict": "sctypeDict",
    "mat": "asmatrix",
    "product": "prod",
    "cumproduct": "cumprod",
    "alltrue": "all",
    "sometrue": "any",
    "round_": "round",
    "row_stack": "vstack",
    "trapz": "trapezoid",
}
_WARNINGS = ("AxisError", "ComplexWarning", "RankWarning", "VisibleDeprecationWarning")


class _Cast:
    def __getitem__(self, dtype: DTypeLike) -> Callable[[ArrayLike], np.ndarray]:
        return lambda x: np.asarray(x).astype(dtype)


def _asfarray(a: ArrayLike, dtype: DTypeLike = float) -> np.ndarray:
    return np.asarray(a, dtype if np.issubdtype(dtype, np.inexact) else float)


ALIASES: dict[str, object] = {
    **{name: getattr(builtins, name) for name in ("bool", "complex", "float", "int", "object", "str")},
    **{old: getattr(np, new) for old, new in _RENAMED.items() if hasattr(np, new)},
    **{name: getattr(np.exceptions, name) for name in _WARNINGS if hasattr(vars(np).get("exceptions"), name)},
    "long": int,
    "unicode": str,
    "NINF": -math.inf,
    "PZERO": 0.0,
    "NZERO": -0.0,
    "math": math,
    "cast": _Cast(),
    "asfarray": _asfarray,
    "asscalar": lambda a: a.item(),
    "alen": lambda a: len(np.atleast_1d(a)),
    "msort": lambda a: np.sort(a, axis=0),
    "in1d": lambda *arguments, **keywords: np.isin(*arguments, **keywords).ravel(),
}


def _add_methods(kind: type, **methods: object) -> None:
    """Add methods to a built-in type, by way of the dictionary behind its read-only view."""
    (attributes,) = gc.get_referents(vars(kind))
    attributes.update(methods)
    ctypes.pythonapi.PyType_Modified(ctypes.py_object(kind))


def amend(numpy: Any) -> None:
    for name, value in ALIASES.items():
        vars(numpy).setdefault(name, value)
    numpy.lib.pad = np.pad
    if not np.__version__.startswith("1."):
        _raise_on_overflow()
    from_text, reshape = np.fromstring, np.reshape

    def fromstring(string: Any, dtype: DTypeLike = float, count: int = -1, sep: str = "") -> np.ndarray:
        if sep:
            return from_text(string, dtype, count, sep=sep)
        return np.frombuffer(string.encode() if isinstance(string, str) else string, dtype, count).copy()

    @functools.wraps(reshape)
    def reshape_with_newshape(a: ArrayLike, *arguments: Any, **keywords: Any) -> np.ndarray:
        shape = [keywords.pop("newshape")] if "newshape" in keywords else []
        return reshape(a, *shape, *arguments, **keywords)

    numpy.fromstring, numpy.reshape = fromstring, reshape_with_newshape
    _add_methods(np.ndarray, tostring=np.ndarray.tobytes, ptp=lambda *a, **k: np.ptp(*a, **k))

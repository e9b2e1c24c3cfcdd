"""What Python's own library, Pillow, TensorBoard and a system's NumPy offered in the days of Python 3.6."""

from __future__ import annotations

import collections
import collections.abc
import importlib
import inspect
import os
from types import FunctionType, ModuleType
from typing import Any

_ArgSpec = collections.namedtuple("_ArgSpec", "args varargs keywords defaults")


def amend_collections(module: ModuleType) -> None:
    vars(module).update({name: getattr(collections.abc, name) for name in collections.abc.__all__})


def amend_inspect(module: ModuleType) -> None:
    vars(module).setdefault("getargspec", lambda function: _ArgSpec(*inspect.getfullargspec(function)[:4]))


def amend_time(time: Any) -> None:
    time.clock = time.process_time


def _default_to_nearest(function: FunctionType, parameter: str) -> None:
    """Restore the default filter of Pillow 6. Bicubic gives a mask values that it never held."""
    parameters = inspect.signature(function).parameters.values()
    defaults = {x.name: x.default for x in parameters if x.default is not x.empty}
    defaults[parameter] = importlib.import_module("PIL.Image").NEAREST
    function.__defaults__ = tuple(defaults.values())


def amend_pillow(image: Any) -> None:
    vars(image).update(ANTIALIAS=image.LANCZOS, LINEAR=image.BILINEAR, CUBIC=image.BICUBIC)
    _default_to_nearest(image.Image.resize, "resample")


def amend_pillow_operations(operations: ModuleType) -> None:
    for name, parameter in (("fit", "method"), ("pad", "method"), ("scale", "resample")):
        _default_to_nearest(getattr(operations, name), parameter)


def amend_tensorboard(summary: ModuleType) -> None:
    """Put the summaries of version 1 back in place of those of version 2."""
    version_1 = importlib.import_module("tensorboard.summary.v1")
    vars(summary).update({name: x for name, x in vars(version_1).items() if not name.startswith("_")})


def amend_pyximport(_: ModuleType) -> None:
    """Put NumPy's headers where the compiler looks, as a system's NumPy does. Forks with Cython count on that."""
    headers = importlib.import_module("numpy").get_include()
    os.environ["CPATH"] = os.pathsep.join(filter(None, [os.environ.get("CPATH"), headers]))

"""What Python's own library, Pillow and a system's NumPy offered in the days of Python 3.6."""

from __future__ import annotations

import collections
import collections.abc
import importlib
import os
from typing import Any

_ArgSpec = collections.namedtuple("_ArgSpec", "args varargs keywords defaults")


def amend_collections(module: Any) -> None:
    vars(module).update({name: getattr(collections.abc, name) for name in collections.abc.__all__})


def amend_inspect(inspect: Any) -> None:
    vars(inspect).setdefault("getargspec", lambda function: _ArgSpec(*inspect.getfullargspec(function)[:4]))


def amend_time(time: Any) -> None:
    time.clock = time.process_time


def amend_pillow(image: Any) -> None:
    vars(image).update(ANTIALIAS=image.LANCZOS, LINEAR=image.BILINEAR, CUBIC=image.BICUBIC)


def amend_pyximport(_: Any) -> None:
    """A system's NumPy has its headers where the compiler looks, and forks with Cython files count on that."""
    headers = importlib.import_module("numpy").get_include()
    os.environ["CPATH"] = os.pathsep.join(filter(None, [os.environ.get("CPATH"), headers]))

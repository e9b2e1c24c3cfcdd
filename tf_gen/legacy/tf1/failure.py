"""Recognises the errors that mean: this script needs something that is gone."""

from __future__ import annotations

import ast
import contextlib
import os
import re
import sysconfig
import traceback
from pathlib import Path
from types import ModuleType

from tf_gen.errors import UserError
from tf_gen.legacy.tf1 import advice, numpy_overflow
from tf_gen.legacy.tf1.names import used_names

_LIBRARIES = (
    "<",
    str(Path(__file__).parents[2]) + os.sep,
    *(sysconfig.get_path(name) + os.sep for name in ("stdlib", "purelib", "platlib")),
)
# The modules of TensorFlow and Keras know themselves by these names.
_PUBLIC_NAMES = {
    r"^tensorflow\._api\.v2(\.compat\.v1)?": "tensorflow",
    r"^tf_keras\.api\._v1\.keras\.__internal__\.legacy": "tensorflow",
    r"^tf_keras\.api\._v1\.keras": "keras",
}


def _place(file: str | None, line: int | None) -> str:
    path = Path(file or "")
    return f"{path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path}:{line}"


def _missing_name(error: Exception) -> str | None:
    if isinstance(error, ImportError):
        imported = re.match(r"cannot import name '(\w+)' from '([\w.]+)'", str(error))
        name = f"{imported[2]}.{imported[1]}" if imported else error.name
    elif isinstance(error, AttributeError) and isinstance(error.obj, ModuleType):
        name = f"{error.obj.__name__}.{error.name}"
    else:
        name = error.name if isinstance(error, NameError | AttributeError) else None
    for own, public in _PUBLIC_NAMES.items():
        name = name and re.sub(own, public, name)
    return name


def _as_written(name: str, frame: traceback.FrameSummary) -> str:
    """A missing module hides the name in it that the line goes on to."""
    with contextlib.suppress(OSError, SyntaxError):
        for written, line in used_names(ast.parse(Path(frame.filename).read_bytes())):
            if line == frame.lineno and written.startswith(f"{name}."):
                return written
    return name


def _is_numpy_overflow(error: Exception) -> bool:
    words = (numpy_overflow.WARNING, "Python integer ")
    return isinstance(error, RuntimeWarning | OverflowError) and str(error).startswith(words)


def explain(error: Exception) -> str | None:
    """A line or two for such an error, with the script's file and line. None for any other error."""
    if isinstance(error, SyntaxError) and advice.is_python_2(error):
        return f"{_place(error.filename, error.lineno)}: this is Python 2 syntax. {advice.PYTHON_2}."
    frames = traceback.extract_tb(error.__traceback__)
    frame = next((x for x in reversed(frames) if not x.filename.startswith(_LIBRARIES)), frames[-1])
    place, name = _place(frame.filename, frame.lineno), _missing_name(error)
    if isinstance(error, UserError):
        return f"{place}: {error}"
    if _is_numpy_overflow(error):
        return f"{place}: {error}.\n{advice.NUMPY_1}."
    if name is None:
        return None
    if successor := advice.successor(name := _as_written(name, frame)):
        return f"{place}: {advice.short(name)} is not supplied: {successor}."
    if advice.PYTHON_2_NAMES.intersection(name.split(".")):
        return f"{place}: {name} belongs to Python 2. {advice.PYTHON_2}."
    return None

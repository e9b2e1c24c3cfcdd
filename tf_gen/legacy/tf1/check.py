"""`tf_gen run --check`: the removed names that a project uses. Its files are only parsed."""

from __future__ import annotations

import ast
import importlib
import os
import textwrap
import warnings
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

from tf_gen.errors import NotFoundError
from tf_gen.legacy.tf1 import failure, supplies
from tf_gen.legacy.tf1.failure import used_names

_LIBRARIES = ("tensorflow", "keras", "horovod", "numpy", "scipy", "PIL", "collections", "inspect", "time")
# Today's libraries lack these. For TensorFlow and NumPy, that is looked up.
_ALWAYS_SUPPLIED = (
    *(
        "tensorflow.contrib",
        "tensorflow.examples",
        "keras",
        "scipy.misc",
        "scipy.ndimage.imread",
        "numpy.lib.pad",
    ),
    *("PIL.Image.ANTIALIAS", "PIL.Image.CUBIC", "PIL.Image.LINEAR", "inspect.getargspec", "time.clock"),
)


def _files(project: Path) -> Iterator[Path]:
    if project.is_file():
        yield project
    for folder, folders, names in os.walk(project):
        is_environment = {
            x for x in folders if x == "site-packages" or Path(folder, x, "pyvenv.cfg").exists()
        }
        folders[:] = sorted(x for x in folders if not x.startswith(".") and x not in is_environment)
        # The project's own memory_saving_gradients.py is never imported.
        stems = sorted(name[:-3] for name in names if name.endswith(".py"))
        yield from (Path(folder, f"{stem}.py") for stem in stems if stem != supplies.MEMORY_SAVING)


def _look_up(name: str) -> tuple[str, bool]:
    """The name, cut after its first part that is no module, and whether a script would find it."""
    parts = name.split(".")
    found: Any = importlib.import_module(parts[0])
    for count, part in enumerate(parts[1:], start=1):
        if not isinstance(found, ModuleType):
            return ".".join(parts[:count]), True
        try:
            found = getattr(found, part, None) or importlib.import_module(".".join(parts[: count + 1]))
        except (ImportError, ValueError):
            if not hasattr(found, part):
                return name, False
            found = None
    return name, True


def _was_removed(name: str) -> bool:
    root, *parts = name.split(".")
    if any(f"{name}.".startswith(f"{prefix}.") for prefix in _ALWAYS_SUPPLIED):
        return True
    if root == "numpy":
        return bool(parts) and parts[0] in importlib.import_module(f"{__package__}.numpy_aliases").ALIASES
    if root == "collections":
        return bool(parts) and parts[0] in importlib.import_module("collections.abc").__all__
    if root != "tensorflow" or parts[:1] in (["python"], ["core"]):
        return False
    found = importlib.import_module("tensorflow.compat.v2")
    for part in parts:
        if not hasattr(found, part):
            return True
        found = getattr(found, part)
    return False


def report(project: Path) -> str:
    files = list(_files(project))
    if not files:
        raise NotFoundError(f"There is no Python file at {project}.")
    supplied, missing, unread = set(), dict[str, str](), []
    for file in files:
        shown = file.name if file == project else file.relative_to(project)
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                uses = sorted(used_names(ast.parse(file.read_bytes())), key=lambda use: use[1])
        except SyntaxError as error:
            unread.append(
                f"{shown}:{error.lineno}: {'Python 2 syntax' if failure.is_python_2(error) else error.msg}"
            )
            continue
        except (OSError, ValueError) as error:
            unread.append(f"{shown}: {error}")
            continue
        for name, line in uses:
            if supplies.MEMORY_SAVING in name.split("."):
                supplied.add(supplies.MEMORY_SAVING)
            elif name.partition(".")[0] in _LIBRARIES:
                name, exists = _look_up(name)
                if not exists:
                    replacement = failure.successor(name) or "the installed version has no such name"
                    missing.setdefault(
                        failure.short(name), f"{shown}:{line}: {failure.short(name)}: {replacement}"
                    )
                elif _was_removed(name):
                    supplied.add(failure.short(name))
    sections = {
        "Removed, and supplied": textwrap.wrap(", ".join(sorted(supplied)), 100, break_long_words=False),
        "Not supplied, where first used": list(missing.values()),
        "Not read": unread,
    }
    lines = [
        line for title, body in sections.items() if body for line in (f"{title}:", *(f"  {x}" for x in body))
    ]
    summary = f"Files: {len(files)}. Supplied: {len(supplied)}. Not supplied: {len(missing)}."
    if unread:
        summary = (
            f"Files: {len(files)}. In those that were read, {len(supplied)} names are supplied and {len(missing)} "
            f"are not. Not read: {len(unread)}, so this check is incomplete."
        )
    return "\n".join([*lines, summary])

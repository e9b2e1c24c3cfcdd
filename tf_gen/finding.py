"""From a name or a file to a family: one of ours, an installed package's, or a user's own."""

from __future__ import annotations

import importlib.util
import os
import sys
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

from tf_gen.errors import NotFoundError, SettingError, did_you_mean
from tf_gen.models import FAMILIES, Family

ENTRY_POINTS = "tf_gen.families"
OURS = {family.name: family for family in FAMILIES}
Named = Family | str | os.PathLike[str]


def _checked(found: Any, source: str) -> Family:
    if not isinstance(found, Family):
        raise SettingError(f"{source} must be what `derive` or `new_family` of tf_gen.extend returns.")
    return found


def installed(name: str) -> Family | None:
    """Only a package that offers itself is imported, so a checkpoint cannot choose code to run."""
    if name in OURS:
        return OURS[name]
    for offer in entry_points(group=ENTRY_POINTS, name=name):
        family = _checked(offer.load(), offer.value)
        if family.name != name:
            raise SettingError(
                f"The entry point {name} offers a family called {family.name}. Give both one name."
            )
        return family
    return None


def _from_file(path: Path) -> Family:
    """Run the file once, with its own folder on the module path as under `python FILE`."""
    name = f"_tf_gen_family_{os.fsencode(path.resolve()).hex()}"
    if name not in sys.modules:
        if not path.is_file():
            raise NotFoundError(f"The file {path} does not exist.")
        spec: Any = importlib.util.spec_from_file_location(name, path.resolve())
        sys.path.append(str(path.resolve().parent))
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(module)
        except BaseException:
            del sys.modules[name]
            raise
    return _checked(getattr(sys.modules[name], "FAMILY", None), f"FAMILY in {path}")


def find_family(named: Named) -> Family:
    """Find the family of this name, or the `FAMILY` of this Python file."""
    if isinstance(named, Family):
        return named
    text = os.fspath(named)
    if text.endswith(".py"):
        return _from_file(Path(text).expanduser())
    if family := installed(text):
        return family
    names = [*OURS, *entry_points(group=ENTRY_POINTS).names]
    raise SettingError(
        f"A family is a .py file or one of {', '.join(names)}, not {text!r}.{did_you_mean(text, names)}"
    )

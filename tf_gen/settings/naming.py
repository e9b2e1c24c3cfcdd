"""Makes the `Config` of a family of a user's own."""

from __future__ import annotations

import hashlib
import re
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tf_gen.errors import SettingError
from tf_gen.settings.config import RunConfig


def _digest(code: Iterable[Any]) -> str | None:
    """Hash the user's files that define these classes and functions, as checkpoints of format 1 did."""
    modules = {x.__module__ for x in code if x.__module__.partition(".")[0] != "tf_gen"}
    files = filter(None, (getattr(sys.modules.get(name), "__file__", None) for name in modules))
    texts = sorted(b" ".join(Path(file).read_bytes().split()) for file in files if Path(file).is_file())
    return hashlib.sha256(b"".join(texts)).hexdigest()[:16] if texts else None


def _folder(config: RunConfig) -> Path:
    """The base family's default folder holds that family's own run."""
    return Path(config.run_dir or f"runs/{config.FAMILY}").expanduser()


def named_config(
    config: type[RunConfig], name: str, bases: tuple[str, ...], code: Iterable[Any]
) -> type[RunConfig]:
    if not re.fullmatch(r"[A-Za-z]\w*", name):
        raise SettingError(f"A family's name may hold letters, digits and _ only, so it cannot be {name!r}.")
    if "__dataclass_fields__" not in vars(config):
        dataclass(frozen=True)(config)
    members: dict[str, Any] = {"FAMILY": name, "BASES": bases, "SOURCE": _digest(code), "FIGURES": {}}
    return type("Config", (config,), {**members, "__doc__": f"Train {name}.", "folder": property(_folder)})

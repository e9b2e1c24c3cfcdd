"""What the rules tell the user: the reading that they chose, or that they could not choose one."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from tf_gen.errors import DataError


class AmbiguousError(DataError):
    """The data has two plausible readings. The message names the flag that settles it."""


@dataclass
class Account:
    # Short phrases for the line that says how the data was read.
    understood: list[str] = field(default_factory=list)
    # Whole sentences about what was skipped or looks wrong.
    notes: list[str] = field(default_factory=list)
    # The full paths of the pictures that were skipped as damaged.
    damaged: list[str] = field(default_factory=list)


def printable(name: str) -> str:
    """A file name that is not UTF-8 shows its odd bytes as escapes."""
    try:
        return name.encode(errors="surrogateescape").decode(errors="backslashreplace")
    except UnicodeEncodeError:
        return name.encode(errors="backslashreplace").decode()


def listed(names: Sequence[str], most: int = 6) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(printable, names[:most])) + more

"""The report of one reading: what was used, what was left out, and how the data was understood."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from tf_gen.errors import DataError
from tf_gen.text import printable


class AmbiguousError(DataError):
    """The data has two plausible readings. The message names the flag that settles it."""


@dataclass
class ReadReport:
    # Short phrases for the line that says how the data was read.
    understood: list[str] = field(default_factory=list)
    # Whole sentences about what was skipped or looks wrong.
    notes: list[str] = field(default_factory=list)
    # The full paths of the pictures that were skipped as damaged.
    damaged: list[str] = field(default_factory=list)
    # The files that gave images, labels, attributes or splits. All others are left out.
    used: set[str] = field(default_factory=set)
    # Files, and as `file:key` their arrays and columns.
    left_out: list[str] = field(default_factory=list)

    def leave_out(self, file: str, keys: Iterable[str]) -> None:
        self.left_out += [f"{file}:{key}" for key in keys if key]


def listed(names: Sequence[str], most: int = 6) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(printable, names[:most])) + more


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {plural or noun + 's'}"


def either(flag: str, values: Iterable[str]) -> str:
    return " or ".join(f"{flag} {value}" for value in values)

"""Tables as text."""

from __future__ import annotations

import csv
import io
from collections.abc import Iterable, Mapping
from typing import Any


def as_text(cell: Any) -> Any:
    """A spreadsheet would run a name that starts like a formula; the apostrophe keeps it text."""
    if not isinstance(cell, str):
        return cell
    printable = cell.encode(errors="backslashreplace").decode()
    return f"'{printable}" if cell.startswith(("=", "+", "-", "@", "\t", "\r")) else printable


def csv_text(columns: Mapping[str, Iterable[Any]], delimiter: str = ",") -> str:
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter)
    writer.writerows(map(as_text, row) for row in (columns, *zip(*columns.values())))
    return text.getvalue()


def facts_text(facts: Mapping[str, Any], indent: int = 0) -> str:
    """Nested facts, one to a line."""
    width, lines = max(map(len, facts), default=0) + 2, []
    for name, value in facts.items():
        if isinstance(value, Mapping) and value:
            lines += [f"{' ' * indent}{name}:", facts_text(value, indent + 2)]
        else:
            text = ", ".join(map(str, value)) if isinstance(value, list | tuple) else value
            lines.append(f"{' ' * indent}{name + ':':{width}}{'none' if text in (None, '', {}) else text}")
    return "\n".join(lines)

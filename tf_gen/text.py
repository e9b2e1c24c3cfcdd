"""Escaping for text that comes from users' files, such as the names of files and classes."""

from __future__ import annotations

import re

# Control characters, line separators, and the surrogates that stand for bytes which are not UTF-8.
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")
_NUMBERS = re.compile(r"[-+]?[\d.]+(e[-+]?\d+)?( [-+]?[\d.]+(e[-+]?\d+)?)*")


def _escape(found: re.Match[str]) -> str:
    if "\udc80" <= found[0] <= "\udcff":
        return f"\\x{ord(found[0]) - 0xDC00:02x}"
    return found[0].encode("unicode_escape").decode()


def printable(text: str) -> str:
    """The text on one line of valid UTF-8, with escapes for control characters and undecodable bytes."""
    return _UNPRINTABLE.sub(_escape, text)


def spreadsheet_cell(text: str, prefix: str = "'") -> str:
    """The text in valid UTF-8, with `prefix` before it if a spreadsheet would run it as a formula."""
    is_formula = text.startswith(("=", "+", "-", "@", "\t", "\r")) and not _NUMBERS.fullmatch(text)
    return prefix * is_formula + text.encode(errors="backslashreplace").decode()

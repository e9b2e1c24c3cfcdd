"""Tables as aligned text, CSV, Markdown and LaTeX."""

from __future__ import annotations

import csv
import html
import io
import re
from collections.abc import Callable, Iterable, Mapping, Sequence

from tf_gen.text import printable, spreadsheet_cell

Columns = Mapping[str, Sequence[str]]
_LATEX = {
    **{sign: f"\\{sign}" for sign in "&%$#_{}"},
    # After a row's end, a bracket or a star would be read as an option of the line break.
    **{sign: f"{{{sign}}}" for sign in "[]*"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "±": r"$\pm$",
}


def csv_text(columns: Mapping[str, Iterable[object]], delimiter: str = ",") -> str:
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter)
    for row in (columns, *zip(*columns.values())):
        writer.writerow(spreadsheet_cell(cell) if isinstance(cell, str) else cell for cell in row)
    return text.getvalue()


def _padded_rows(columns: Columns, escape: Callable[[str], str] = str) -> list[tuple[str, ...]]:
    escaped = [[escape(printable(x)) for x in (name, *cells)] for name, cells in columns.items()]
    return list(zip(*([x.ljust(max(map(len, cells))) for x in cells] for cells in escaped)))


def aligned_text(columns: Columns, notes: Sequence[str] = ()) -> str:
    lines = ["  ".join(row).rstrip() for row in _padded_rows(columns)]
    return "\n".join([*lines, "", *notes, ""] if notes else [*lines, ""])


def _in_markdown(text: str) -> str:
    # An underscore within a word marks nothing.
    return re.sub(r"[][\\`*|<>&~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", text)


def markdown_text(columns: Columns, notes: Sequence[str] = ()) -> str:
    header, *rows = _padded_rows(columns, _in_markdown)
    lines = [f"| {' | '.join(row)} |" for row in (header, ["-" * len(x) for x in header], *rows)]
    return "\n".join([*lines, *(f"\n{_in_markdown(note)}" for note in notes), ""])


def _in_latex(text: str) -> str:
    return re.sub("-(?=-)", "-{}", text.translate(str.maketrans(_LATEX)))


def latex_text(columns: Columns, notes: Sequence[str] = ()) -> str:
    """Write a `tabular` with the rules of the booktabs package."""
    header, *rows = (" & ".join(row) + r" \\" for row in _padded_rows(columns, _in_latex))
    table = [
        rf"\begin{{tabular}}{{{'l' * len(columns)}}}",
        r"\toprule",
        header,
        r"\midrule",
        *rows,
        r"\bottomrule",
    ]
    return "\n".join([*table, r"\end{tabular}", *(f"\n{_in_latex(note)}" for note in notes), ""])


def _html_row(cells: Sequence[str], tag: str) -> str:
    return "<tr>" + "".join(f"<{tag}>{cell.rstrip()}</{tag}>" for cell in cells) + "</tr>"


def html_text(columns: Columns, notes: Sequence[str] = ()) -> str:
    header, *rows = _padded_rows(columns, html.escape)
    table = ["<table>", _html_row(header, "th"), *(_html_row(row, "td") for row in rows), "</table>"]
    return "\n".join([*table, *(f"<p>{html.escape(note)}</p>" for note in notes), ""])


def facts_html(facts: Mapping[str, object]) -> str:
    """Facts as a table of one row, for a notebook."""
    return html_text({name: [str(value)] for name, value in facts.items()})


def facts_text(facts: Mapping[str, object], indent: int = 0) -> str:
    """Nested facts, one to a line."""
    width, lines = max(map(len, facts), default=0) + 2, []
    for name, value in facts.items():
        if isinstance(value, Mapping) and value:
            lines += [f"{' ' * indent}{name}:", facts_text(value, indent + 2)]
        else:
            text = ", ".join(map(str, value)) if isinstance(value, list | tuple) else value
            lines.append(f"{' ' * indent}{name + ':':{width}}{'none' if text in (None, '', {}) else text}")
    return "\n".join(lines)

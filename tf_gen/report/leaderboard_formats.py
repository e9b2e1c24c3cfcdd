"""The table of `tf_gen compare` as text, Markdown, LaTeX, HTML, CSV or JSON."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from tf_gen.atomic import to_json
from tf_gen.errors import SettingError
from tf_gen.report.comparison import duration_text
from tf_gen.report.leaderboard import Leaderboard, Row, Spread
from tf_gen.report.tables import aligned_text, csv_text, html_text, latex_text, markdown_text


def _settings_text(settings: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={value}" for name, value in settings.items())


def _score_text(score: Spread | None) -> str:
    if score is None:
        return ""
    digits = ".2e" if 0 < abs(score.mean) < 1e-3 else ".4f"
    return f"{score.mean:{digits}}" + ("" if score.deviation is None else f" ± {score.deviation:{digits}}")


def _cells(board: Leaderboard, row: Row) -> dict[str, str]:
    values = _values(board, row)
    steps, images, seconds = values["step"], values["images_seen"], values["seconds"]
    return {
        "rank": f"({row.mark})" if row.mark else str(row.rank or ""),
        "model": row.name,
        "family": row.first.result["family"],
        "parameters": f"{row.first.result['parameters']:,}",
        "step": "unknown" if steps is None else f"{steps:,.0f}",
        "images seen": "unknown" if images is None else f"{images:,.0f}",
        "time": "unknown" if seconds is None else duration_text(seconds),
        **{name: _score_text(row.score(name)) for name in board.score_names},
        "settings that differ": _settings_text(board.differing_settings(row)),
    }


def _values(board: Leaderboard, row: Row) -> dict[str, Any]:
    """Give a row's numbers unrounded, each under a name of its own."""
    spreads = {
        "step": Spread.of([entry.result["step"] for entry in row.entries]),
        "images_seen": row.spread("images_seen"),
        "seconds": row.spread("seconds"),
    }
    values: dict[str, Any] = {
        "rank": row.rank,
        "model": row.name,
        "family": row.first.result["family"],
        "runs": len(row.entries),
        "parameters": row.first.result["parameters"],
        **{name: spread and spread.mean for name, spread in spreads.items()},
    }
    for name in board.score_names:
        score = row.score(name)
        values |= {name: score and score.mean, f"{name}_deviation": score and score.deviation}
    return values


def _columns(rows: list[dict[str, Any]]) -> dict[str, list[Any]]:
    return {name: [row[name] for row in rows] for name in rows[0]}


def rows_of(board: Leaderboard) -> list[dict[str, Any]]:
    return [
        {
            **_values(board, row),
            "settings": board.differing_settings(row),
            "does_not_compare": row.reasons,
            "evaluations": [{"model": entry.name, **entry.result} for entry in row.entries],
        }
        for row in board.rows
    ]


def _as_json(board: Leaderboard) -> str:
    return to_json({"ranked_by": board.basis["score"], "rows": rows_of(board), "notes": board.notes}) + "\n"


def _as_csv(board: Leaderboard) -> str:
    rows = [
        {
            **_values(board, row),
            "settings": _settings_text(board.differing_settings(row)),
            "does_not_compare": "; ".join(row.reasons),
        }
        for row in board.rows
    ]
    return csv_text(_columns(rows))


def formatted(board: Leaderboard, form: str) -> str:
    if form in ("json", "csv"):
        return _as_json(board) if form == "json" else _as_csv(board)
    columns = _columns([_cells(board, row) for row in board.rows])
    writers = {"text": aligned_text, "markdown": markdown_text, "latex": latex_text, "html": html_text}
    if form not in writers:
        raise SettingError(f"A table's format is {', '.join(writers)}, csv or json, not {form!r}.")
    return writers[form]({name: cells for name, cells in columns.items() if any(cells)}, board.notes)

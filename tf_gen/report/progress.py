"""Progress bars on standard error, and results on standard output."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from typing import Any

from tqdm import tqdm

_SECONDS_BETWEEN_UPDATES_IN_A_FILE = 10


def progress_bar(total: int, title: str, unit: str, *, shown: bool = True, initial: int = 0) -> Any:
    interval = 0.2 if sys.stderr.isatty() else _SECONDS_BETWEEN_UPDATES_IN_A_FILE
    return tqdm(
        total=total,
        desc=title,
        unit=unit,
        initial=initial,
        disable=not shown,
        mininterval=interval,
        dynamic_ncols=True,
        file=sys.stderr,
    )


def say(text: str) -> None:
    """Print a line without breaking a progress bar."""
    tqdm.write(text, file=sys.stdout)
    sys.stdout.flush()


def scores_text(scores: Mapping[str, Any]) -> str:
    parts = []
    for name, value in scores.items():
        text = f"{value:.4f}" if isinstance(value, float) else str(value)
        if name == "bits_per_dim":
            parts.append(f"{text} bits/dim")
        elif isinstance(value, Mapping):
            parts.append(f"{name} ({scores_text(value)})")
        elif name == "count":
            parts.append(f"{text} images")
        elif name != "non_finite" or value:
            parts.append(f"{name} {text}")
    return ", ".join(parts)

"""Progress bars on standard error, and results on standard output."""

from __future__ import annotations

import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from tqdm import tqdm

_SECONDS_BETWEEN_UPDATES_IN_A_FILE = 10
# Work that ends sooner than this is not worth a line.
QUIET_SECONDS = 2.0


def _interval() -> float:
    return 0.2 if sys.stderr.isatty() else _SECONDS_BETWEEN_UPDATES_IN_A_FILE


def progress_bar(total: int | None, title: str, unit: str, *, shown: bool = True, **more: Any) -> Any:
    """Make a bar on standard error. `more` are further keywords of tqdm."""
    return tqdm(
        total=total,
        desc=title,
        unit=unit,
        disable=not shown,
        mininterval=_interval(),
        dynamic_ncols=True,
        file=sys.stderr,
        **more,
    )


@contextmanager
def phase(title: str, total: int | None = None, unit: str = "image", *, shown: bool = True) -> Iterator[Any]:
    """Show a bar for work that turns out to be slow, or with no `total` its title and its time so far.

    A thread keeps the clock going, since one call into TensorFlow can last for minutes.
    """
    on_screen, done = sys.stderr.isatty(), threading.Event()
    # In a file, a second line of bars would be written as cursor movements.
    looks = {"leave": not on_screen, "position": None if on_screen else 0, "delay": QUIET_SECONDS}
    form = None if total else "{desc} [{elapsed}]"

    def keep_showing() -> None:
        pause = QUIET_SECONDS
        while shown and not done.wait(pause):
            bar.delay, pause = 0, max(1.0, _interval())
            bar.refresh()

    with progress_bar(total, title, unit, shown=shown, bar_format=form, **looks) as bar:
        clock = threading.Thread(target=keep_showing, daemon=True)
        clock.start()
        try:
            yield bar
        finally:
            done.set()
            clock.join()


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

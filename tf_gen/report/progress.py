"""Progress bars on standard error, and results on standard output."""

from __future__ import annotations

import sys
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from tqdm import tqdm

_SECONDS_BETWEEN_UPDATES_IN_A_FILE = 10
# Work that ends sooner than this is not worth a line.
QUIET_SECONDS = 2.0


def _interval() -> float:
    return 0.2 if sys.stderr.isatty() else _SECONDS_BETWEEN_UPDATES_IN_A_FILE


class _Lines:
    """A stream for tqdm that writes each state of a bar as a line, for a log file."""

    def __init__(self) -> None:
        self._last = ""

    def write(self, text: str) -> None:
        if (line := text.strip()) not in ("", self._last):
            self._last = line
            print(line, file=sys.stderr, flush=True)


def progress_bar(total: int | None, title: str, unit: str, *, shown: bool = True, **more: object) -> tqdm:
    """Make a bar on standard error. `more` are further keywords of tqdm."""
    on_screen = sys.stderr.isatty()
    # Without a position of 0, a second bar would be written with cursor movements.
    looks = {"file": sys.stderr, "dynamic_ncols": True} if on_screen else {"file": _Lines(), "position": 0}
    return tqdm(
        total=total,
        desc=title,
        unit=unit,
        disable=not shown,
        mininterval=_interval(),
        **{**looks, **more},
    )


@dataclass
class Count:
    done: int = 0

    def update(self, more: int) -> None:
        self.done += more


@contextmanager
def phase(
    title: str, total: int | None = None, unit: str = "image", *, shown: bool = True, done: int = 0
) -> Iterator[Count]:
    """Show a bar for work that turns out to be slow, or with no `total` its title and its time so far.

    A thread keeps the clock going, since one call into TensorFlow can last for minutes. `done` is the work
    of an earlier attempt, which says nothing about the time that is left.
    """
    count, ended, began, on_screen = Count(done), threading.Event(), time.time(), sys.stderr.isatty()
    looks: dict[str, Any] = {"leave": not on_screen, "smoothing": 0, "initial": done}

    def show() -> None:
        if not shown or (ended.wait(QUIET_SECONDS) and time.time() - began < QUIET_SECONDS):
            return
        with progress_bar(
            total, title, unit, bar_format=None if total else "{desc} [{elapsed}]", **looks
        ) as bar:
            bar.start_t = began
            while True:
                bar.n = count.done
                bar.refresh()
                if ended.wait(max(_interval(), 0.2)):
                    break
            bar.n = count.done

    clock = threading.Thread(target=show, daemon=True)
    clock.start()
    try:
        yield count
    finally:
        ended.set()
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

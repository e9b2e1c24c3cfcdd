"""Plots of scores against steps."""

from __future__ import annotations

import array
import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

_MAX_POINTS, _MAX_COLUMNS = 500, 3
_NOT_SCORES = ("count", "non_finite")
# Panel title to curve label to (steps, values).
Panels = Mapping[str, Mapping[str, tuple[Sequence[float], Sequence[float]]]]


def _thinned(values: Sequence[float]) -> np.ndarray:
    """Means of equal runs, so that a long log stays readable."""
    starts = np.arange(0, len(values), -(-len(values) // _MAX_POINTS))
    return np.add.reduceat(np.asarray(values, float), starts) / np.diff([*starts, len(values)])


def plot_panels(path: Path, panels: Panels) -> None:
    from matplotlib.figure import Figure

    columns = max(1, min(_MAX_COLUMNS, len(panels)))
    rows = max(1, math.ceil(len(panels) / columns))
    figure = Figure(figsize=(5 * columns, 3.5 * rows), layout="constrained")
    for number, (title, curves) in enumerate(panels.items(), 1):
        axes = figure.add_subplot(rows, columns, number, title=title, xlabel="step")
        for label, (steps, values) in curves.items():
            marker = "o" if len(steps) <= 30 else None
            axes.plot(
                _thinned(steps), _thinned(values), label=label, marker=marker, markersize=3, linewidth=1
            )
        axes.grid(alpha=0.3)
        axes.legend()
    figure.savefig(path)


def plot_log(path: Path, lines: Iterable[Mapping[str, Any]]) -> None:
    """A panel for each value of log.jsonl, with its training, test and validation curves."""
    panels: dict[str, dict[str, Any]] = defaultdict(dict)
    for line in lines:
        for key, value in line.items():
            split, _, name = key.partition("_")
            if split in ("train", "test", "valid") and name not in _NOT_SCORES and value is not None:
                steps, values = panels[name].setdefault(split, (array.array("d"), array.array("d")))
                steps.append(line["step"])
                values.append(value)
    plot_panels(path, panels)

"""Plots of scores against steps."""

from __future__ import annotations

import array
import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tf_gen.text import printable

_MAX_POINTS, _MAX_COLUMNS = 500, 3
# A value is far if it lies this many ranges beyond the range of the others.
_FAR, _FEWEST_TO_CLIP = 3, 8
NOT_SCORES = ("count", "non_finite")
# Panel title to curve label to (steps, values).
Panels = Mapping[str, Mapping[str, tuple[Sequence[float], Sequence[float]]]]


def _thinned(values: Sequence[float]) -> np.ndarray:
    """Average equal runs of values, so that a long log stays readable."""
    starts = np.arange(0, len(values), -(-len(values) // _MAX_POINTS))
    return np.add.reduceat(np.asarray(values, float), starts) / np.diff([*starts, len(values)])


def shown_range(curves: Iterable[np.ndarray]) -> tuple[float, float] | None:
    """Find limits that leave out a few far values, which would flatten the rest. None if there are none."""
    values = np.concatenate([x[np.isfinite(x)] for x in curves])
    if len(values) < _FEWEST_TO_CLIP:
        return None
    low, high = np.quantile(values, 0.02, method="higher"), np.quantile(values, 0.98, method="lower")
    near = values[(values >= low - _FAR * (high - low)) & (values <= high + _FAR * (high - low))]
    if len(near) == len(values) or low == high:
        return None
    return float(near.min() - np.ptp(near) / 20), float(near.max() + np.ptp(near) / 20)


def plot_panels(path: Path, panels: Panels, against: str = "step") -> None:
    from matplotlib.figure import Figure
    from matplotlib.ticker import EngFormatter, MaxNLocator

    columns = max(1, min(_MAX_COLUMNS, len(panels)))
    rows = max(1, math.ceil(len(panels) / columns))
    figure = Figure(figsize=(5 * columns, 3.5 * rows), layout="constrained")
    labels = list(dict.fromkeys(label for curves in panels.values() for label in curves))
    for number, (title, curves) in enumerate(panels.items(), 1):
        axes = figure.add_subplot(rows, columns, number, title=title, xlabel=against)
        for label, (steps, values) in curves.items():
            marker = "o" if len(steps) <= 30 else None
            colour = f"C{labels.index(label)}"
            axes.plot(_thinned(steps), _thinned(values), colour, marker=marker, markersize=3, linewidth=1)
        drawn = [np.asarray(line.get_ydata()) for line in axes.lines]
        if limits := shown_range(drawn):
            farthest = max((x for own in drawn for x in own), key=lambda x: abs(x - limits[0]))
            axes.set(ylim=limits, title=f"{title} (off the scale: up to {farthest:.3g})")
        axes.grid(alpha=0.3)
        # Counts of steps and images read as 20k or 1.5M, and scores without an offset to add.
        axes.xaxis.set(major_locator=MaxNLocator(5, integer=True), major_formatter=EngFormatter(sep=""))
        axes.ticklabel_format(axis="y", useOffset=False)
        # A label may be a user's folder, whose underscore or dollar sign must not be read as markup.
        for text, label in zip(axes.legend(axes.lines, ["label"] * len(curves)).get_texts(), curves):
            text.set(text=printable(label), parse_math=False)
    figure.savefig(path)


def _curves_in(lines: Iterable[Mapping[str, Any]], against: str) -> dict[tuple[str, str], Any]:
    """Collect the places and values of each (score, split) in a log."""
    curves: dict[tuple[str, str], Any] = defaultdict(lambda: (array.array("d"), array.array("d")))
    for line in lines:
        for key, value in line.items() if against in line else ():
            split, _, name = key.partition("_")
            if split in ("train", "test", "valid") and name not in NOT_SCORES and value is not None:
                places, values = curves[name, split]
                places.append(line[against])
                values.append(value)
    return curves


def plot_log(path: Path, lines: Iterable[Mapping[str, Any]]) -> None:
    """Draw a panel for each value of log.jsonl, with its training, test and validation curves."""
    panels: dict[str, dict[str, Any]] = defaultdict(dict)
    for (name, split), curve in _curves_in(lines, "step").items():
        panels[name][split] = curve
    plot_panels(path, panels)


def panels_of_runs(logs: Mapping[str, Iterable[Mapping[str, Any]]], scores: Collection[str]) -> Panels:
    """Make a panel for each score and split, with each run's curve against the images that it had seen."""
    panels: dict[str, dict[str, Any]] = defaultdict(dict)
    for run, lines in logs.items():
        curves = _curves_in(lines, "images")
        scored = {key: curve for key, curve in curves.items() if key[0] in scores}
        for (name, split), curve in (scored or curves).items():
            panels[f"{name}, {split}"][run] = curve
    return dict(sorted(panels.items()))

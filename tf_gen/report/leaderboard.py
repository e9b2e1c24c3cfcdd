"""The table of `tf_gen compare`: runs grouped over their seeds, and ranked where their figures compare."""

from __future__ import annotations

import math
import statistics
import string
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

# The scores that can rank models, the lowest winning. The first that the models have is used.
# A cycle error is none of them, since a model that changes nothing has the lowest.
RANKING = ("fid", "frechet_distance", "bits_per_dim", "pixel_mmd")
# The entries of a figure's record that describe the model, or merely name the images. All others must agree.
_OF_THE_MODEL = {
    "family",
    "step",
    "weights",
    "parameters",
    "standard_error",
    "non_finite",
    "unused_variables",
}
_NAMES = {"data", "format", "split", "held_out"}
# These bear on a family's own scores alone, so they may differ among models that are ranked by their samples.
_OF_OWN_SCORES = ("bits_per_dim_is", "options", "data_fingerprint", "count")


@dataclass(frozen=True)
class Entry:
    """One scored model."""

    name: str
    # What `tf_gen evaluate --json` prints for it.
    result: Mapping[str, Any]
    scores: Mapping[str, float]
    # All that shapes the model, apart from its seed. Of an export or an original only a part is known.
    settings: Mapping[str, Any]
    # None where the model has no record of its run, and so cannot be grouped with others.
    seed: int | None
    # How far it was trained: its own step, or for a best checkpoint that of its run.
    length: int | None
    images_seen: int | None
    seconds: float | None

    @property
    def conditions(self) -> dict[str, Any]:
        """What must be equal for all scores to compare: the whole record, but for the model and its scores."""
        # In the record itself, `precision` is the setting and not the score.
        result, left_out = (
            self.result,
            {*_OF_THE_MODEL, *_NAMES, *self.scores, "sample_scores"} - {"precision"},
        )
        of_samples = result.get("sample_scores", {}).get("protocol", {})
        return {
            "score": next((name for name in RANKING if name in self.scores), None),
            **{name: x for name, x in result.items() if name not in left_out},
            # Cached statistics are the same statistics.
            "protocol": {k: x for k, x in result.get("protocol", {}).items() if k != "real_statistics"},
            **{
                f"samples' {k}": x
                for k, x in of_samples.items()
                if k not in ("real_statistics", "real_split")
            },
            "chosen_on": result["chosen_on"] == "test",
            # In whole percent, since public data sets repeat a few images between their splits.
            "trained_on": round(100 * result["trained_on"] / result["count"]),
        }

    @property
    def basis(self) -> dict[str, Any]:
        """What must be equal for the scores that rank two models to compare."""
        left_out = _OF_OWN_SCORES if "sample_scores" in self.result else ()
        return {name: x for name, x in self.conditions.items() if name not in left_out}

    @property
    def experiment(self) -> tuple[Any, ...]:
        """What must be equal for two runs to be seeds of one experiment."""
        model = [self.result[name] for name in ("family", "weights", "parameters", "chosen_on")]
        return (self.conditions, self.settings, self.length, *model)


@dataclass(frozen=True)
class Spread:
    mean: float
    # The sample standard deviation over seeds. One run has none.
    deviation: float | None

    @classmethod
    def of(cls, values: Sequence[Any]) -> Spread | None:
        if None in values:
            return None
        if not all(map(math.isfinite, values)):
            return cls(math.nan, None)
        return cls(statistics.mean(values), statistics.stdev(values) if values[1:] else None)


@dataclass
class Row:
    entries: list[Entry]
    rank: int | None = None
    # Why its figure does not compare with those that are ranked.
    reasons: tuple[str, ...] = ()
    mark: str = ""

    @property
    def first(self) -> Entry:
        return self.entries[0]

    @property
    def name(self) -> str:
        return ", ".join(entry.name for entry in self.entries)

    def takes(self, entry: Entry) -> bool:
        """Whether the entry is one more seed of this experiment. A seed that is here already adds nothing."""
        seeds = [x.seed for x in self.entries]
        return (
            entry.experiment == self.first.experiment
            and None not in (entry.seed, *seeds)
            and entry.seed not in seeds
        )

    def score(self, name: str) -> Spread | None:
        return Spread.of([entry.scores.get(name) for entry in self.entries])

    def spread(self, attribute: str) -> Spread | None:
        return Spread.of([getattr(entry, attribute) for entry in self.entries])


def _reasons(own: Mapping[str, Any], usual: Mapping[str, Any]) -> list[str]:
    if own["score"] != usual["score"]:
        return [f"it has no {usual['score']}" if usual["score"] else "the others have no score to rank by"]
    shapes = ["x".join(map(str, basis["image_shape"])) for basis in (own, usual)]
    depths = ["binarised data" if x["bit_depth"] == 1 else f"{x['bit_depth']} bits" for x in (own, usual)]
    texts = {
        "bit_depth": f"it is for {depths[0]}, not {depths[1]}",
        "bits_per_dim_is": f"its bits/dim is {own.get('bits_per_dim_is')}, not {usual.get('bits_per_dim_is')}",
        "conditional": "it is given the labels" if own["conditional"] else "the others are given the labels",
        "image_shape": f"its images are {shapes[0]}, not {shapes[1]}",
        "data_fingerprint": "it was scored on other images",
        "samples' real_fingerprint": "its samples were held against other images",
        "trained_on": f"it was trained on {own['trained_on']}% of the scored images",
        "chosen_on": "the test images chose its checkpoint",
    }
    differing = [name for name in {**usual, **own} if own.get(name) != usual.get(name)]
    # One cause needs no second mention.
    implied = {"count"} if "data_fingerprint" in differing else set()
    if {"image_shape", "bit_depth"} & set(differing):
        implied |= {"data_fingerprint", "samples' real_fingerprint", "samples' image_size"}
    if "bits_per_dim_is" in differing:
        implied.add("conditional")
    return [
        texts.get(name, f"its {name} is {own.get(name)}, not {usual.get(name)}")
        for name in differing
        if name not in implied
    ]


class Leaderboard:
    def __init__(self, entries: Sequence[Entry]) -> None:
        self.rows: list[Row] = []
        for entry in entries:
            if row := next((row for row in self.rows if row.takes(entry)), None):
                row.entries.append(entry)
            else:
                self.rows.append(Row([entry]))
        names = dict.fromkeys(name for entry in entries for name in entry.scores)
        self.score_names = [name for name in names if not name.endswith("_std")]
        # The largest set of rows that compare is ranked, and the first in a tie. A flattered figure is never the norm.
        bases = [row.first.basis for row in self.rows]
        self.basis = max(bases, key=lambda x: (-x["trained_on"], not x["chosen_on"], bases.count(x)))
        self._mark()
        self._rank()
        self.rows.sort(key=lambda row: (bool(row.mark), row.rank or 0))

    def _mark(self) -> None:
        marks: dict[tuple[str, ...], str] = {}
        for row in self.rows:
            reasons, score = _reasons(row.first.basis, self.basis), row.score(row.first.basis["score"])
            if score and not math.isfinite(score.mean):
                reasons.append("its score is not finite")
            if any(entry.result["unused_variables"] for entry in row.entries):
                reasons.append("--ignore_unused left out some of its trained variables")
            if reasons:
                row.reasons = tuple(reasons)
                lap, place = divmod(len(marks), len(string.ascii_lowercase))
                row.mark = marks.setdefault(row.reasons, string.ascii_lowercase[place] * (lap + 1))

    def _rank(self) -> None:
        scores = [(row, row.score(self.basis["score"])) for row in self.rows if not row.reasons]
        means = [(row, score.mean) for row, score in scores if score]
        if len(means) < 2:
            return
        for row, mean in means:
            row.rank = 1 + sum(other < mean for _, other in means)

    def differing_settings(self, row: Row) -> dict[str, Any]:
        """Give the row's values of the settings in which the models of its family differ."""
        family = row.first.result["family"]
        kin = [x.first.settings for x in self.rows if x.first.result["family"] == family]
        return {k: x for k, x in row.first.settings.items() if any(own.get(k, x) != x for own in kin)}

    def _sample_notes(self) -> list[str]:
        """How the samples were scored, and whether the other columns compare too."""
        if "samples' network" not in self.basis:
            return []
        network, samples, real = (
            self.basis[f"samples' {x}"] for x in ("network", "generated_count", "real_count")
        )
        notes = [f"{samples:,} samples of each model are held against {real:,} real images, by {network}."]
        if too_small := self.basis["samples' too_small_for"]:
            notes.append(f"These sets are too small for {', '.join(too_small)}.")
        for score in ("bits_per_dim", "pixel_mmd"):
            entries = [x.first for x in self.rows if score in x.first.scores and not x.reasons]
            unlike = [
                k for k in _OF_OWN_SCORES if any(x.result.get(k) != entries[0].result.get(k) for x in entries)
            ]
            if unlike:
                notes.append(f"The rows' {score} do not compare: they differ in {', '.join(unlike)}.")
        return notes

    @property
    def notes(self) -> list[str]:
        score, meaning = self.basis["score"], self.basis.get("bits_per_dim_is")
        notes = []
        if any(row.rank for row in self.rows):
            notes.append(f"Ranked by {score}{f' ({meaning})' if meaning else ''}; the lowest is first.")
        notes += self._sample_notes()
        if any(len(row.entries) > 1 for row in self.rows):
            notes.append("Runs that differ only in their seed share a row, as mean and standard deviation.")
        if share := self.basis["trained_on"]:
            notes.append(f"The models were trained on at least {share}% of the scored images.")
        if self.basis["chosen_on"]:
            notes.append("The test images chose the checkpoints.")
        marked = {row.mark: "; ".join(row.reasons) for row in self.rows if row.mark}
        return [*notes, *(f"({mark}) Does not compare: {text}." for mark, text in marked.items())]

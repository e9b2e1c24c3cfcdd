"""The table of `tf_gen compare`: runs grouped over their seeds, and ranked where their figures compare."""

from __future__ import annotations

import math
import statistics
import string
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

# The scores that can rank models, the lowest winning. The first that the models have is used.
RANKING = ("bits_per_dim", "fid", "pixel_mmd", "cycle_error")


@dataclass(frozen=True)
class Entry:
    """One scored model."""

    name: str
    # What `tf_gen evaluate --json` prints for it.
    result: Mapping[str, Any]
    scores: Mapping[str, float]
    image_shape: tuple[int, ...]
    # All that shapes the model, apart from its seed. Of an export or an original only a part is known.
    settings: Mapping[str, Any]
    # None where the model has no record of its run, and so cannot be grouped with others.
    seed: int | None
    # How far it was trained: its own step, or for a best checkpoint that of its run.
    length: int | None
    images_seen: int | None
    seconds: float | None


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
        alike = all(
            (x.result["family"], x.settings, x.length)
            == (entry.result["family"], entry.settings, entry.length)
            for x in self.entries
        )
        return alike and None not in (entry.seed, *seeds) and entry.seed not in seeds

    def score(self, name: str) -> Spread | None:
        return Spread.of([entry.scores.get(name) for entry in self.entries])

    def spread(self, attribute: str) -> Spread | None:
        return Spread.of([getattr(entry, attribute) for entry in self.entries])

    @property
    def basis(self) -> dict[str, Any]:
        """What must be equal for two figures to compare."""
        result = self.first.result
        return {
            "score": next((name for name in RANKING if name in self.first.scores), None),
            "bit_depth": result["bit_depth"],
            "meaning": result.get("bits_per_dim_is"),
            "shape": self.first.image_shape,
            "images": frozenset(entry.result["data_fingerprint"] for entry in self.entries),
        }


def _reasons(own: Mapping[str, Any], usual: Mapping[str, Any]) -> list[str]:
    if own["score"] != usual["score"]:
        return [f"it has no {usual['score']}" if usual["score"] else "the others have no score to rank by"]
    shapes = ["x".join(map(str, basis["shape"])) for basis in (own, usual)]
    depths = ["binarised data" if x["bit_depth"] == 1 else f"{x['bit_depth']} bits" for x in (own, usual)]
    texts = {
        "bit_depth": f"it is for {depths[0]}, not {depths[1]}",
        "meaning": f"its bits/dim is {own['meaning']}, not {usual['meaning']}",
        "shape": f"its images are {shapes[0]}, not {shapes[1]}",
        "images": "it was scored on other images",
    }
    differing = [name for name in texts if own[name] != usual[name]]
    # Another size or depth makes other images, which needs no second mention.
    implied = "shape" in differing or "bit_depth" in differing
    return [texts[name] for name in differing if not (name == "images" and implied)]


class Leaderboard:
    def __init__(self, entries: Sequence[Entry]) -> None:
        self.rows: list[Row] = []
        for entry in entries:
            if row := next((row for row in self.rows if row.takes(entry)), None):
                row.entries.append(entry)
            else:
                self.rows.append(Row([entry]))
        self.score_names = list(dict.fromkeys(name for entry in entries for name in entry.scores))
        # The largest set of rows that compare is ranked. In a tie, that is the set of the first row.
        self.basis = dict(Counter(tuple(row.basis.items()) for row in self.rows).most_common(1)[0][0])
        self._mark()
        self._rank()

    def _mark(self) -> None:
        marks: dict[tuple[str, ...], str] = {}
        for row in self.rows:
            reasons, score = _reasons(row.basis, self.basis), row.score(row.basis["score"])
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
        for row, mean in means if len(means) > 1 else ():
            row.rank = 1 + sum(other < mean for _, other in means)

    def differing_settings(self, row: Row) -> dict[str, Any]:
        """Give the row's values of the settings in which the models of its family differ."""
        family = row.first.result["family"]
        kin = [x.first.settings for x in self.rows if x.first.result["family"] == family]
        return {k: x for k, x in row.first.settings.items() if any(own.get(k, x) != x for own in kin)}

    @property
    def notes(self) -> list[str]:
        score, meaning = self.basis["score"], self.basis["meaning"]
        notes = []
        if any(row.rank for row in self.rows):
            notes.append(f"Ranked by {score}{f' ({meaning})' if meaning else ''}; the lowest is first.")
        if any(len(row.entries) > 1 for row in self.rows):
            notes.append("Runs that differ only in their seed share a row, as mean and standard deviation.")
        if any(len(row.basis["images"]) > 1 for row in self.rows):
            notes.append("Each seed held out other images, and is scored on its own.")
        marked = {row.mark: "; ".join(row.reasons) for row in self.rows if row.mark}
        return [*notes, *(f"({mark}) Does not compare: {text}." for mark, text in marked.items())]

"""`tf_gen.compare`: several models in one table, and their learning curves in one plot."""

from __future__ import annotations

import logging
import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from tf_gen import outputs
from tf_gen.api.loading import ModelRequest, family_options, open_for
from tf_gen.api.runs import Run
from tf_gen.checkpoints import catalog
from tf_gen.checkpoints.checkpoint import open_checkpoint
from tf_gen.data.in_memory import DataSource
from tf_gen.errors import SettingError, UserError
from tf_gen.finding import Named, find_family
from tf_gen.inference.evaluation import SampleReference, choose_images, choose_reference, score
from tf_gen.inference.held_out import ChosenImages
from tf_gen.inference.history import History
from tf_gen.inference.model import Model
from tf_gen.inference.sample_scores import SampleTest
from tf_gen.models import Family
from tf_gen.report import leaderboard_formats
from tf_gen.report.curves import NOT_SCORES, panels_of_runs, plot_panels
from tf_gen.report.leaderboard import Entry, Leaderboard
from tf_gen.settings.reading import Reading

log = logging.getLogger(__name__)

Compared = str | os.PathLike[str] | Run | Model[Any]
# A model to open, or an open one with its family's options for `evaluate`.
Requested = ModelRequest | tuple[Model[Any], dict[str, Any]]


@dataclass(frozen=True, repr=False)
class Table:
    """What `tf_gen.compare` gives. It prints as text, and shows itself in a notebook."""

    board: Leaderboard
    # Each model's log, up to its step.
    logs: Mapping[str, list[dict[str, Any]]]

    @property
    def rows(self) -> list[dict[str, Any]]:
        """The rows of `tf_gen compare --json`, the best first."""
        return leaderboard_formats.rows_of(self.board)

    def format(self, form: str = "text") -> str:
        """The table as text, markdown, latex, html, csv or json."""
        return leaderboard_formats.formatted(self.board, form)

    def plot(self, path: str | os.PathLike[str], overwrite: bool = False) -> None:
        """Write the learning curves, against the images seen."""
        path = outputs.Outputs(overwrite).claim(Path(path))
        if left_out := [name for name, lines in self.logs.items() if not any("images" in x for x in lines)]:
            log.warning("The plot leaves out %s: there is no log of the images seen.", ", ".join(left_out))
        if panels := panels_of_runs(self.logs, self.board.score_names):
            with outputs.writing(path) as partial:
                plot_panels(partial, panels, against="images seen")
            log.info("Wrote the learning curves to %s.", path)

    def __repr__(self) -> str:
        return self.format().rstrip("\n")

    def _repr_html_(self) -> str:
        return self.format("html")


def with_families(requests: Mapping[str, ModelRequest], named: Iterable[Named]) -> dict[str, ModelRequest]:
    """Give each of the `named` families to the runs that record its name.

    An original's checkpoint records none. It gets the one family that no run has claimed, if there is one.
    """
    families = {family.name: family for family in map(find_family, named)}
    if len(families) < len(set(map(find_family, named))):
        raise SettingError("Two of the families given with --family have the same name. Rename one.")
    if not families:
        return dict(requests)
    recorded = {name: open_checkpoint(x.path).state.get("family") for name, x in requests.items()}
    unclaimed = [family for name, family in families.items() if name not in recorded.values()]
    if unclaimed[1:] and None in recorded.values():
        raise SettingError(
            f"A checkpoint of an original program could be of {' or '.join(x.name for x in unclaimed)}. "
            "Export it with its --family, and compare the export."
        )
    by_record: dict[str | None, Family | None] = {None: next(iter(unclaimed), None)}
    by_record.update(families.items())
    return {
        name: replace(x, family=x.family or by_record.get(recorded[name])) for name, x in requests.items()
    }


def _entry(
    name: str,
    model: Model[Any],
    chosen: ChosenImages,
    seed: int,
    options: Mapping[str, Any],
    reference: SampleReference | None,
) -> tuple[Entry, list[dict[str, Any]]]:
    """The model's entry in the table, and the lines of its log up to its step."""
    scored, history = score(model, chosen, seed, options, reference), History.of(model)
    entry = Entry(
        name=name,
        result=scored.record,
        scores={k: x for k, x in scored.scores.items() if k not in NOT_SCORES},
        settings=history.settings,
        seed=history.seed,
        length=history.last_step if model.chosen_on else model.step,
        images_seen=history.at_the_model("images"),
        seconds=history.at_the_model("time"),
    )
    return entry, history.lines


def compare_requests(
    requests: Mapping[str, Requested],
    data: DataSource | None,
    split: str | None,
    reading: Reading,
    seed: int,
    test: SampleTest | None = None,
) -> Table:
    """Open every model and its images first, so that all mistakes are named before anything is scored."""
    with ExitStack() as stack:
        ready, mistakes = {}, {}
        for name, request in requests.items():
            try:
                if isinstance(request, ModelRequest):
                    model, options = open_for("evaluate", request)
                    stack.enter_context(model)
                else:
                    model, options = request
                prefer = model.split_to_score(**options)
                chosen = choose_images(model, data, split, reading, prefer=prefer, accepts_trained=True)
                reference = choose_reference(model, test, data, split, reading)
                ready[name] = model, chosen, seed, options, reference
            except UserError as error:
                mistakes[name] = error
        if mistakes:
            raise UserError("\n".join(f"{k}: {x}" for k, x in mistakes.items())) from next(
                iter(mistakes.values())
            )
        entries, logs = [], {}
        for number, (name, arguments) in enumerate(ready.items(), 1):
            log.info("Scoring %s (%d of %d).", name, number, len(ready))
            try:
                entry, logs[name] = _entry(name, *arguments)
            except UserError as error:
                raise UserError(f"{name}: {error}") from error
            entries.append(entry)
            if isinstance(requests[name], ModelRequest):
                arguments[0].close()
    return Table(Leaderboard(entries), logs)


def _by_name(models: Iterable[Compared] | Mapping[str, Compared]) -> dict[str, Compared]:
    if isinstance(models, Mapping):
        return dict(models)
    if isinstance(models, str | os.PathLike | Model):
        raise SettingError("compare takes a list of models, or a dict of them by name.")
    named: dict[str, Compared] = {}
    for number, model in enumerate(models, 1):
        named[f"{model.family} {number}" if isinstance(model, Model) else os.fspath(model)] = model
    return named


def compare(
    models: Iterable[Compared] | Mapping[str, Compared],
    data: DataSource | None = None,
    *,
    split: str | None = None,
    step: int | str = "latest",
    family: Named | Sequence[Named] = (),
    seed: int = 0,
    **options: Any,
) -> Table:
    """Score several models, and rank those whose figures compare. Seeds of one experiment share a row.

    `models` are paths, runs or loaded models. `data` defaults to each run's own. `family` names the families of
    your own that a path needs, and `options` are the other long flags of `tf_gen compare`.
    """
    reading, options = Reading.taken_from(options)
    test, options = SampleTest.taken_from(options)
    requests, loaded = {}, {}
    if not (named := _by_name(models)):
        raise SettingError("compare needs at least one model.")
    for name, model in named.items():
        if isinstance(model, Model):
            loaded[name] = model, family_options(type(model.config), "evaluate", options, strictly=True)[0]
        elif isinstance(model, Run):
            requests[name] = model.request(step, **options)
        else:
            requests[name] = ModelRequest(catalog.model_path(model), step, keywords=lambda _: options)
    own = [family] if isinstance(family, str | os.PathLike | Family) else family
    ready: dict[str, Requested] = {**with_families(requests, own), **loaded}
    return compare_requests({name: ready[name] for name in named}, data, split, reading, seed, test)

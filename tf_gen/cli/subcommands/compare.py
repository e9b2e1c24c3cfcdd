"""Score several models, put them in one table, and plot their learning curves against the images seen."""

from __future__ import annotations

import argparse
import logging
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tf_gen import outputs
from tf_gen.checkpoints import catalog
from tf_gen.cli.data_arguments import add_data_arguments, open_images, seed
from tf_gen.cli.flags import Parser, add_overwrite
from tf_gen.cli.model_arguments import (
    add_loading_arguments,
    check_before_tensorflow,
    model_help,
    open_model,
    outputs_of,
)
from tf_gen.cli.subcommands.evaluate import plot_path
from tf_gen.errors import SettingError, UserError

if TYPE_CHECKING:
    from tf_gen.report.leaderboard import Entry

log = logging.getLogger(__name__)

FORMATS = {".txt": "text", ".md": "markdown", ".csv": "csv", ".tex": "latex", ".json": "json"}


def add_arguments(parser: Parser) -> None:
    parser.add_argument("models", metavar="MODEL", nargs="+", help=model_help())
    add_loading_arguments(parser, steps="N, best or latest, for every model")
    add_data_arguments(parser)
    parser.add_argument("--format", choices=tuple(FORMATS.values()), help="default: by -o, or else text")
    parser.add_argument("--json", action="store_true", help="the same as --format json")
    parser.add_argument(
        "-o", "--output", type=Path, metavar="F", help=f"write the table to a file: {', '.join(FORMATS)}"
    )
    parser.add_argument("--plot", type=Path, metavar="F", help="the curves (default: comparison.png)")
    parser.add_argument("--seed", type=seed, default=0, help="of any noise in the scores (default: 0)")
    add_overwrite(parser)
    # Each model is scored as `tf_gen evaluate` would score it, with that subcommand's flags.
    parser.set_defaults(subcommand="evaluate")


def _format(arguments: argparse.Namespace) -> str:
    by_suffix = FORMATS.get(arguments.output.suffix.lower()) if arguments.output else None
    asked = {"--format": arguments.format, "--json": arguments.json and "json", "-o": by_suffix}
    asked = {flag: form for flag, form in asked.items() if form}
    if len(set(asked.values())) > 1:
        raise SettingError(" but ".join(f"{flag} asks for {form}" for flag, form in asked.items()) + ".")
    if arguments.output and not asked:
        raise SettingError(f"-o must end in {', '.join(FORMATS)}, or come with --format.")
    return next(iter(asked.values()), "text")


def _scored_model(name: str, arguments: argparse.Namespace) -> tuple[Entry, list[dict[str, Any]]]:
    """Give the model's entry in the table, and the lines of its log up to its step."""
    model, options = open_model(arguments)
    from tf_gen.inference.history import History
    from tf_gen.report.curves import NOT_SCORES
    from tf_gen.report.leaderboard import Entry

    with model:
        chosen = open_images(arguments, model, prefer=model.split_to_score(**options), accepts_trained=True)
        evaluation = model.score_images(chosen.images, arguments.seed, **options)
    history = History.of(model, catalog.candidates(arguments.model)[0])
    entry = Entry(
        name=name,
        result=model.figure_record(evaluation, chosen.images, chosen.facts, arguments.seed, options),
        scores={k: x for k, x in evaluation.summary.items() if isinstance(x, float) and k not in NOT_SCORES},
        settings=history.settings,
        seed=history.seed,
        length=history.last_step if model.chosen_on else model.step,
        images_seen=history.at_the_model("images"),
        seconds=history.at_the_model("time"),
    )
    return entry, history.lines


def _plot(path: Path, logs: dict[str, list[dict[str, Any]]], scores: list[str]) -> None:
    from tf_gen.report.curves import panels_of_runs, plot_panels

    if left_out := [name for name, lines in logs.items() if not any("images" in line for line in lines)]:
        log.warning("The plot leaves out %s: there is no log of the images seen.", ", ".join(left_out))
    if panels := panels_of_runs(logs, scores):
        with outputs.writing(path) as partial:
            plot_panels(partial, panels, against="images seen")
        log.info("Wrote the learning curves to %s.", path)


def run(arguments: argparse.Namespace) -> None:
    from tf_gen.report.leaderboard import Leaderboard
    from tf_gen.report.leaderboard_formats import formatted

    form, claims = _format(arguments), outputs_of(arguments, *map(catalog.model_path, arguments.models))
    plot = plot_path(arguments, Path("comparison.png"), claims)
    if arguments.output:
        claims.claim(arguments.output)
    each = {
        name: argparse.Namespace(**{**vars(arguments), "model": catalog.model_path(name)})
        for name in arguments.models
    }
    for own in each.values():
        check_before_tensorflow(own)
    entries, logs = [], {}
    for number, (name, own) in enumerate(each.items(), 1):
        log.info("Scoring %s (%d of %d).", name, number, len(each))
        try:
            entry, logs[name] = _scored_model(name, own)
        except UserError as error:
            raise UserError(f"{name}: {error}") from error
        entries.append(entry)
    board = Leaderboard(entries)
    if arguments.output:
        outputs.write_text(arguments.output, formatted(board, form))
        log.info("Wrote the table to %s.", arguments.output)
    else:
        print(formatted(board, form), end="", flush=True)
    if plot:
        _plot(plot, logs, board.score_names)

"""Score several models, put them in one table, and plot their learning curves against the images seen."""

from __future__ import annotations

import argparse
import logging
from pathlib import Path

from tf_gen import outputs
from tf_gen.checkpoints import catalog
from tf_gen.cli.data_arguments import add_data_arguments, reading_of, seed
from tf_gen.cli.flags import Parser, add_overwrite
from tf_gen.cli.model_arguments import (
    add_loading_arguments,
    add_network_arguments,
    model_help,
    model_request,
    outputs_of,
    sample_test,
)
from tf_gen.cli.subcommands.evaluate import plot_path
from tf_gen.errors import SettingError

log = logging.getLogger(__name__)

FORMATS = {
    ".txt": "text",
    ".md": "markdown",
    ".csv": "csv",
    ".tex": "latex",
    ".html": "html",
    ".json": "json",
}


def add_arguments(parser: Parser) -> None:
    parser.add_argument("models", metavar="MODEL", nargs="+", help=model_help())
    parser.add_argument(
        "--family",
        metavar="F",
        action="append",
        default=[],
        help="the .py file of a variant; may be repeated",
    )
    # Each model is scored as `tf_gen evaluate` would score it, with that subcommand's flags.
    add_loading_arguments(parser, "evaluate", steps="N, best or latest, for every model")
    add_data_arguments(parser)
    add_network_arguments(parser)
    parser.add_argument("--format", choices=tuple(FORMATS.values()), help="default: by -o, or else text")
    parser.add_argument("--json", action="store_true", help="the same as --format json")
    parser.add_argument(
        "-o", "--output", type=Path, metavar="F", help=f"write the table to a file: {', '.join(FORMATS)}"
    )
    parser.add_argument("--plot", type=Path, metavar="F", help="the curves (default: comparison.png)")
    parser.add_argument("--seed", type=seed, default=0, help="of any noise in the scores (default: 0)")
    add_overwrite(parser)


def _format(arguments: argparse.Namespace) -> str:
    by_suffix = FORMATS.get(arguments.output.suffix.lower()) if arguments.output else None
    asked = {"--format": arguments.format, "--json": arguments.json and "json", "-o": by_suffix}
    asked = {flag: form for flag, form in asked.items() if form}
    if len(set(asked.values())) > 1:
        raise SettingError(" but ".join(f"{flag} asks for {form}" for flag, form in asked.items()) + ".")
    if arguments.output and not asked:
        raise SettingError(f"-o must end in {', '.join(FORMATS)}, or come with --format.")
    return next(iter(asked.values()), "text")


def run(arguments: argparse.Namespace) -> None:
    paths = {name: catalog.model_path(name) for name in arguments.models}
    form, claims = _format(arguments), outputs_of(arguments, *paths.values())
    plot, reading = plot_path(arguments, Path("comparison.png"), claims), reading_of(arguments)
    if arguments.output:
        claims.claim(arguments.output)
    test = sample_test(arguments)
    requests = {name: model_request(arguments, path) for name, path in paths.items()}
    from tf_gen.api.comparison import compare_requests, with_families

    requests = with_families(requests, arguments.family)
    table = compare_requests(requests, arguments.data, arguments.split, reading, arguments.seed, test)
    if arguments.output:
        outputs.write_text(arguments.output, table.format(form))
        log.info("Wrote the table to %s.", arguments.output)
    else:
        print(table.format(form), end="", flush=True)
    if plot:
        table.plot(plot, arguments.overwrite)

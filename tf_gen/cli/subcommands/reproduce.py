"""Train a published setting, score it by the paper's protocol, and print our figure beside the published one.

Further flags go to the family's trainer: --data, --data_dir, --run_dir, --max_steps (a trial), --dry_run, ...
"""

from __future__ import annotations

import argparse
import contextlib
import json
import sys

from tf_gen.api.ranks import STOPPED_BY_SIGNAL
from tf_gen.api.reproduction import TRIAL_IMAGES, Reproduction, published_run
from tf_gen.checkpoints import catalog
from tf_gen.cli import train
from tf_gen.cli.data_arguments import count
from tf_gen.cli.flags import Parser
from tf_gen.metrics.protocols import INCEPTION_HELP
from tf_gen.models import published_runs


def add_arguments(parser: Parser) -> None:
    parser.add_argument("name", metavar="NAME", nargs="?", help="a setting of --list")
    parser.add_argument("--list", action="store_true", help="every setting, with its figure, source and cost")
    parser.add_argument(
        "--checkpoint", type=catalog.model_path, metavar="MODEL", help="score these weights, and do not train"
    )
    parser.add_argument(
        "--images",
        type=count,
        metavar="N",
        help=f"score the first N (default: all; in a trial {TRIAL_IMAGES})",
    )
    parser.add_argument(
        "--inception", metavar="F", help=f"for FID, {INCEPTION_HELP} (the default but in a trial)"
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.keeps_other_flags = True


def _list(as_json: bool) -> None:
    fields, runs = ("score", "value", "source", "cost", "remark"), published_runs()
    if as_json:
        print(
            json.dumps(
                {k: {x: getattr(run.figure, x) for x in fields} | run.arithmetic for k, run in runs.items()}
            )
        )
        return
    for name, run in runs.items():
        figure, work = run.figure, run.arithmetic
        value = "" if figure.value is None else f"{figure.score} {figure.value:.2f}: "
        cost = f"{work['flop']:.1e} FLOP in {work['steps']:,} steps" + (
            f", {figure.cost}" if figure.cost else ""
        )
        print(f"{name:{max(map(len, runs))}}  {value}{figure.source}; cost: {cost}")


def run(arguments: argparse.Namespace) -> int:
    if arguments.list:
        _list(arguments.json)
        return 0
    name, published = published_run(arguments.name)
    given, dry_run = train.parse(published.family, arguments.other_flags)
    reproduction = Reproduction(name, given, arguments.checkpoint, arguments.images, arguments.inception)
    if dry_run:
        return train.print_settings(reproduction.family, reproduction.typed)
    with train.joined("tf_gen", reproduction.config) as cluster:
        from tf_gen.atomic import to_json

        with contextlib.redirect_stdout(sys.stderr if arguments.json else sys.stdout):
            if not (arguments.checkpoint or reproduction.trains_to_the_end(cluster)):
                return STOPPED_BY_SIGNAL
        comparison = reproduction.compare(cluster)
        if cluster.is_chief:
            print(to_json(comparison.as_json()) if arguments.json else comparison)
    return 0

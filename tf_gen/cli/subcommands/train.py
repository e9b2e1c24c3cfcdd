"""Train any family: one of ours by name, an installed package's, or the FAMILY of a Python file."""

from __future__ import annotations

import argparse

from tf_gen.cli.flags import Parser
from tf_gen.cli.startup import start_tensorflow
from tf_gen.cli.train import run_trainer
from tf_gen.finding import OURS, find_family


def add_arguments(parser: Parser) -> None:
    parser.add_argument("family", metavar="FAMILY", help=f"{', '.join(OURS)}, or FILE.py")
    parser.add_argument(
        "flags", nargs=argparse.REMAINDER, help="the trainer's flags; `tf_gen train FAMILY --help` lists them"
    )


def run(arguments: argparse.Namespace) -> int:
    if arguments.family not in OURS:
        start_tensorflow(find_gpus=False)  # the user's code is about to import it
    return run_trainer(find_family(arguments.family), arguments.flags)

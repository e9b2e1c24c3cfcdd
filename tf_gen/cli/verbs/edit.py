"""Change images with a model: swap, interpolate, translate, traverse, or move an attribute."""

from __future__ import annotations

import argparse
import os
from collections.abc import Sequence

from tf_gen.cli.flags import Parser
from tf_gen.cli.model_arguments import add_model_arguments, open_model


def _add_model_dir(parser: Parser) -> None:
    parser.add_argument("--model_dir", metavar="MODEL", help="MODEL as a flag, anywhere on the line")


def add_arguments(parser: Parser) -> None:
    add_model_arguments(parser)
    _add_model_dir(parser)
    parser.add_argument("-g", "--gpu", help="the visible GPUs, such as 0 or 0,1; '' for none (default: all)")


def with_model_first(argv: Sequence[str]) -> list[str]:
    """The family's flags are not known yet, so one of their values would otherwise be taken for MODEL."""
    parser = Parser(prog="tf_gen edit", add_help=False)
    _add_model_dir(parser)
    found, rest = parser.parse_known_args(argv)
    return list(argv) if found.model_dir is None else [found.model_dir, *rest]


def run(arguments: argparse.Namespace) -> None:
    if arguments.gpu is not None:
        os.environ["CUDA_VISIBLE_DEVICES"] = arguments.gpu
    model, options = open_model(arguments, "edit")
    with model:
        model.edit(**options)

"""Change images with a model: swap, interpolate, translate, traverse, or move an attribute."""

from __future__ import annotations

import argparse
import logging
import os
import re
from collections.abc import Sequence
from pathlib import Path

from tf_gen.cli.flags import Parser
from tf_gen.cli.model_arguments import add_model_arguments, family_parser, open_model
from tf_gen.errors import SettingError
from tf_gen.models import FAMILIES

log = logging.getLogger(__name__)


def _add_model_dir(parser: Parser) -> None:
    parser.add_argument("--model_dir", metavar="MODEL", help="MODEL as a flag, anywhere on the line")


def add_arguments(parser: Parser) -> None:
    add_model_arguments(parser, "edit")
    _add_model_dir(parser)
    parser.rewrite = _with_model_first
    parser.add_argument("-g", "--gpu", help="the visible GPUs, such as 0 or 0,1; '' for none (default: all)")


def _without_stray_hyphens(argv: Sequence[str]) -> list[str]:
    """A published command has a hyphen before one of its --targets. It goes if the rest names a file."""
    words, among_targets = list(argv), False
    for index, word in enumerate(argv):
        if among_targets and re.fullmatch(r"-[^-].*\.\w+", word) and Path(word[1:]).is_file():
            log.warning("Reading %s as the picture %s.", word, word[1:])
            words[index] = word[1:]
        elif word.startswith("-"):
            among_targets = word == "--targets"
    return words


def _with_default_model(argv: list[str]) -> list[str]:
    """A line that is all flags of a family with a DEFAULT_MODEL gets that. A last, free word is the MODEL."""
    common = Parser(prog="tf_gen edit", add_help=False)
    add_arguments(common)
    _, own = common.parse_known_args(["MODEL", *argv])
    for family in FAMILIES if own and own[0].startswith("-") else ():
        if default := getattr(family.config.SUBCOMMAND_OPTIONS.get("edit"), "DEFAULT_MODEL", None):
            try:
                _, rest = family_parser(family, "edit").parse_known_args(own)
            except SettingError:  # A flag lacks its value, which is reported later.
                rest = []
            if all(word.startswith("-") for word in rest):
                return [default, *argv]
            if rest == argv[-1:]:
                return [*rest, *argv[:-1]]
    return argv


def _with_model_first(argv: Sequence[str]) -> list[str]:
    """The family's flags are not known yet, so one of their values would otherwise be taken for MODEL."""
    parser = Parser(prog="tf_gen edit", add_help=False)
    _add_model_dir(parser)
    found, rest = parser.parse_known_args(_without_stray_hyphens(argv))
    return _with_default_model(rest) if found.model_dir is None else [found.model_dir, *rest]


def run(arguments: argparse.Namespace) -> None:
    if arguments.gpu is not None:
        os.environ["CUDA_VISIBLE_DEVICES"] = arguments.gpu
    model, options = open_model(arguments)
    with model:
        model.edit(**options)

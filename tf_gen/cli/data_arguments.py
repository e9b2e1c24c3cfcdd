"""What the subcommands that read images share."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING

from tf_gen.cli.flags import Parser, add_options
from tf_gen.settings.options import MOST_IMAGES, MOST_SCALE, SEEDS
from tf_gen.settings.reading import Reading

if TYPE_CHECKING:
    from tf_gen.data.options import ReadOptions


def _whole_number(text: str, least: int, most: int) -> int:
    if not text.isdecimal() or len(text) > 20 or not least <= int(text) <= most:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from {least} to {most:,}")
    return int(text)


def count(text: str) -> int:
    return _whole_number(text, 1, MOST_IMAGES)


def scale(text: str) -> int:
    return _whole_number(text, 1, MOST_SCALE)


def seed(text: str) -> int:
    return _whole_number(text, 0, SEEDS - 1)


def add_reading_arguments(parser: Parser) -> None:
    add_options(parser.add_argument_group("how the images are read"), Reading)


def add_data_arguments(parser: Parser) -> None:
    parser.add_argument("--data", help="images in any supported form, or `sample` (default: the run's own)")
    parser.add_argument(
        "--split",
        help="train, valid, test or all (default: test, or all if unsplit, less what the model was trained on)",
    )
    add_reading_arguments(parser)


def reading_of(arguments: argparse.Namespace) -> Reading:
    return Reading.of({name: x for name, x in vars(arguments).items() if name in Reading.options()})


def read_options(arguments: argparse.Namespace) -> ReadOptions:
    return reading_of(arguments).read_options()

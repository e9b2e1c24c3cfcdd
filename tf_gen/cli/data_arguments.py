"""What the subcommands that read images share."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING, Any

from tf_gen.cli.flags import Parser, add_options
from tf_gen.settings.options import MOST_IMAGES, SEEDS
from tf_gen.settings.reading import Reading

if TYPE_CHECKING:
    from tf_gen.data.options import ReadOptions
    from tf_gen.inference.held_out import ChosenImages


def _whole_number(text: str, least: int, most: int) -> int:
    if not text.isdecimal() or len(text) > 20 or not least <= int(text) <= most:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from {least} to {most:,}")
    return int(text)


def count(text: str) -> int:
    return _whole_number(text, 1, MOST_IMAGES)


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


def read_options(arguments: argparse.Namespace) -> ReadOptions:
    return Reading.of({k: x for k, x in vars(arguments).items() if k in Reading.options()}).read_options()


def open_images(arguments: argparse.Namespace, model: Any, **how: Any) -> ChosenImages:
    """`how` holds keywords of `images_to_test`."""
    from tf_gen.inference.held_out import images_to_test

    options = read_options(arguments)
    return images_to_test(model, arguments.data, arguments.split, options, **how)

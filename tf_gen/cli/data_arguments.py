"""What the verbs that read images share."""

from __future__ import annotations

import argparse
import re
from typing import TYPE_CHECKING, Any

from tf_gen.cli.flags import Parser

if TYPE_CHECKING:
    from tf_gen.data.formats.common import ReadOptions
    from tf_gen.inference.held_out import ChosenImages


def size(text: str) -> tuple[int, int]:
    found = re.fullmatch(r"([1-9]\d*)(?:[x,]([1-9]\d*))?", text)
    if not found:
        raise argparse.ArgumentTypeError(f"{text!r} is not a size such as 32 or 48x64 (height x width)")
    return int(found[1]), int(found[2] or found[1])


def count(text: str) -> int:
    if not text.isdigit() or not int(text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 1")
    return int(text)


def add_conversions(parser: Parser) -> None:
    parser.add_argument("--resize", type=size, metavar="HxW", help="crop to these proportions, then resize")
    parser.add_argument("--channels", type=int, choices=(1, 3), help="convert to grey or to RGB")


def add_data_arguments(parser: Parser) -> None:
    parser.add_argument("--data", help="images in any supported form, or `sample` (default: the run's own)")
    parser.add_argument(
        "--split", help="train, valid, test or all (default: test; if unsplit, what the run held out, or all)"
    )
    add_conversions(parser)


def read_options(arguments: argparse.Namespace) -> ReadOptions:
    from tf_gen.data.formats.common import ReadOptions

    return ReadOptions(arguments.resize, arguments.channels)


def open_images(arguments: argparse.Namespace, model: Any) -> ChosenImages:
    from tf_gen.inference.held_out import images_to_test

    return images_to_test(model, arguments.data, arguments.split, read_options(arguments))

"""Write a small, weights-only copy of a model, which every verb and --init_from can read."""

from __future__ import annotations

import argparse
import logging
from pathlib import Path

from tf_gen.cli.flags import Parser
from tf_gen.cli.model_arguments import add_model_arguments, open_model
from tf_gen.errors import SettingError

log = logging.getLogger(__name__)


def add_arguments(parser: Parser) -> None:
    add_model_arguments(parser)
    parser.add_argument("folder", metavar="DIR", type=Path, help="a new or empty folder")


def run(arguments: argparse.Namespace) -> None:
    from tf_gen.atomic import check_writable

    folder = arguments.folder
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise SettingError(f"{folder} exists and is not an empty folder. Export to a new one.")
    check_writable(folder, is_folder=True)
    model, _ = open_model(arguments)
    with model:
        model.export(folder)
    log.info("Wrote the %s weights to %s.", model.weights, folder)

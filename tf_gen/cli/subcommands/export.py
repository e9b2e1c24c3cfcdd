"""Write a small, weights-only copy of a model; or with --format, a model that runs without tf_gen."""

from __future__ import annotations

import argparse
import logging
from pathlib import Path

from tf_gen.cli.flags import Parser, add_overwrite
from tf_gen.cli.model_arguments import add_model_arguments, open_model, outputs_of
from tf_gen.errors import SettingError

log = logging.getLogger(__name__)

FORMATS = ("saved_model", "onnx", "stablehlo")
_BY_SUFFIX = {**{f".{name}": name for name in FORMATS}, ".savedmodel": "saved_model", ".mlir": "stablehlo"}


def add_arguments(parser: Parser) -> None:
    add_model_arguments(parser, "export")
    parser.add_argument("folder", metavar="PATH", type=Path, help="a new file, or a new or empty folder")
    parser.add_argument(
        "--format", choices=FORMATS, help=f"also chosen by the suffixes {', '.join(_BY_SUFFIX)}"
    )
    parser.add_argument(
        "--method", help="with --format: only this one, such as log_prob or decode (default: all)"
    )
    add_overwrite(parser)


def run(arguments: argparse.Namespace) -> None:
    path, by_suffix = arguments.folder, _BY_SUFFIX.get(arguments.folder.suffix.lower())
    form = arguments.format or by_suffix
    if by_suffix not in (None, form):
        raise SettingError(f"--format is {form}, but {path} is named like {by_suffix}.")
    if arguments.method and not form:
        raise SettingError("--method needs --format.")
    claims = outputs_of(arguments)
    claims.claim_new(path, is_folder=form in (None, "saved_model") or not path.suffix)
    model, _ = open_model(arguments)
    with model:
        if form:
            from tf_gen.inference.exports.writing import export
            from tf_gen.report.progress import phase

            with phase("exporting and checking"):
                lines = export(model, path, form, arguments.method, claims)
            print("\n".join(lines))
        else:
            model.export(path)
    log.info("Wrote the %s weights to %s.", model.weights, path)

"""Resize, crop, align or convert a data set. Splits, labels and attributes are kept."""

from __future__ import annotations

import argparse
import dataclasses
from pathlib import Path

from tf_gen.cli.command import unwinding_on_sigterm
from tf_gen.cli.data_arguments import add_reading_arguments, count, read_options
from tf_gen.cli.flags import Parser, add_overwrite
from tf_gen.cli.startup import start_tensorflow
from tf_gen.errors import SettingError
from tf_gen.outputs import Outputs


def add_arguments(parser: Parser) -> None:
    parser.add_argument("source", metavar="SRC", help="images in any supported form")
    parser.add_argument("target", metavar="DST", type=Path, help="F.npz, or a new folder")
    add_reading_arguments(parser)
    parser.add_argument("--crop", metavar="HxW", help="keep the centre, before any --resize")
    parser.add_argument(
        "--format",
        choices=("npz", "tfrecords", "dnagan", "png", "jpg"),
        help="tfrecords are Glow's and dnagan DNA-GAN's (default: npz for F.npz, jpg with --align, else tfrecords)",
    )
    parser.add_argument("--shards", type=count, default=1, help="Glow's files for each split (default: 1)")
    add_overwrite(parser)
    faces = parser.add_argument_group("faces and their tables")
    faces.add_argument(
        "--align", action="store_true", help="first warp each face to 256x256 by five landmarks"
    )
    faces.add_argument("--landmarks", metavar="F", help="their table, if it is not with SRC; implies --align")
    faces.add_argument(
        "--attribute_table", metavar="F", help="the table of attributes, if it is not with SRC"
    )
    faces.add_argument(
        "--skip_missing", action="store_true", help="leave out a table's rows that have no picture"
    )


def _format(arguments: argparse.Namespace, aligns: bool) -> str:
    target = arguments.target
    kind = arguments.format or ("npz" if target.suffix == ".npz" else "jpg" if aligns else "tfrecords")
    if (kind == "npz") != (target.suffix == ".npz") or target.suffix in (
        ".npy",
        ".png",
        ".jpg",
        ".tfrecords",
    ):
        raise SettingError(f"{target} does not suit the format {kind}: name an .npz file, or else a folder.")
    inputs = [
        arguments.source,
        getattr(arguments, "labels", None),
        arguments.landmarks,
        arguments.attribute_table,
    ]
    Outputs(arguments.overwrite, inputs).claim_new(target, is_folder=kind != "npz")
    return kind


def run(arguments: argparse.Namespace) -> None:
    from tf_gen.data.annotations import TableOptions
    from tf_gen.data.options import parse_size

    aligns = arguments.align or arguments.landmarks is not None
    kind = _format(arguments, aligns)
    crop = parse_size(arguments.crop, "--crop") if arguments.crop else None
    options = dataclasses.replace(read_options(arguments), crop=crop)
    required = kind == "dnagan" or arguments.attribute_table is not None
    tables = TableOptions(arguments.attribute_table, required, skip_missing=arguments.skip_missing)
    if kind in ("tfrecords", "dnagan"):
        start_tensorflow()
    from tf_gen.api.preparation import prepare

    with unwinding_on_sigterm():
        prepare(
            arguments.source,
            arguments.target,
            kind,
            options,
            tables,
            arguments.shards,
            aligns,
            arguments.landmarks,
        )

"""Resize, crop or convert a data set. Splits and labels are kept."""

from __future__ import annotations

import argparse
import logging
from pathlib import Path

from tf_gen.cli.data_arguments import add_conversions, count, read_options, size
from tf_gen.cli.flags import Parser
from tf_gen.cli.quiet import start_tensorflow
from tf_gen.errors import SettingError

log = logging.getLogger(__name__)


def add_arguments(parser: Parser) -> None:
    parser.add_argument("source", metavar="SRC", help="images in any supported form")
    parser.add_argument("target", metavar="DST", type=Path, help="F.npz, or a new folder")
    add_conversions(parser)
    parser.add_argument("--crop", type=size, metavar="HxW", help="keep the centre, before any --resize")
    parser.add_argument(
        "--format", choices=("npz", "tfrecords", "png"), help="default: npz for F.npz, else Glow's TFRecords"
    )
    parser.add_argument("--shards", type=count, default=1, help="TFRecord files for each split (default: 1)")


def run(arguments: argparse.Namespace) -> None:
    import dataclasses

    from tf_gen.data import writing
    from tf_gen.data.reading import open_dataset

    target = arguments.target
    kind = arguments.format or ("npz" if target.suffix == ".npz" else "tfrecords")
    if (kind == "npz") != (target.suffix == ".npz") or target.suffix in (".npy", ".png", ".tfrecords"):
        raise SettingError(f"{target} does not suit the format {kind}: name an .npz file, or else a folder.")
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise SettingError(f"{target} exists already. Name a new place.")
    if kind == "tfrecords":
        start_tensorflow()
    dataset = open_dataset(
        arguments.source, dataclasses.replace(read_options(arguments), crop=arguments.crop)
    )
    with writing.aside(target) as partial:
        if kind == "tfrecords":
            writing.write_glow_records(partial, dataset, arguments.shards)
        else:
            (writing.write_npz if kind == "npz" else writing.write_pictures)(partial, dataset)
    log.info(
        "Wrote %s to %s.",
        ", ".join(f"{len(x)} images ({name})" for name, x in dataset.splits.items()),
        target,
    )

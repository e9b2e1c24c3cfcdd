"""Resize, crop, align or convert a data set. Splits, labels and attributes are kept."""

from __future__ import annotations

import argparse
import logging
from pathlib import Path
from typing import TYPE_CHECKING

from tf_gen.cli.command import unwinding_on_sigterm
from tf_gen.cli.data_arguments import add_reading_arguments, count, read_options
from tf_gen.cli.flags import Parser, add_overwrite
from tf_gen.cli.startup import start_tensorflow
from tf_gen.errors import DataError, SettingError
from tf_gen.outputs import Outputs

if TYPE_CHECKING:
    from tf_gen.data.image_set import Dataset

log = logging.getLogger(__name__)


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


def _write(path: Path, dataset: Dataset, kind: str, arguments: argparse.Namespace) -> None:
    from tf_gen.data import writing

    has_attributes = any(images.attributes for images in dataset.splits.values())
    if kind != "npz" and any(x.vectors is not None for x in dataset.splits.values()):
        log.warning("Only an npz file keeps the images' vectors.")
    if kind == "tfrecords":
        writing.write_glow_records(path, dataset, arguments.shards)
    elif kind == "dnagan":
        if not has_attributes:
            raise DataError(
                f"--format dnagan stores attributes, and {arguments.source} has none (see --attribute_table)."
            )
        writing.write_dnagan_records(path, dataset)
    elif kind == "npz":
        if has_attributes:
            log.warning("An npz file holds no attributes; the other formats keep them.")
        writing.write_npz(path, dataset)
    else:
        writing.write_pictures(path, dataset, f".{kind}")


def run(arguments: argparse.Namespace) -> None:
    import dataclasses

    from tf_gen import atomic
    from tf_gen.data.alignment import AlignedFiles
    from tf_gen.data.annotations import TableOptions
    from tf_gen.data.options import parse_size
    from tf_gen.data.reading import files_of, open_dataset

    source, aligns = arguments.source, arguments.align or arguments.landmarks is not None
    kind = _format(arguments, aligns)
    crop = parse_size(arguments.crop, "--crop") if arguments.crop else None
    options = dataclasses.replace(read_options(arguments), crop=crop)
    if kind in ("tfrecords", "dnagan"):
        start_tensorflow()
    if aligns:
        source = AlignedFiles(files_of(source), arguments.landmarks, arguments.skip_missing)
    required = kind == "dnagan" or arguments.attribute_table is not None
    tables = TableOptions(arguments.attribute_table, required, skip_missing=arguments.skip_missing)
    dataset = open_dataset(source, options, tables)
    dataset = dataset.mapped(lambda images: images.without_damaged())
    log.info("Writing %d images as %s.", sum(map(len, dataset.splits.values())), kind)
    with unwinding_on_sigterm(), atomic.replacing(arguments.target) as partial:
        _write(partial, dataset, kind, arguments)
    if aligns:
        source.report()
    counts = ", ".join(f"{len(x)} images ({name})" for name, x in dataset.splits.items())
    log.info("Wrote %s to %s.", counts, arguments.target)

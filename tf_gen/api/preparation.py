"""What `tf_gen prepare` does: read a data set, convert it, and write it whole or not at all."""

from __future__ import annotations

import logging
from pathlib import Path

from tf_gen import atomic
from tf_gen.data import writing
from tf_gen.data.alignment import AlignedFiles
from tf_gen.data.annotations import TableOptions
from tf_gen.data.image_set import Dataset
from tf_gen.data.options import ReadOptions
from tf_gen.data.reading import files_of, open_dataset
from tf_gen.errors import DataError

log = logging.getLogger(__name__)


def _write(path: Path, dataset: Dataset, kind: str, source: str, shards: int) -> None:
    has_attributes = any(images.attributes for images in dataset.splits.values())
    if kind != "npz" and any(x.vectors is not None for x in dataset.splits.values()):
        log.warning("Only an npz file keeps the images' vectors.")
    if kind == "tfrecords":
        writing.write_glow_records(path, dataset, shards)
    elif kind == "dnagan":
        if not has_attributes:
            raise DataError(
                f"--format dnagan stores attributes, and {source} has none (see --attribute_table)."
            )
        writing.write_dnagan_records(path, dataset)
    elif kind == "npz":
        if has_attributes:
            log.warning("An npz file holds no attributes; the other formats keep them.")
        writing.write_npz(path, dataset)
    else:
        writing.write_pictures(path, dataset, f".{kind}")


def prepare(
    source: str,
    target: Path,
    kind: str,
    options: ReadOptions,
    tables: TableOptions,
    shards: int = 1,
    aligns: bool = False,
    landmarks: str | None = None,
) -> None:
    """`kind` is the format of the claimed `target`. If it `aligns`, faces are first warped by their landmarks."""
    aligned = AlignedFiles(files_of(source), landmarks, tables.skip_missing) if aligns else None
    dataset = open_dataset(aligned or source, options, tables).mapped(lambda images: images.without_damaged())
    log.info("Writing %d images as %s.", sum(map(len, dataset.splits.values())), kind)
    with atomic.replacing(target) as partial:
        _write(partial, dataset, kind, source, shards)
    if aligned:
        aligned.report()
    counts = ", ".join(f"{len(x)} images ({name})" for name, x in dataset.splits.items())
    log.info("Wrote %s to %s.", counts, target)

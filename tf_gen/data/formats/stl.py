"""STL-10's binary files."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence

import numpy as np

from tf_gen.data.files import Files, refuse_non_data
from tf_gen.data.formats.common import StoredArray, one_data_set
from tf_gen.data.image_set import Dataset, ImageSet
from tf_gen.data.layout.labels import labelled
from tf_gen.data.layout.names import base_name, split_named
from tf_gen.data.layout.parts import gather_splits
from tf_gen.data.layout.report import ReadReport
from tf_gen.data.options import ReadOptions
from tf_gen.errors import DataError

_IMAGES = re.compile(r"(train|test|unlabeled)_X\.bin")
_SHAPE = (96, 96, 3)


def find(files: Files, rivals: Sequence[str]) -> list[str]:
    return [name for name in files.names if _IMAGES.fullmatch(base_name(name))]


def _images(files: Files, name: str, options: ReadOptions, report: ReadReport) -> ImageSet:
    extent, partner = files.extent(name), name.replace("_X.bin", "_y.bin")
    refuse_non_data(files.describe(name), files.head(name))
    count, rest = divmod(extent.size, math.prod(_SHAPE))
    if rest:
        raise DataError(f"{files.describe(name)} is truncated: it is not whole 96x96 RGB images.")
    report.used.update([name, partner])
    planes = StoredArray(extent, 0, np.dtype(np.uint8), (count, *_SHAPE[::-1]))
    # The planes are column-major, and the labels count from 1.
    images = ImageSet(lambda rows: planes[rows].transpose(0, 3, 2, 1).copy(), count, _SHAPE)
    images = images.mapped(options.convert)
    if options.label_key or not files.has(partner):
        return images
    from_one = np.frombuffer(files.read(partner), np.uint8).astype(np.int64)
    return labelled(images, files.describe(partner), from_one - 1)


def read(files: Files, names: Sequence[str], options: ReadOptions, report: ReadReport) -> Dataset:
    parts = [
        (split_named(base_name(x)), _images(files, x, options, report)) for x in one_data_set(files, names)
    ]
    return Dataset(gather_splits(parts), "STL-10")

"""Five-point face alignment, as GeneGAN and DNA-GAN prepare CelebA."""

from __future__ import annotations

import io
import logging
import os
import re

import numpy as np

from tf_gen.data.annotations import TableFile, Tables, match_rows, only_one, without_rows
from tf_gen.data.files import Files, Member
from tf_gen.data.formats import pictures
from tf_gen.data.formats.decoding import decode
from tf_gen.data.tables import Table
from tf_gen.data.transforms import to_picture
from tf_gen.errors import DataError, NotFoundError

log = logging.getLogger(__name__)

SIZE = 256
_POINTS = ("lefteye", "righteye", "nose", "leftmouth", "rightmouth")
_MEAN_FACE = np.array(
    [
        (-0.17607, -0.172844),
        (0.1736, -0.17356),
        (-0.00182, 0.0357164),
        (-0.14617, 0.20185),
        (0.14496, 0.19943),
    ]
)
# The eyes end up 70 pixels apart, and the height is 2.42 times their distance from the top.
_SCALE = 70 / (SIZE * 0.34967)
TEMPLATE = SIZE * (_SCALE * _MEAN_FACE + 0.5) / (1, 2.42 * (0.5 - 0.172844 * _SCALE))
_NAMED_WARNINGS = 5


def alignment_matrix(landmarks: np.ndarray) -> np.ndarray:
    """The least-squares similarity, as a 2x3 matrix, from five (x, y) points to the template."""
    points = np.asarray(landmarks, np.float64).reshape(5, 2)
    (p, q), (u, v) = (points - points.mean(0)).T, (TEMPLATE - TEMPLATE.mean(0)).T
    a, b = np.array([u @ p + v @ q, u @ q - v @ p]) / (p @ p + q @ q)
    linear = np.array([[a, b], [-b, a]])
    return np.column_stack([linear, TEMPLATE.mean(0) - linear @ points.mean(0)])


def aligned(image: np.ndarray, landmarks: np.ndarray) -> np.ndarray:
    """Warp a uint8 HWC face to 256x256: bilinear, on black, with pixel centres at whole coordinates."""
    from scipy import ndimage

    inverse = np.linalg.inv(np.vstack([alignment_matrix(landmarks), (0, 0, 1)]))
    by_rows = inverse[np.ix_((1, 0, 2), (1, 0, 2))]
    planes = [
        ndimage.affine_transform(plane, by_rows, 0, (SIZE, SIZE), np.float32, order=1, mode="grid-constant")
        for plane in np.moveaxis(image, -1, 0)
    ]
    return np.rint(np.stack(planes, -1)).astype(np.uint8)


def read_landmarks(table: Table) -> np.ndarray:
    """The landmarks as [rows, 5, 2]. Columns with CelebA's names, or marked x and y, may come in any order."""
    columns = [f"{point}_{axis}" for point in _POINTS for axis in "xy"]
    if not table.columns.keys() >= set(columns):
        xs, ys = ([c for c in table.columns if re.search(rf"(?i)(^|[\W\d_]){x}($|[\W\d_])", c)] for x in "xy")
        marked = [column for pair in zip(xs, ys) for column in pair]
        columns = marked if len(xs) == len(ys) == 5 else list(table.columns)
    if len(columns) != 10:
        raise DataError(
            f"{table.where} has {len(columns)} values in a row. Landmarks are ten: x and y of the left eye, "
            "the right eye, the nose, and the left and the right corner of the mouth."
        )
    values = [table.numbers(column) for column in columns]
    for column, numbers in zip(columns, values):
        if not np.isfinite(numbers).all():
            raise table.fault(column, ~np.isfinite(numbers), "a landmark is a number of pixels")
    points = np.stack(values, 1).reshape(-1, 5, 2)
    if (together := np.ptp(points, axis=1).max(axis=1) <= 1).any():
        raise DataError(
            f"{table.where}, line {table.lines[int(np.argmax(together))]}: the five landmarks lie within "
            "one pixel. They must be in pixels, not in shares of the picture."
        )
    return points


class AlignedFiles(Files):
    """The pictures that have landmarks, each reading as its aligned face; and the tables that came with them."""

    def __init__(self, files: Files, table_path: str | os.PathLike[str] | None, skip_missing: bool) -> None:
        files = files.expanded(())
        names = pictures.find(files)
        found = [TableFile.at(table_path)] if table_path else Tables(files, names).called("landmark")
        if not found:
            raise NotFoundError(
                f"There is no table of landmarks with {files.root}. Name one with --landmarks."
            )
        if not names:
            raise DataError(f"{files.root} holds no picture files to align.")
        table = only_one(found, "Name one with --landmarks.").table
        points, notes = read_landmarks(table), list(table.notes)
        rows = match_rows(table, names, not skip_missing, notes)
        if (rows < 0).any():
            notes.append(f"{without_rows(table, names, rows)}; they were left out.")
        for note in notes:
            log.warning("%s", note)
        self._files, self._where, self._outside = files, table.where, set[str]()
        self._landmarks = {name: points[row] for name, row in zip(names, rows) if row >= 0}
        super().__init__(
            files.root, {*files.names}.difference(names, (x.name for x in found)).union(self._landmarks)
        )

    def member(self, name: str) -> Member:
        return self._files.member(name)

    def read(self, name: str) -> bytes:
        data = self._files.read(name)
        if name not in self._landmarks:
            return data
        image, points = decode(self.describe(name), data), self._landmarks[name]
        height, width = image.shape[:2]
        if ((points < 0) | (points >= (width, height))).any() and name not in self._outside:
            self._outside.add(name)
            if len(self._outside) <= _NAMED_WARNINGS:
                log.warning(
                    "%s is %d wide and %d high, and its landmarks fall outside it.",
                    self.describe(name),
                    width,
                    height,
                )
        stream = io.BytesIO()
        to_picture(aligned(image, points)).save(stream, "PPM")
        return stream.getvalue()

    def report(self) -> None:
        """Warn of landmarks outside their pictures. Call it after every picture has been read."""
        if self._outside:
            log.warning(
                "Landmarks fall outside %d of %d pictures, whose faces will be crooked. Is %s for these "
                "pictures? CelebA has one list for its photographs in the wild and another for its crops.",
                *(len(self._outside), len(self._landmarks), self._where),
            )

"""Many encoded pictures as one set of images: one size, one range, and a list of the damaged ones."""

from __future__ import annotations

import collections
import functools
import logging
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from tf_gen.data.extents import FatalDataError
from tf_gen.data.files import Files
from tf_gen.data.formats.decoding import stored_values
from tf_gen.data.image_set import ImageSet, ImageShape, shape_text
from tf_gen.data.layout.ranges import BYTES, WORDS, Scale, find_scale
from tf_gen.data.layout.report import AmbiguousError, ReadReport, counted, listed
from tf_gen.data.options import ReadOptions
from tf_gen.data.transforms import with_channels
from tf_gen.errors import DamagedPicturesError, DataError

log = logging.getLogger(__name__)

# The size, channels and range of a large folder are judged from this many files, and checked as others are read.
SURVEYED = 2048
MOST_DAMAGED = 20_000
_NAMED = 50
_PICTURES_PER_TASK = 256


class Pictures:
    """Picture files that are decoded on demand. `pages` numbers the names that are pages of one file."""

    def __init__(
        self,
        files: Files,
        names: Sequence[str],
        options: ReadOptions,
        report: ReadReport,
        pages: dict[str, int] | None = None,
    ) -> None:
        self._files, self._names, self._options, self._pages = files, names, options, pages or {}
        self._skipped: dict[str, str] = {}
        self._skipped = self._find_skipped()
        if self._skipped:
            count = len(self._skipped)
            report.damaged += map(files.full_path, self._skipped)
            report.notes.append(
                f"Skipped {counted(count, 'damaged picture')} in {files}: "
                f"{listed(list(self._skipped), _NAMED)}."
            )
        self._survey([name for name in names if name not in self._skipped], report)

    def _find_skipped(self) -> dict[str, str]:
        known = set(self._files.among(self._options.known_damaged)).intersection(self._names)
        checks_all = (
            self._options.skip_damaged if self._options.checks_all is None else self._options.checks_all
        )
        faults = self._faults(self._names if checks_all else sorted(known))
        # Whoever deletes a damaged picture has said that it should be skipped.
        if faults.keys() - self._files.gone and not self._options.skip_damaged:
            raise self._error(faults)
        if len(faults) == len(self._names):
            raise DataError(f"No picture in {self._files} can be read. {next(iter(faults.values()))}")
        return faults

    def _survey(self, names: Sequence[str], report: ReadReport) -> None:
        shapes, extremes = {}, collections.defaultdict(list)
        for name in names[:: -(-len(names) // SURVEYED)]:
            values = self._values(name)
            shapes[name] = values.shape
            extremes[values.dtype].append(np.array([values.min(), values.max()]))
        self._scales = {
            kind: find_scale(str(self._files), kind, found, self._options.pixel_range, report)
            for kind, found in extremes.items()
        }
        converted = functools.cache(
            lambda shape: self._options.convert(np.zeros((1, *shape), np.uint8)).shape[1:]
        )
        shapes = {name: converted(shape) for name, shape in shapes.items()}
        ((size, _),) = collections.Counter(shape[:2] for shape in shapes.values()).most_common(1)
        self.shape: ImageShape = (*size, max(shape[2] for shape in shapes.values()))
        for name, shape in shapes.items():
            self._check(name, shape)
        if any(shape[2] != self.shape[2] for shape in shapes.values()):
            report.notes.append(
                f"{self._files} mixes grey and colour pictures; the grey ones were repeated to RGB."
            )

    def _stored(self, name: str) -> np.ndarray:
        where = self._files.describe(name)
        if name in self._files.gone:
            raise DataError(f"{where} has been deleted.")
        try:
            data = self._files.read(self._files.names[0] if self._pages else name)
        except OSError as error:
            raise DataError(f"{where} cannot be read ({error.strerror}).") from error
        every_bit = self._options.pixel_range not in (None, WORDS)
        return stored_values(where, data, self._options.layout, self._pages.get(name), every_bit)

    def _values(self, name: str) -> np.ndarray:
        try:
            return self._stored(name)
        except FatalDataError:
            raise
        except DataError as fault:
            first = {name: str(fault)}
            raise DamagedPicturesError(
                str(fault),
                [self._files.full_path(name)],
                lambda: self._error(self._faults(self._names) or first),
            ) from fault

    def _faults(self, names: Sequence[str]) -> dict[str, str]:
        def check(start: int) -> dict[str, str]:
            found = {}
            for name in names[start : start + _PICTURES_PER_TASK]:
                try:
                    self._stored(name)
                except FatalDataError:
                    raise
                except DataError as fault:
                    found[name] = str(fault)
            return found

        if len(names) > SURVEYED:
            log.info("Checking all %s pictures in %s for damage.", f"{len(names):,}", self._files)
        threads = ThreadPoolExecutor(os.cpu_count())
        try:
            faults: dict[str, str] = {}
            for part in threads.map(check, range(0, len(names), _PICTURES_PER_TASK)):
                faults |= part
                if len(faults) > MOST_DAMAGED:
                    first = next(iter(faults.values()))
                    raise FatalDataError(f"{first} Nor can over {MOST_DAMAGED:,} others, which is the limit.")
            return faults
        finally:
            threads.shutdown(cancel_futures=True)

    def _error(self, faults: dict[str, str]) -> DamagedPicturesError:
        first, *others = [name for name in faults if name not in self._files.gone]
        message = faults[first]
        if others:
            message += f" Nor can {listed(others, _NAMED)} be read."
        if len(faults) < len(self._names):
            message += f" --skip_damaged leaves {'them' if others else 'it'} out."
        return DamagedPicturesError(message, map(self._files.full_path, faults))

    def _unconverted(self, name: str) -> np.ndarray:
        values = self._values(name)
        scale = self._scales.get(values.dtype)
        if scale is None and (values.dtype == np.uint8 or self._options.pixel_range is None):
            scale = Scale(BYTES if values.dtype == np.uint8 else WORDS)
        scale = scale or Scale(self._options.pixel_range or WORDS, is_given=True)
        is_plain = values.dtype == np.uint8 and scale.range == BYTES
        if not (is_plain or scale.is_given or scale.holds(values.min(), values.max())):
            raise AmbiguousError(
                f"{self._files.describe(name)} has values from {values.min():g} to {values.max():g}, unlike "
                "the other pictures. Give black and white with --pixel_range."
            )
        return scale(values)

    def _image(self, name: str) -> np.ndarray:
        image = self._options.convert(self._unconverted(name)[None])
        self._check(name, image.shape[1:])
        return with_channels(image, self.shape[2])[0]

    def _check(self, name: str, shape: tuple[int, ...]) -> None:
        if shape[:2] != self.shape[:2] or shape[2] > self.shape[2]:
            flag = (
                f"--resize {shape_text(self.shape[:2])}"
                if shape[:2] != self.shape[:2]
                else "--channels 1 or 3"
            )
            raise DataError(
                f"{self._files.describe(name)} is {shape_text(shape)}, but the others are "
                f"{shape_text(self.shape)}. Make them alike with {flag}."
            )

    def image_set(self, names: Sequence[str]) -> ImageSet:
        def read(indices: np.ndarray) -> np.ndarray:
            images = np.zeros((len(indices), *self.shape), np.uint8)
            for row, index in enumerate(indices):
                if names[index] not in self._skipped:
                    images[row] = self._image(names[index])
            return images

        damaged = np.array([name in self._skipped for name in names]) if self._skipped else None
        stored = (lambda index: self._unconverted(names[index])) if self._options.converts else None
        return ImageSet(read, len(names), self.shape, names=names, damaged=damaged, unconverted=stored)

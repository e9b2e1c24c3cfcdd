"""Data that a Python program holds: arrays, or any object with a length and an index.

Settings name their data by text, so such an object is given a name for as long as a call lasts.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Protocol, TypeAlias

import numpy as np
from PIL import Image

from tf_gen.data.formats.decoding import pixels_of
from tf_gen.data.formats.pixels import image_sets
from tf_gen.data.image_set import Dataset, ImageSet, shape_text
from tf_gen.data.layout.labels import labelled
from tf_gen.data.layout.names import IMAGE_KEYS, LABEL_KEYS, split_named
from tf_gen.data.layout.parts import gather_splits
from tf_gen.data.layout.report import ReadReport, listed
from tf_gen.data.options import NONE, ReadOptions
from tf_gen.data.transforms import with_channels
from tf_gen.errors import DataError, NotFoundError


class Indexable(Protocol):
    """An item is an image, a pair (image, label), or a dict of columns. An image is an array or a Pillow image."""

    def __len__(self) -> int: ...

    def __getitem__(self, index: Any, /) -> Any: ...


# A path, a published set's name, an indexable object, (images, labels), or a dict of these by split.
DataSource: TypeAlias = str | os.PathLike[str] | Indexable

# The first items are read twice, to notice a random augmentation.
_READ_TWICE = 16
_SURVEYED = 64
_SUFFIX = " from Python>"
_named: ContextVar[Mapping[str, Indexable] | None] = ContextVar("named", default=None)


def is_name(source: object) -> bool:
    return isinstance(source, str) and source.startswith("<") and source.endswith(_SUFFIX)


@contextmanager
def named(sources: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    """Give `sources` with each object replaced by a name that `open_dataset` knows within the block."""
    objects = {
        k: x for k, x in sources.items() if not isinstance(x, str | os.PathLike | int | np.integer | None)
    }
    token = _named.set({**(_named.get() or {}), **{f"<{key}{_SUFFIX}": x for key, x in objects.items()}})
    try:
        yield {key: f"<{key}{_SUFFIX}" if key in objects else x for key, x in sources.items()}
    finally:
        _named.reset(token)


class _Items:
    """The images of an indexable object, as an array that is read on demand."""

    def __init__(self, where: str, items: Indexable, options: ReadOptions) -> None:
        self._where, self._items, self._options = where, items, options
        first = items[0]
        self._image_key: str | int | None = None
        self._label_key: str | int | None = None
        if isinstance(first, Mapping):
            self._find_columns(first)
        elif isinstance(first, tuple | list) and len(first) <= 2 and np.ndim(first[0]):
            self._image_key, self._label_key = 0, 1 if first[1:] else None
        elif isinstance(first, tuple):
            raise DataError(
                f"An item of {where} must be an image or (image, label), not {len(first)} values."
            )
        self.are_pictures = isinstance(self._stored(0), Image.Image)
        self.shape, self.dtype = (len(items), *self.image(0).shape), self.image(0).dtype
        for index in range(min(len(items), _READ_TWICE)):
            if self.image(index).tobytes() != self.image(index).tobytes():
                raise DataError(
                    f"Item {index} of {where} is another image each time that it is read, so test images could "
                    "not be told from training images. Take the random transforms out; mirror=True flips images."
                )

    def _find_columns(self, row: Mapping[str, Any]) -> None:
        wanted = self._options.layout.images
        pictures = [name for name, x in row.items() if isinstance(x, Image.Image) or np.ndim(x) > 1]
        called = [name for name in pictures or row if name.lower() in IMAGE_KEYS]
        images = [wanted] if wanted else called or pictures
        if len(images) != 1 or images[0] not in row:
            raise DataError(
                f"{self._where} has the columns {listed(list(row))}. Name the images with layout='images=KEY'."
            )
        labels = (
            [self._options.label_key]
            if self._options.label_key
            else [x for x in row if x.lower() in LABEL_KEYS]
        )
        if labels[1:] or not set(labels) <= row.keys():
            raise DataError(
                f"{self._where} has the columns {listed(list(row))}. Name the labels with labels=':KEY'."
            )
        self._image_key, self._label_key = images[0], next(iter(labels), None)

    def _stored(self, index: int) -> Any:
        item = self._items[int(index)]
        return item if self._image_key is None else item[self._image_key]

    def image(self, index: int) -> np.ndarray:
        stored = self._stored(index)
        return pixels_of(stored, self._options.layout) if self.are_pictures else np.asarray(stored)

    def labels(self) -> np.ndarray | None:
        if self._label_key is None or self._options.labels == NONE:
            return None
        return np.array([np.asarray(self._items[index][self._label_key]) for index in range(len(self))])

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        images = np.empty((len(rows), *self.shape[1:]), self.dtype)
        for place, index in enumerate(rows):
            image = self.image(index)
            if (image.shape, image.dtype) != (self.shape[1:], self.dtype):
                raise DataError(
                    f"Item {index} of {self._where} is {image.dtype} {shape_text(image.shape)}, but the first is "
                    f"{self.dtype} {shape_text(self.shape[1:])}. Make them alike, or give Pillow images and resize=."
                )
            images[place] = image
        return images

    def as_pictures(self) -> ImageSet:
        """Pillow images of 8 bits say what their axes and their range are, and may differ in size."""
        convert, surveyed = self._options.convert, range(0, len(self), -(-len(self) // _SURVEYED))
        shapes = [convert(self.image(index)[None]).shape[1:] for index in surveyed]
        shape = (*shapes[0][:2], max(x[2] for x in shapes))

        def read(rows: np.ndarray) -> np.ndarray:
            images = np.empty((len(rows), *shape), np.uint8)
            for place, index in enumerate(rows):
                image = convert(self.image(index)[None])
                if image.shape[1:3] != shape[:2] or image.shape[3] > shape[2] or image.dtype != np.uint8:
                    raise DataError(
                        f"Item {index} of {self._where} is {shape_text(image.shape[1:])}, unlike the first. "
                        "Make them alike with resize= and channels=."
                    )
                images[place] = with_channels(image, shape[2])[0]
            return images

        return ImageSet(read, len(self), shape, unconverted=self.image if self._options.converts else None)


def _opened(where: str, data: Any, options: ReadOptions) -> tuple[np.ndarray | _Items, Any]:
    """One split's images, and its labels if it has any."""
    if isinstance(data, tuple):
        if len(data) != 2 or isinstance(data[0], tuple):
            raise DataError(
                f"{where} is a tuple, which must be (images, labels). A dict gives splits by name."
            )
        return _opened(where, data[0], options)[0], None if options.labels == NONE else data[1]
    if not (hasattr(data, "__len__") and hasattr(data, "__getitem__")):
        raise DataError(f"{where} is a {type(data).__name__}, and images need a length and an index.")
    if not len(data):
        raise DataError(f"{where} holds no images.")
    if isinstance(data, np.ndarray) and data.dtype != object:
        return data, None
    items = _Items(where, data, options)
    return items, items.labels()


def _by_split(name: str, data: Any) -> dict[str | None, Any]:
    if not isinstance(data, Mapping):
        return {None: data}
    splits = {split_named(str(key)): x for key, x in data.items()}
    if None in splits or len(splits) < len(data) or not splits:
        raise DataError(
            f"The keys of {name} must be train, valid or test, not {listed(list(map(str, data)))}."
        )
    return splits


def read(
    name: str, options: ReadOptions, report: ReadReport, open_path: Callable[[str, ReadOptions], Dataset]
) -> Dataset:
    """Read the object of this name. `open_path` opens a split that is given as a path."""
    if (data := (_named.get() or {}).get(name)) is None:
        raise NotFoundError(
            "The run's images came from a Python object, so it cannot find them. Give the data again."
        )
    if options.labels not in (None, NONE) and not options.label_key:
        raise DataError(f"labels={options.labels!r} is for files. Give (images, labels) in place of it.")
    splits, found, opened = _by_split(name, data), {}, {}
    for split, own in splits.items():
        if isinstance(own, str | os.PathLike):
            stored = open_path(os.fspath(own), options)
            found[split] = stored.split(split if stored.splits.keys() != {"all"} else "all")
        else:
            opened[split] = _opened(f"{name}[{split!r}]" if split else name, own, options)
    arrays = {}
    for split, (images, _) in opened.items():
        if isinstance(images, _Items) and images.are_pictures and images.dtype == np.uint8:
            found[split] = images.as_pictures()
        else:
            arrays[split] = images
    found.update(zip(arrays, image_sets(name, list(arrays.values()), options, report)))
    for split, (_, labels) in opened.items():
        if labels is not None:
            found[split] = labelled(found[split], name, np.asarray(labels))
    return Dataset(gather_splits(found.items()), "objects in memory")

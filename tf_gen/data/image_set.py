"""Random-access uint8 NHWC images, which every format is read as, and a data set's splits of them."""

from __future__ import annotations

import dataclasses
import functools
import hashlib
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from tf_gen.data.cache import kept, known_as
from tf_gen.errors import DataError

# Up to this many bytes of pixels are simply held in memory, and all count towards a fingerprint.
SMALL_BYTES = 128 << 20
_KEYED_AT_ONCE = 64
ImageShape = tuple[int, int, int]


def shape_text(shape: Sequence[int]) -> str:
    return "x".join(map(str, shape))


def _key(image: np.ndarray) -> bytes:
    """A digest of one image, which is the same for grey that was repeated to RGB."""
    pixels = image[..., :1] if (image == image[..., :1]).all() else image
    size = np.array(pixels.shape, "<i8")
    return hashlib.sha256(size.tobytes() + pixels.tobytes()).digest()[:8]


@dataclass(frozen=True, eq=False)
class ImageSet:
    """Images with their labels and attributes. `read` takes an array of indices, and may decode on demand."""

    read: Callable[[np.ndarray], np.ndarray]
    count: int
    shape: ImageShape
    labels: np.ndarray | None = None
    # Attribute name to one value per image, +1 or -1.
    attributes: Mapping[str, np.ndarray] = field(default_factory=dict)
    names: Sequence[str] | None = None
    # Where images of several sizes were cropped to one: an index to that image whole.
    uncropped: Callable[[int], np.ndarray] | None = None
    # The name of each label. Without labels, the name of the one folder that holds all the pictures.
    class_names: tuple[str, ...] = ()
    # Why the labels cannot be used. Only those who need them are told.
    label_fault: str | None = None
    # True for each picture that was skipped as damaged. It keeps its place, and reads as black.
    damaged: np.ndarray | None = None
    # In place of labels: float32 [N,D], such as embeddings or multi-hot rows. `class_names` names the columns.
    vectors: np.ndarray | None = None
    # Where `read` resizes or converts: an index to that image as its file holds it.
    unconverted: Callable[[int], np.ndarray] | None = None

    @classmethod
    def of(cls, images: np.ndarray, labels: np.ndarray | None = None) -> ImageSet:
        return cls(images.__getitem__, len(images), images.shape[1:], labels)

    @classmethod
    def joined(cls, parts: Sequence[ImageSet]) -> ImageSet:
        first, starts = parts[0], np.cumsum([0, *map(len, parts)])
        if len(parts) == 1:
            return first
        if odd := {part.shape for part in parts} - {first.shape}:
            raise DataError(f"The data mixes {shape_text(first.shape)} and {shape_text(odd.pop())} images.")

        def read(indices: np.ndarray) -> np.ndarray:
            images = np.empty((len(indices), *first.shape), np.uint8)
            owners = np.searchsorted(starts, indices, side="right") - 1
            for owner in np.unique(owners):
                images[owners == owner] = parts[owner].read(indices[owners == owner] - starts[owner])
            return images

        def uncropped(index: int) -> np.ndarray:
            owner = int(np.searchsorted(starts, index, side="right")) - 1
            whole = parts[owner].uncropped
            assert whole is not None
            return whole(index - starts[owner])

        def unconverted(index: int) -> np.ndarray:
            owner = int(np.searchsorted(starts, index, side="right")) - 1
            return parts[owner].as_stored(index - starts[owner])

        labels = [part.labels for part in parts if part.labels is not None]
        vectors = [part.vectors for part in parts if part.vectors is not None]
        names = [name for part in parts for name in part.names or ()]
        shared = [name for name in first.attributes if all(name in part.attributes for part in parts)]
        damaged = [np.zeros(len(part), bool) if part.damaged is None else part.damaged for part in parts]
        has_vectors = len(vectors) == len(parts) and len({x.shape[1] for x in vectors}) == 1
        return cls(
            known_as(read, [part.read for part in parts]),
            int(starts[-1]),
            first.shape,
            labels=np.concatenate(labels) if len(labels) == len(parts) else None,
            attributes={name: np.concatenate([part.attributes[name] for part in parts]) for name in shared},
            names=names if len(names) == starts[-1] else None,
            uncropped=uncropped if all(part.uncropped for part in parts) else None,
            class_names=first.class_names if len({part.class_names for part in parts}) == 1 else (),
            label_fault=next((part.label_fault for part in parts if part.label_fault), None),
            damaged=np.concatenate(damaged) if any(part.damaged is not None for part in parts) else None,
            vectors=np.concatenate(vectors) if has_vectors else None,
            unconverted=unconverted if any(part.unconverted for part in parts) else None,
        )

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, indices: slice | Sequence[int] | np.ndarray) -> np.ndarray:
        if isinstance(indices, slice):
            indices = np.arange(*indices.indices(self.count))
        return self.read(np.asarray(indices, np.int64))

    def batches(self, size: int) -> Iterator[np.ndarray]:
        return (self[start : start + size] for start in range(0, self.count, size))

    def subset(self, indices: np.ndarray) -> ImageSet:
        whole = self.uncropped
        part = dataclasses.replace(
            self,
            read=known_as(lambda chosen: self.read(indices[chosen]), [self.read], indices),
            count=len(indices),
            labels=None if self.labels is None else self.labels[indices],
            attributes={name: values[indices] for name, values in self.attributes.items()},
            names=None if self.names is None else [self.names[index] for index in indices],
            uncropped=(lambda chosen: whole(indices[chosen])) if whole else None,
            damaged=None if self.damaged is None else self.damaged[indices],
            vectors=None if self.vectors is None else self.vectors[indices],
            unconverted=(lambda chosen: self.as_stored(indices[chosen])) if self.unconverted else None,
        )
        if "keys" in vars(self):  # They cost a pass over the data, so a subset inherits them.
            vars(part)["keys"] = self.keys[indices]
        return part

    def as_stored(self, index: int) -> np.ndarray:
        """One image before any conversion."""
        return self.unconverted(index) if self.unconverted else self[[index]][0]

    def conditions(self, rows: np.ndarray | slice) -> np.ndarray | None:
        """What a conditional model is given with these images: int32 labels, or else float32 vectors."""
        if self.labels is not None:
            return self.labels[rows].astype(np.int32)
        return None if self.vectors is None else self.vectors[rows]

    def without_damaged(self) -> ImageSet:
        if self.damaged is None or not self.damaged.any():
            return self
        if self.damaged.all():
            raise DataError("Every picture of a split is damaged.")
        return self.subset(np.flatnonzero(~self.damaged))

    def mapped(self, convert: Callable[[np.ndarray], np.ndarray]) -> ImageSet:
        """Apply `convert` to each uint8 batch as it is read."""
        shape = convert(self[:1]).shape[1:]
        return dataclasses.replace(
            self, read=lambda indices: convert(self.read(indices)), shape=shape, unconverted=self.as_stored
        )

    def held_if_small(self) -> ImageSet:
        if self.count * math.prod(self.shape) > SMALL_BYTES:
            return self
        pixels = kept(self.read, "pixels", lambda: self[:])
        return dataclasses.replace(self, read=known_as(pixels.__getitem__, [self.read]))

    @functools.cached_property
    def fingerprint(self) -> str:
        """Digest the content, whatever the format. Large sets contribute evenly spaced images, and all labels."""
        digest = hashlib.sha256(repr((self.count, *map(int, self.shape))).encode())
        for values in (self.labels, *(self.attributes[name] for name in sorted(self.attributes))):
            digest.update(b"" if values is None else values.astype("<i8").tobytes())
        digest.update(b"" if self.vectors is None else self.vectors.astype("<f4").tobytes())

        def with_pixels() -> np.ndarray:
            size = int(np.prod(self.shape))
            chosen = self.subset(np.arange(0, self.count, -(-self.count * size // SMALL_BYTES)))
            for images in chosen.batches(max(1, (1 << 22) // size)):
                digest.update(images.tobytes())
            return np.array(digest.hexdigest()[:16])

        return str(kept(self.read, digest.hexdigest(), with_pixels))

    @functools.cached_property
    def keys(self) -> np.ndarray:
        """A uint64 digest of each image as it is stored. Its place, format, label and conversions do not count."""
        return kept(self.read, "keys", self._keys)

    def _keys(self) -> np.ndarray:
        keys = np.zeros(self.count, np.uint64)
        sound = np.arange(self.count) if self.damaged is None else np.flatnonzero(~self.damaged)
        for start in range(0, len(sound), _KEYED_AT_ONCE):
            rows = sound[start : start + _KEYED_AT_ONCE]
            images = map(self.unconverted, rows) if self.unconverted else self[rows]
            keys[rows] = np.frombuffer(b"".join(map(_key, images)), "<u8")
        return keys

    def as_recorded(self, fingerprint: str | None) -> ImageSet | None:
        """These images, with or without their labels, whichever has this fingerprint; None if neither has."""
        if self.fingerprint == fingerprint:
            return self
        bare = dataclasses.replace(self, labels=None, vectors=None, class_names=())
        return bare if self.conditions(slice(0)) is not None and bare.fingerprint == fingerprint else None


@dataclass(frozen=True)
class Dataset:
    """A data set. `splits` has some of train, valid, test and extra; or `all` alone, when the data has no split."""

    splits: Mapping[str, ImageSet]
    format: str
    # What the reader skipped or doubts; the user is warned.
    notes: Sequence[str] = ()
    # How the axes, the range and the labels were read, in short phrases.
    understood: Sequence[str] = ()
    # The pictures that were skipped as damaged, as `ReadOptions.known_damaged` names them.
    damaged: Sequence[str] = ()
    # The files, and as `file:key` the arrays and columns, that were not used.
    left_out: Sequence[str] = ()

    @property
    def class_names(self) -> tuple[str, ...]:
        """The names of the classes. A single folder counts as a class only if several splits have it."""
        named = [x for x in self.splits.values() if x.class_names]
        labelled = [x for x in named if x.labels is not None]
        return (labelled or named)[0].class_names if labelled or named[1:] else ()

    @property
    def default_split(self) -> str:
        """The split that is scored."""
        return next((name for name in ("test", "valid") if name in self.splits), next(iter(self.splits)))

    @property
    def has_test_split(self) -> bool:
        """Whether the data itself sets images apart from its training images."""
        return "train" in self.splits and self.default_split != "train"

    def split(self, name: str | None = None) -> ImageSet:
        """The images of a split, without any damaged ones."""
        name = name or self.default_split
        if name in self.splits:
            return self.splits[name].without_damaged()
        if name == "all":
            return ImageSet.joined(list(self.splits.values())).without_damaged()
        raise DataError(f"--split {name}: the data has only {', '.join(self.splits)}.")

    def mapped(self, change: Callable[[ImageSet], ImageSet]) -> Dataset:
        return dataclasses.replace(self, splits={name: change(x) for name, x in self.splits.items()})

"""The mask generators of Xu and Teh (2018). A mask is [H,W]: 1 = observed, 0 = hidden."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from tf_gen.data.formats.numpy_files import load_array
from tf_gen.errors import SettingError, did_you_mean

# (top, right, bottom, left): rows [top, bottom), columns [left, right).
Rectangle = Sequence[int]
# A `numpy.random.RandomState`, or the module `numpy.random` itself.
Random = Any


class MaskGenerator:
    """The base of the generators, which hides nothing. A subclass defines `hide`."""

    def __init__(self, height: int, width: int, name: str = "mask") -> None:
        self.height, self.width, self.name = height, width, name

    def hide(self, mask: np.ndarray, random: Random) -> None:
        """Set the hidden pixels of one mask of ones to 0."""

    def draw(self, n: int, random: Random) -> np.ndarray:
        """Draw masks as uint8 [n,H,W], a function of `random` alone."""
        masks = np.ones((n, self.height, self.width), np.uint8)
        for mask in masks:
            self.hide(mask, random)
        return masks

    def gen(self, n: int) -> np.ndarray:
        """`draw` from NumPy's global generator, as in the original."""
        return self.draw(n, np.random)


class MultiRectangleMaskGenerator(MaskGenerator):
    def __init__(
        self, height: int, width: int, recs: Sequence[Rectangle] | None = None, name: str = "mask"
    ) -> None:
        super().__init__(height, width, name)
        self.recs = [(height // 4, 3 * width // 4, 3 * height // 4, width // 4)] if recs is None else recs

    def hide(self, mask: np.ndarray, random: Random) -> None:
        for top, right, bottom, left in self.recs:
            mask[top:bottom, left:right] = 0


class RectangleMaskGenerator(MultiRectangleMaskGenerator):
    def __init__(self, height: int, width: int, rec: Rectangle | None = None, name: str = "mask") -> None:
        super().__init__(height, width, None if rec is None else [rec], name)
        self.rec = self.recs[0]


class CenterMaskGenerator(RectangleMaskGenerator):
    def __init__(self, height: int, width: int, ratio: float = 0.5, name: str = "mask") -> None:
        rows, columns = int(height * ratio), int(width * ratio)
        top, left = (height - rows) // 2, (width - columns) // 2
        super().__init__(height, width, (top, left + columns, top + rows, left), name)
        self.ratio = ratio


def _integer(random: Random, low: int, high: int) -> int:
    """Draw from [low, high), or give `low` where a very small image leaves that empty."""
    return int(random.randint(low, max(high, low + 1)))


class RandomRectangleMaskGenerator(MaskGenerator):
    def __init__(
        self,
        height: int,
        width: int,
        min_ratio: float = 0.25,
        max_ratio: float = 0.75,
        margin_ratio: float = 0.0,
        batch_same: bool = False,
        name: str = "mask",
    ) -> None:
        super().__init__(height, width, name)
        self.min_ratio, self.max_ratio, self.margin_ratio = min_ratio, max_ratio, margin_ratio
        self.batch_same = batch_same

    def hide(self, mask: np.ndarray, random: Random) -> None:
        sides = [
            max(1, _integer(random, int(size * self.min_ratio), int(size * self.max_ratio)))
            for size in mask.shape
        ]
        margins = [int(size * self.margin_ratio) for size in mask.shape]
        # The last row and column are never hidden. That is kept, because it fixes the draws.
        top, left = (
            _integer(random, g, size - g - side) for size, side, g in zip(mask.shape, sides, margins)
        )
        mask[top : top + sides[0], left : left + sides[1]] = 0

    def draw(self, n: int, random: Random) -> np.ndarray:
        return np.repeat(super().draw(1, random), n, axis=0) if self.batch_same else super().draw(n, random)


class PepperMaskGenerator(MaskGenerator):
    """Hides each pixel with probability `prob`; without one, each mask draws its own."""

    def __init__(self, height: int, width: int, prob: float | None = None, name: str = "mask") -> None:
        super().__init__(height, width, name)
        self.prob = prob

    def hide(self, mask: np.ndarray, random: Random) -> None:
        prob = random.uniform(0.1, 0.9) if self.prob is None else self.prob
        mask[:] = random.binomial(1, 1 - prob, mask.shape)


class RandomBlobGenerator(MaskGenerator):
    def __init__(
        self,
        height: int,
        width: int,
        max_num_blobs: int = 4,
        iter_min: int = 2,
        iter_max: int = 7,
        name: str = "mask",
    ) -> None:
        super().__init__(height, width, name)
        self.max_num_blobs, self.iter_min, self.iter_max = max_num_blobs, iter_min, iter_max
        self._stored: np.ndarray | None = None

    def hide(self, mask: np.ndarray, random: Random) -> None:
        for _ in range(random.randint(1, self.max_num_blobs + 1)):
            # The frontier keeps duplicates and so quadruples each round; a count per pixel stands for it.
            frontier = np.zeros(mask.shape, np.int64)
            frontier[random.randint(self.height), random.randint(self.width)] = 1
            mask[frontier > 0] = 0
            for _ in range(random.randint(self.iter_min, self.iter_max + 1)):
                padded = np.pad(np.minimum(frontier, 1 << 24), 1)
                offsets = itertools.product(range(3), repeat=2)
                around = sum(padded[i : i + self.height, j : j + self.width] for i, j in offsets)
                frontier = random.binomial(around - padded[1:-1, 1:-1], 0.5)
                mask[frontier > 0] = 0

    def gen(self, n: int) -> np.ndarray:
        """Take masks from the original's store if the current folder has one, and otherwise grow new blobs."""
        store = Path(f"random_blobs_masks_{self.width}.npz")
        if self._stored is None and store.is_file():
            self._stored = load_array(store, "masks")
        if self._stored is None:
            return super().gen(n)
        return self._stored[np.random.randint(len(self._stored), size=n)]


# The sizes at which the original uses its rectangles as they stand.
_ORIGINAL_SIZES = ((28, 28), (32, 32))


@dataclass(frozen=True)
class _Rectangle:
    """A named rectangle, drawn for square images of one `side`."""

    edges: Rectangle
    side: int = 32

    def __call__(self, height: int, width: int) -> MaskGenerator:
        scaled = [edge * size // self.side for edge, size in zip(self.edges, (height, width) * 2)]
        return RectangleMaskGenerator(height, width, scaled)


_NAMED: dict[str, Callable[..., MaskGenerator]] = {
    "full": partial(CenterMaskGenerator, ratio=1),
    "transparent": partial(CenterMaskGenerator, ratio=0),
    "center": partial(CenterMaskGenerator, ratio=0.5),
    "center small": partial(CenterMaskGenerator, ratio=1 / 16),
    "random rec": partial(RandomRectangleMaskGenerator, min_ratio=1 / 8, max_ratio=7 / 8),
    "random rec medium": RandomRectangleMaskGenerator,
    "random blobs": RandomBlobGenerator,
    "pepper": PepperMaskGenerator,
    "pepper50%": partial(PepperMaskGenerator, prob=0.5),
    "pepper80%": partial(PepperMaskGenerator, prob=0.8),
    "eye": _Rectangle((9, 27, 21, 5)),
    "mouth": _Rectangle((22, 28, 32, 4)),
    "nose": _Rectangle((18, 21, 27, 11)),
    "hair": _Rectangle((0, 32, 12, 0)),
    "face": _Rectangle((8, 24, 32, 8)),
    "top half": _Rectangle((0, 32, 16, 0)),
    "bottom half": _Rectangle((16, 32, 32, 0)),
    "bottom quarter": _Rectangle((24, 32, 32, 0)),
    "left half": _Rectangle((0, 16, 32, 0)),
    "right half": _Rectangle((0, 32, 32, 16)),
    "mnist top 18": _Rectangle((0, 28, 18, 0), side=28),
    "mnist bottom 18": _Rectangle((10, 28, 28, 0), side=28),
}


def checked_name(name: str, flag: str = "The mask") -> str:
    """The original's spelling of a name, in which `_` or `-` may stand for a space."""
    spelt = name.lower().replace("_", " ").replace("-", " ")
    if spelt not in _NAMED:
        names = [known.replace(" ", "_") for known in _NAMED]
        raise SettingError(
            f"{flag} {name} is neither a file nor one of {', '.join(names)}.{did_you_mean(name, names)}"
        )
    return spelt


def get_generator(name: str, size: int | tuple[int, int], unscaled: bool = True) -> MaskGenerator:
    """A generator by name. If `unscaled`, as in the original, 28x28 and 32x32 images get the same rectangles."""
    name, size = checked_name(name), size if isinstance(size, tuple) else (size, size)
    make = _NAMED[name]
    if isinstance(make, _Rectangle) and unscaled and size in _ORIGINAL_SIZES:
        make = partial(RectangleMaskGenerator, rec=make.edges)
    generator = make(*size)
    generator.name = name
    return generator

"""Masks for the commands, by name or from a file: bool [N,H,W], true where a pixel is observed."""

from __future__ import annotations

import io
from pathlib import Path

import numpy as np
from PIL import Image

from tf_gen.data.formats.decoding import decode, upright
from tf_gen.data.formats.numpy_files import load_array
from tf_gen.data.image_set import shape_text
from tf_gen.data.layout.names import SUFFIXES
from tf_gen.data.mask_generators import checked_name, get_generator
from tf_gen.data.order import generator
from tf_gen.data.transforms import binarised, with_channels
from tf_gen.errors import DataError, NotFoundError, SettingError

_ARRAYS = (".npy", ".npz")
# Enough draws to tell a generator that never hides anything from one that seldom does.
_TRIAL_DRAWS = 8


def _from_picture(path: Path) -> np.ndarray:
    data = path.read_bytes()
    observed = binarised(with_channels(decode(path, data)[None], 1))[..., 0] > 0
    # A mask is often painted on a transparent layer, whose colour is black.
    picture = upright(Image.open(io.BytesIO(data)))
    if "A" in picture.getbands() or "transparency" in picture.info:
        observed |= np.asarray(picture.convert("RGBA"))[..., 3] < 128
    return observed


def _from_arrays(path: Path) -> np.ndarray:
    masks = load_array(path, "masks")
    if masks.ndim == 2:
        masks = masks[None]
    elif masks.shape[-1:] == (1,):
        masks = masks[..., 0]
    if masks.ndim != 3 or not masks.size:
        raise DataError(f"{path} must hold masks of shape [H,W] or [N,H,W], not {masks.shape}.")
    if masks.dtype.kind not in "biuf" or not any(np.isin(masks, (0, top)).all() for top in (1, 255)):
        raise DataError(f"{path} must hold only 1 or 255 (observed) and 0 (hidden).")
    return masks > 0


def check_source(source: str, flag: str) -> None:
    """Refuse what is neither a file nor a name."""
    if Path(source).expanduser().is_file():
        return
    if Path(source).suffix.lower() in (*_ARRAYS, *SUFFIXES):
        raise NotFoundError(f"{flag}: the file {source} does not exist.")
    checked_name(source, flag)


class Masks:
    """A named generator, a picture or an array file, checked against the images' size."""

    def __init__(
        self,
        source: str,
        size: tuple[int, int],
        flag: str = "--mask",
        must_hide: bool = True,
        unscaled: bool = False,
    ) -> None:
        check_source(source, flag)
        path, self._title = Path(source).expanduser(), f"{flag} {source}"
        self._stored: np.ndarray | None = None
        if not path.is_file():
            self._generator = get_generator(source, (size[0], size[1]), unscaled)
            self.name = self._generator.name
            if must_hide and self.batch(_TRIAL_DRAWS, np.random.default_rng(0)).all():
                raise SettingError(f"{self._title} hides nothing in a {shape_text(size)} image.")
            return
        self.name = path.stem
        self._stored = _from_arrays(path) if path.suffix.lower() in _ARRAYS else _from_picture(path)
        if self._stored.shape[1:] != tuple(size):
            raise DataError(
                f"{self._title} has the wrong size: it is {shape_text(self._stored.shape[1:])}, "
                f"but the images are {shape_text(size)}."
            )
        blank = np.flatnonzero(self._stored.all(axis=(1, 2)))
        if must_hide and blank.size:
            which = f": mask {blank[0]}" if len(self._stored) > 1 else ""
            raise DataError(
                f"{self._title}{which} hides nothing: 1 (or white) is observed, and 0 (or black) is hidden."
            )

    def check_count(self, count: int) -> None:
        if self._stored is not None and 1 < len(self._stored) < count:
            raise DataError(
                f"{self._title} holds {len(self._stored)} masks for {count} images. "
                "Give one mask, or one for each."
            )

    def batch(self, count: int, random: np.random.Generator) -> np.ndarray:
        """Draw masks for training. Those of a file are chosen at random."""
        if self._stored is not None:
            return self._stored[random.integers(len(self._stored), size=count)]
        return self._generator.draw(count, np.random.RandomState(random.bit_generator)) > 0

    def at(self, indices: np.ndarray, seed: int) -> np.ndarray:
        """Each image's own mask, a function of (seed, index). Those of a file are taken in turn."""
        if seed < 0:
            raise SettingError(f"--seed must be at least 0, not {seed}.")
        if self._stored is not None:
            return self._stored[indices % len(self._stored)]
        return np.concatenate([self.batch(1, generator(seed, "mask", index)) for index in indices])


def open_masks(source: str, count: int, size: tuple[int, int], seed: int) -> np.ndarray:
    """One mask for each of `count` images."""
    masks = Masks(source, size)
    masks.check_count(count)
    return masks.at(np.arange(count), seed)

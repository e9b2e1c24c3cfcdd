"""Masks for completing images: [N,H,W], 1 = observed, 0 = hidden."""

from __future__ import annotations

import re
from pathlib import Path

import numpy as np

from tf_gen.data.formats.numpy_files import load_array
from tf_gen.data.formats.pictures import decode
from tf_gen.data.transforms import with_channels
from tf_gen.errors import SettingError, did_you_mean

# The hidden rectangle as shares of the size: top, bottom, left, right.
_RECTANGLES = {
    "top half": (0, 1 / 2, 0, 1),
    "bottom half": (1 / 2, 1, 0, 1),
    "bottom quarter": (3 / 4, 1, 0, 1),
    "left half": (0, 1, 0, 1 / 2),
    "right half": (0, 1, 1 / 2, 1),
    "center": (1 / 4, 3 / 4, 1 / 4, 3 / 4),
    "full": (0, 1, 0, 1),
}


def _from_file(path: Path, count: int) -> np.ndarray:
    if path.suffix.lower() in (".npy", ".npz"):
        masks = load_array(path, "masks")
        return masks[:count] if masks.ndim > 2 else masks
    return with_channels(decode(path, path.read_bytes())[None], 1)[..., 0] > 127


def open_masks(source: str, count: int, size: tuple[int, int], seed: int) -> np.ndarray:
    """Masks from a file or by name: one for all `count` images, or one each."""
    if Path(source).is_file():
        return _from_file(Path(source), count)
    name = re.sub(r"[-_]", " ", source.lower())
    if name not in _RECTANGLES:
        names = [known.replace(" ", "_") for known in _RECTANGLES]
        hint = did_you_mean(source, names)
        raise SettingError(f"--mask {source} is neither a file nor one of {', '.join(names)}.{hint}")
    top, bottom, left, right = (int(share * size[axis // 2]) for axis, share in enumerate(_RECTANGLES[name]))
    mask = np.ones(size, bool)
    mask[top:bottom, left:right] = False
    return mask

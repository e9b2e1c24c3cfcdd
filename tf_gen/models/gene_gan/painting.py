"""Attributes painted on images, so that the truth about a swap is known."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection

import numpy as np

from tf_gen.data.image_set import ImageSet


def with_bar(images: np.ndarray) -> np.ndarray:
    """A red bar where the eyes would be."""
    height, width = images.shape[1:3]
    barred = images.copy()
    barred[:, height // 4 : 3 * height // 8, width // 8 : -(width // 8)] = (255, 40, 40)
    return barred


def with_tint(images: np.ndarray) -> np.ndarray:
    """Blue over the lower half."""
    tinted, middle = images.copy(), images.shape[1] // 2
    tinted[:, middle:] = tinted[:, middle:] // 2 + np.array((0, 32, 127), np.uint8)
    return tinted


PAINTS = {"Bar": with_bar, "Tint": with_tint}


def painted(images: ImageSet, names: Collection[str]) -> ImageSet:
    """Those of `names` that are paints, each on half of the images: the bits of an image's index say which."""
    numbers = np.arange(len(images))
    signs = {name: (numbers >> bit & 1) * 2 - 1 for bit, name in enumerate(PAINTS) if name in names}

    def read(indices: np.ndarray) -> np.ndarray:
        batch = images.read(indices)
        for name, own in signs.items():
            batch = np.where(own[indices, None, None, None] > 0, PAINTS[name](batch), batch)
        return batch

    return dataclasses.replace(images, read=read, attributes={**images.attributes, **signs})

"""Training on pictures of which some are damaged.

A damaged picture keeps its place in the order, and a sound one of its class is read there. The choice does not
depend on when the damage is found, so a run that stops on it resumes exactly as if it had been known all along.
"""

from __future__ import annotations

import dataclasses
import functools

import numpy as np

from tf_gen.data.image_set import ImageSet
from tf_gen.errors import DamagedPicturesError


def _candidates(images: ImageSet, index: int) -> np.ndarray:
    """The picture and then those after it, with the most alike in label and attributes first."""
    following = np.roll(np.arange(len(images)), -index)
    unlike = np.zeros(len(images), int)
    for values in images.attributes.values():
        unlike += values != values[index]
    if images.labels is not None:
        unlike += (images.labels != images.labels[index]) * (len(images.attributes) + 1)
    if images.vectors is not None:
        unlike += (images.vectors != images.vectors[index]).any(axis=1)
    return following[np.argsort(unlike[following], kind="stable")]


def with_stand_ins(images: ImageSet, found: list[str]) -> ImageSet:
    """Reading the result never fails on a damaged picture. One that was not known is added to `found`."""
    damaged = np.zeros(len(images), bool) if images.damaged is None else images.damaged.copy()

    def attempt(index: int) -> np.ndarray | None:
        try:
            return None if damaged[index] else images[[index]][0]
        except DamagedPicturesError as error:
            damaged[index] = True
            found.append(str(error))
            return None

    @functools.lru_cache(256)
    def stand_in(index: int) -> np.ndarray:
        for image in map(attempt, _candidates(images, index)):
            if image is not None:
                return image
        raise DamagedPicturesError("Every training picture is damaged.")

    def read(indices: np.ndarray) -> np.ndarray:
        try:
            if not damaged[indices].any():
                return images.read(indices)
        except DamagedPicturesError:
            pass  # The pictures are now read one by one.
        return np.stack([stand_in(i) if (image := attempt(i)) is None else image for i in indices.tolist()])

    return dataclasses.replace(images, read=read, damaged=None)

"""Checks of the arrays and numbers that users pass to a model's methods."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from tf_gen.data.order import generator
from tf_gen.errors import DataError, SettingError
from tf_gen.settings.config import RunConfig


def check_scale(images: np.ndarray) -> None:
    if not np.isfinite(images).all():
        raise DataError("The images hold values that are not finite.")
    low, high = float(images.min()), float(images.max())
    # Standardised images reach a few deviations to each side of zero.
    is_normalised = high <= 1 or (low < 0 and high < 16)
    if images.dtype.kind == "f" and is_normalised and images.any():
        raise DataError(
            f"These float images run from {low:.3g} to {high:.3g}, but the scale is 0..255. Multiply images of "
            "0..1 by 255; for -1..1, add 1 and multiply by 127.5."
        )


def checked_images(x: ArrayLike, channels: int, floats: bool = False) -> np.ndarray:
    """uint8 NHWC; or with `floats`, also float32 on the same scale of 0..255."""
    images = np.asarray(x)
    if images.ndim == 3 and channels == 1 and images.shape[-1] > 3:
        images = images[..., None]
    if images.ndim != 4 or not images.size:
        raise DataError(f"Images must be a batch [N,H,W,C], not an array of shape {images.shape}.")
    if images.shape[-1] != channels:
        raise DataError(
            f"The model takes images of {channels} channel{'s' * (channels > 1)}, and these have "
            f"{images.shape[-1]}. On the command line, --channels {channels} converts them."
        )
    if floats and images.dtype.kind == "f":
        check_scale(images)
        return images.astype(np.float32)
    if images.dtype.kind not in "iu" or images.min() < 0 or images.max() > 255:
        raise DataError(f"Images must be whole numbers from 0 to 255 (uint8); these are {images.dtype}.")
    return images.astype(np.uint8, copy=False)


def checked_labels(y: ArrayLike | None, count: int, classes: int | None) -> np.ndarray | None:
    """int32 [count], from one label or one per image. None for a model without classes."""
    if not classes:
        if y is not None:
            raise SettingError("The model is not class-conditional, so it takes no label.")
        return None
    if y is None:
        raise DataError("The model is class-conditional, but the images have no labels.")
    labels = np.asarray(y).reshape(-1)
    if len(labels) not in (1, count):
        raise DataError(f"There are {len(labels)} labels for {count} images.")
    if labels.dtype.kind not in "iu" or labels.min() < 0 or labels.max() >= classes:
        found = f"{labels.min()} to {labels.max()}" if labels.dtype.kind in "iu" else labels.dtype
        raise DataError(f"The model's labels are whole numbers from 0 to {classes - 1}; these are {found}.")
    return np.broadcast_to(labels, count).astype(np.int32)


def checked_conditions(y: ArrayLike | None, count: int, classes: int | None) -> np.ndarray | None:
    """Give labels as `checked_labels` does, or float32 [count, classes], from one row or one per image."""
    given = np.asarray(y)
    if not classes or given.ndim != 2 or (given.shape[1] == 1 and given.dtype.kind in "iu"):
        return checked_labels(y, count, classes)
    if given.shape not in ((1, classes), (count, classes)):
        raise DataError(f"The vectors have shape {given.shape}, but these images need {(count, classes)}.")
    if given.dtype.kind not in "biuf" or not np.isfinite(given).all():
        raise DataError("The vectors must hold finite numbers.")
    return np.broadcast_to(given, (count, classes)).astype(np.float32)


def sample_conditions(
    y: ArrayLike | None, count: int, config: RunConfig, first: int = 0
) -> np.ndarray | None:
    """`sample_labels`, for a family that also takes vectors."""
    if y is None and config.vector_labels:
        raise SettingError(
            f"The model is conditioned on vectors of {config.classes} values. Give one, or one for each sample, "
            "as y or in --label FILE.npy."
        )
    in_turn = sample_labels(None, count, config.classes, first)
    return in_turn if y is None else checked_conditions(y, count, config.classes)


def sample_labels(y: ArrayLike | None, count: int, classes: int | None, first: int = 0) -> np.ndarray | None:
    """Choose labels for new samples, by default each class in turn. `first` is the number of the first sample."""
    if not isinstance(count, int | np.integer) or count < 1:
        raise SettingError(f"The number of samples must be at least 1, not {count}.")
    if not isinstance(first, int | np.integer) or first < 0:
        raise SettingError(f"The number of the first sample must be at least 0, not {first}.")
    in_turn = y is None and classes
    return checked_labels((first + np.arange(count)) % (classes or 1) if in_turn else y, count, classes)


def checked_temperature(temperature: float) -> float:
    if not 0 <= temperature < math.inf:
        raise SettingError(f"--temperature must be at least 0, not {temperature}.")
    return float(temperature)


def checked_masks(masks: ArrayLike | None, images: np.ndarray) -> np.ndarray:
    """bool [N,H,W], true where a pixel is observed, from one mask or one per image."""
    given = np.asarray(masks)
    given = given[..., 0] if given.ndim == 4 and given.shape[-1] == 1 else given
    if given.shape not in (images.shape[:3], (1, *images.shape[1:3]), images.shape[1:3]):
        raise DataError(f"The masks have shape {given.shape}, but the images need {images.shape[:3]}.")
    if not np.isin(given, (0, 1)).all():
        raise DataError("A mask must hold only 1 (observed) and 0 (hidden).")
    if given.all():
        raise DataError("The mask hides nothing: 1 (or white) is observed, and 0 (or black) is hidden.")
    return np.broadcast_to(given.astype(bool), images.shape[:3])


def noise_per_image(
    seed: int, site: str, indices: np.ndarray, draw: Callable[[np.random.Generator], np.ndarray]
) -> np.ndarray:
    """float32 noise keyed by (seed, image index), so that it does not depend on batches or ranks."""
    if seed < 0:
        raise SettingError(f"--seed must be at least 0, not {seed}.")
    return np.stack([draw(generator(seed, site, index)) for index in indices]).astype(np.float32)

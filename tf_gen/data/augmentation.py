"""Random changes to one HWC image. The caller supplies the generator, keyed by the draw."""

from __future__ import annotations

import numpy as np


def random_crop(image: np.ndarray, size: tuple[int, int], random: np.random.Generator) -> np.ndarray:
    top, left = (random.integers(have - keep + 1) for have, keep in zip(image.shape, size))
    return image[top : top + size[0], left : left + size[1]]


def random_affine(
    image: np.ndarray,
    random: np.random.Generator,
    *,
    shift: float = 0.0,
    degrees: float = 0.0,
    shear_degrees: float = 0.0,
    zoom: float = 0.0,
    flip: bool = False,
) -> np.ndarray:
    """One map about the centre, bilinear, with edge pixels repeated. float64. `shift` is a share of the side."""
    from scipy import ndimage

    size = np.array(image.shape[:2])
    angle, shear = np.radians(random.uniform(-1, 1, 2) * [degrees, shear_degrees])
    rotation = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    matrix = rotation @ [[1, -np.sin(shear)], [0, np.cos(shear)]] * random.uniform(1 - zoom, 1 + zoom, 2)
    centre = (size - 1) / 2
    offset = centre - matrix @ centre + rotation @ (random.uniform(-shift, shift, 2) * size)
    planes = image.transpose(2, 0, 1)
    moved = np.dstack(
        [ndimage.affine_transform(x, matrix, offset, output=float, order=1, mode="nearest") for x in planes]
    )
    # Without the rounding, a flat area could come out a hair low and then be floored a whole level.
    return (moved[:, ::-1] if flip and random.random() < 0.5 else moved).round(6)


def block_means(images: np.ndarray, factor: int) -> np.ndarray:
    """NHWC, shrunk by a whole factor."""
    if factor == 1:
        return images
    count, height, width, channels = images.shape
    return images.reshape(count, height // factor, factor, width // factor, factor, channels).mean(
        axis=(2, 4)
    )

"""Random changes to training images, keyed by the draw number."""

from __future__ import annotations

from collections.abc import Callable, Mapping

import numpy as np

from tf_gen.data.order import generator

Batches = Callable[[int, int], Mapping[str, np.ndarray]]


def mirrored(batches: Batches, seed: int) -> Batches:
    """Flip each row of a tower's NHWC inputs with probability 1/2. A row is flipped in all of them, so pairs hold."""

    def flipped(draw: int, tower: int) -> dict[str, np.ndarray]:
        def flip(images: np.ndarray) -> np.ndarray:
            chosen = generator(seed, "mirror", draw, tower).random((len(images), 1, 1, 1)) < 0.5
            return np.where(chosen, images[:, :, ::-1], images)

        return {name: flip(x) if np.ndim(x) == 4 else x for name, x in batches(draw, tower).items()}

    return flipped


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
    """A random affine warp as float64: bilinear, with edge pixels repeated. `shift` is a share of the side."""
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
    """Shrink NHWC images by a whole factor, by averaging."""
    if factor == 1:
        return images
    count, height, width, channels = images.shape
    return images.reshape(count, height // factor, factor, width // factor, factor, channels).mean(
        axis=(2, 4)
    )

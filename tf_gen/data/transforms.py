"""Conversions of uint8 NHWC batches."""

from __future__ import annotations

import numpy as np
from PIL import Image, ImageOps

from tf_gen.errors import DataError


def to_picture(image: np.ndarray) -> Image.Image:
    return Image.fromarray(image[..., 0] if image.shape[-1] == 1 else image)


def from_picture(picture: Image.Image) -> np.ndarray:
    return np.atleast_3d(np.asarray(picture))


def with_channels(images: np.ndarray, channels: int) -> np.ndarray:
    """Convert to grey, as luma, or to RGB, by repeating."""
    if images.shape[-1] == channels:
        return images
    if channels == 3:
        return np.repeat(images, 3, axis=-1)
    return np.stack([from_picture(to_picture(image).convert("L")) for image in images])


def fitted(images: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Crop about the centre to the proportions of `size` (height, width), then resize with Lanczos."""
    if images.shape[1:3] == size:
        return images
    resized = (ImageOps.fit(to_picture(image), size[::-1], Image.Resampling.LANCZOS) for image in images)
    return np.stack([from_picture(picture) for picture in resized])


def cropped(images: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Crop `size` (height, width) from the centre."""
    top, left = ((have - keep) // 2 for have, keep in zip(images.shape[1:3], size))
    if min(top, left) < 0:
        raise DataError(
            f"Cannot crop {size[0]}x{size[1]} from an image of {images.shape[1]}x{images.shape[2]}."
        )
    return images[:, top : top + size[0], left : left + size[1]]


def padded(images: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Pad with black to `size`, keeping the images in the centre."""
    rows, columns = size[0] - images.shape[1], size[1] - images.shape[2]
    return np.pad(images, [(0, 0), (rows // 2, rows - rows // 2), (columns // 2, -(-columns // 2)), (0, 0)])


def from_signed_unit(images: np.ndarray) -> np.ndarray:
    """Round floats in [-1, 1] to the nearest uint8."""
    return np.clip(np.rint(images * 127.5 + 127.5), 0, 255).astype(np.uint8)


def binarised(images: np.ndarray) -> np.ndarray:
    """Round to 0 or 255 at mid-grey. Images that hold only 0 and 1 are taken to be binary already."""
    threshold = 127 if images.max(initial=0) > 1 else 0
    return np.where(images > threshold, np.uint8(255), np.uint8(0))

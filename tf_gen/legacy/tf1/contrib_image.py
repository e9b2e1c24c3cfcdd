"""The warps of `tf.contrib.image`. A transform is the first eight entries of the matrix from output to input pixels."""

from __future__ import annotations

from tf_gen.compat import Tensor, tf

__all__ = ["angles_to_projective_transforms", "rotate", "transform", "translate"]


def _as_batch(images: Tensor) -> Tensor:
    rank = images.shape.ndims
    if rank not in (2, 3, 4):
        raise TypeError(f"Images must have a known rank from 2 to 4, not {rank}.")
    if rank == 2:
        return images[None, :, :, None]
    return images[None] if rank == 3 else images


def _rows(*entries: Tensor) -> Tensor:
    return tf.pad(tf.stack(entries, axis=1), [[0, 0], [0, 2]])


def transform(
    images: Tensor,
    transforms: Tensor,
    interpolation: str = "NEAREST",
    output_shape: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    images = tf.convert_to_tensor(images)
    batch, rank = _as_batch(images), images.shape.ndims
    warped = tf.raw_ops.ImageProjectiveTransformV2(
        images=batch,
        transforms=tf.reshape(tf.cast(transforms, tf.float32), [-1, 8]),
        output_shape=tf.shape(batch)[1:3] if output_shape is None else output_shape,
        interpolation=interpolation.upper(),
        name=name,
    )
    if rank == 2:
        return warped[0, :, :, 0]
    return warped[0] if rank == 3 else warped


def angles_to_projective_transforms(
    angles: Tensor, image_height: Tensor, image_width: Tensor, name: str | None = None
) -> Tensor:
    angles = tf.reshape(tf.cast(angles, tf.float32), [-1])
    cos, sin, right, bottom = tf.cos(angles), tf.sin(angles), image_width - 1, image_height - 1
    # The offsets keep the centre in its place.
    across, down = (right - (cos * right - sin * bottom)) / 2, (bottom - (sin * right + cos * bottom)) / 2
    return _rows(cos, -sin, across, sin, cos, down)


def rotate(images: Tensor, angles: Tensor, interpolation: str = "NEAREST", name: str | None = None) -> Tensor:
    size = tf.cast(tf.shape(_as_batch(tf.convert_to_tensor(images))), tf.float32)
    return transform(
        images, angles_to_projective_transforms(angles, size[1], size[2]), interpolation, name=name
    )


def translate(
    images: Tensor, translations: Tensor, interpolation: str = "NEAREST", name: str | None = None
) -> Tensor:
    across, down = tf.unstack(tf.reshape(tf.cast(translations, tf.float32), [-1, 2]), axis=1)
    one, zero = tf.ones_like(across), tf.zeros_like(across)
    return transform(images, _rows(one, zero, -across, zero, one, -down), interpolation, name=name)

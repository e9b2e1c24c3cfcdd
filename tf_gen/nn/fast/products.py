"""Matrix products and convolutions, in the current `Style`. Channels are always the last axis."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from tf_gen.compat import Tensor, tf
from tf_gen.nn.fast import winograd
from tf_gen.nn.fast.gradients import valid_conv
from tf_gen.nn.fast.windows import places, windows
from tf_gen.nn.style import current_style

# With fewer channels, one product for each tap is too thin to be fast.
_TAP_CHANNELS = 16


def _in_precision(product: Callable[[Tensor, Tensor], Tensor], x: Tensor, weights: Tensor) -> Tensor:
    if not current_style().bfloat16:
        return product(x, weights)
    return tf.cast(product(tf.cast(x, tf.bfloat16), tf.cast(weights, tf.bfloat16)), x.dtype)


def project(x: Tensor, matrix: Tensor) -> Tensor:
    """Multiply the last axis by a matrix. On a CPU this trains twice as fast as a 1x1 convolution."""
    if len(x.shape) == 2:
        return _in_precision(tf.matmul, x, matrix)
    leading = [-1 if size is None else size for size in x.shape[:-1]]
    return tf.reshape(project(tf.reshape(x, [-1, x.shape[-1]]), matrix), [*leading, matrix.shape[1]])


def _padded(x: Tensor, taps: Sequence[int], stride: int, padding: str) -> Tensor:
    """What a VALID convolution must read to give the result of `padding`."""
    if padding == "VALID":
        return x
    more = [max(count - (side % stride or stride), 0) for count, side in zip(taps, x.shape[1:3])]
    return tf.pad(x, [(0, 0), *((total // 2, total - total // 2) for total in more), (0, 0)])


def _halves(shape: Sequence[int], kernel: Tensor, stride: int, padding: str) -> bool:
    """Whether this is the 4x4 convolution of stride 2 that GANs use, and is wide enough for Winograd's form."""
    (count, height, width, _), (*taps, inputs, outputs) = shape, kernel.shape
    return (
        (*taps, stride, padding) == (4, 4, 2, "SAME")
        and height % 2 == width % 2 == 0
        and winograd.suits([count, height // 2 + 1, width // 2 + 1], [2, 2, 4 * inputs, outputs])
    )


def _halved(x: Tensor, kernel: Tensor) -> Tensor:
    """With each 2x2 cell taken as one pixel, the kernel is 2x2 and the stride is 1."""
    cells = tf.space_to_depth(_padded(x, (4, 4), 2, "SAME"), 2)
    by_cell = tf.transpose(tf.reshape(kernel, [2, 2, 2, 2, -1]), [0, 2, 1, 3, 4])
    return winograd.conv(cells, tf.reshape(by_cell, [2, 2, -1, kernel.shape[3]]))


def conv2d(x: Tensor, kernel: Tensor, stride: int = 1, padding: str = "SAME") -> Tensor:
    """The kernel is [kh, kw, in, out]."""
    if _as_products(x) and not current_style().bfloat16:
        if _halves(x.shape, kernel, stride, padding):
            return _halved(x, kernel)
        if stride == 1 and min(kernel.shape[2:]) >= _TAP_CHANNELS:
            padded = _padded(x, kernel.shape[:2], 1, padding)
            return (winograd.conv if winograd.suits(padded.shape, kernel.shape) else valid_conv)(
                padded, kernel
            )
    return _in_precision(lambda a, b: tf.nn.conv2d(a, b, [1, stride, stride, 1], padding), x, kernel)


def conv2d_transpose(
    x: Tensor, kernel: Tensor, stride: int = 1, padding: str = "SAME", size: list[int] | None = None
) -> Tensor:
    """The kernel is [kh, kw, out, in]. The `size` defaults to stride * size; for VALID, plus taps - 1."""
    size = size or [stride * x.shape[i + 1] + (kernel.shape[i] - 1) * (padding == "VALID") for i in (0, 1)]
    known = [x.shape[0], *size, kernel.shape[2]]
    if _as_products(x) and not current_style().bfloat16 and _halves(known, kernel, stride, padding):
        # A linear map's gradient is its transpose. The map itself is never evaluated.
        blank = tf.zeros(known)
        return tf.gradients(_halved(blank, kernel), blank, x)[0]
    shape = [tf.shape(x)[0], *known[1:]]
    y = _in_precision(
        lambda a, b: tf.nn.conv2d_transpose(a, b, shape, [1, stride, stride, 1], padding), x, kernel
    )
    y.set_shape(known)
    return y


def _as_products(x: Tensor) -> bool:
    return current_style().products and tf.TensorShape(x.shape).is_fully_defined()


def conv_from_few(padded: Tensor, kernel: Tensor) -> Tensor:
    """A VALID convolution with few input channels: the patches first, then one product."""
    if not _as_products(padded):
        return conv2d(padded, kernel, padding="VALID")
    under = windows(places(padded.shape), kernel.shape[:2])
    patches = tf.gather(tf.reshape(padded, [-1, padded.shape[3]]), under)
    return project(tf.reshape(patches, [*under.shape[:3], -1]), tf.reshape(kernel, [-1, kernel.shape[3]]))


def conv_to_few(x: Tensor, kernel: Tensor) -> Tensor:
    """A SAME 3x3 convolution with few output channels: one product first, then a shifted sum."""
    flipped, outputs = tf.reverse(kernel, [0, 1]), kernel.shape[3]
    if not _as_products(x):
        # The same sums as a convolution. This order of them is five times faster on a CPU.
        return conv2d_transpose(x, tf.transpose(flipped, [0, 1, 3, 2]))
    by_tap = project(x, tf.reshape(tf.transpose(flipped, [2, 0, 1, 3]), [x.shape[3], -1]))
    # What falls outside the image goes to one further place, which is dropped.
    numbers = places(x.shape)
    targets = windows(np.pad(numbers, [(0, 0), (1, 1), (1, 1)], constant_values=numbers.size), (3, 3))
    sums = tf.unsorted_segment_sum(tf.reshape(by_tap, [-1, outputs]), targets.ravel(), numbers.size + 1)
    return tf.reshape(sums[:-1], [*numbers.shape, outputs])

"""Matrix products and convolutions, in the current `Style`. Channels are always the last axis."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from tf_gen.compat import Tensor, tf
from tf_gen.nn.style import current_style

# Winograd's F(2, taps): two outputs from taps + 1 products. The maps of the inputs, the taps and the products.
# Neither output reads an input outside its own window, so a causal network stays exactly causal.
WINOGRAD: dict[int, tuple[Sequence[Sequence[float]], ...]] = {
    2: ([[1, -1, 0], [0, 1, 0], [0, -1, 1]], [[1, 0], [1, 1], [0, 1]], [[1, 1, 0], [0, 1, 1]]),
    3: (
        [[1, 0, -1, 0], [0, 1, 1, 0], [0, -1, 1, 0], [0, 1, 0, -1]],
        [[1, 0, 0], [0.5, 0.5, 0.5], [0.5, -0.5, 0.5], [0, 0, 1]],
        [[1, 1, 1, 0], [0, 1, -1, -1]],
    ),
}
# Below these, mapping the inputs and the kernel costs more than the products that it saves.
WINOGRAD_CHANNELS, _WINOGRAD_PIXELS = 128, 1024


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


def conv2d(x: Tensor, kernel: Tensor, stride: int = 1, padding: str = "SAME") -> Tensor:
    """The kernel is [kh, kw, in, out]."""
    if (stride, padding) == (1, "VALID") and _suits_winograd(x, kernel):
        return _winograd(x, kernel)
    return _in_precision(lambda a, b: tf.nn.conv2d(a, b, [1, stride, stride, 1], padding), x, kernel)


def conv2d_transpose(
    x: Tensor, kernel: Tensor, stride: int = 1, padding: str = "SAME", size: list[int] | None = None
) -> Tensor:
    """The kernel is [kh, kw, out, in]. The `size` defaults to stride * size; for VALID, plus taps - 1."""
    size = size or [stride * x.shape[i + 1] + (kernel.shape[i] - 1) * (padding == "VALID") for i in (0, 1)]
    shape = [tf.shape(x)[0], *size, kernel.shape[2]]
    y = _in_precision(
        lambda a, b: tf.nn.conv2d_transpose(a, b, shape, [1, stride, stride, 1], padding), x, kernel
    )
    y.set_shape([x.shape[0], *shape[1:]])
    return y


def _as_products(x: Tensor) -> bool:
    return current_style().products and tf.TensorShape(x.shape).is_fully_defined()


def _places(shape: Sequence[int]) -> np.ndarray:
    """The number of each pixel of a batch."""
    return np.arange(math.prod(shape[:3]), dtype=np.int32).reshape(shape[:3])


def _windows(places: np.ndarray, size: Sequence[int], stride: int = 1) -> np.ndarray:
    """[N, rows, columns, taps]: the pixels under each position of a window."""
    views = np.lib.stride_tricks.sliding_window_view(places, tuple(size), axis=(1, 2))[:, ::stride, ::stride]
    return views.reshape(*views.shape[:3], -1)


def conv_from_few(padded: Tensor, kernel: Tensor) -> Tensor:
    """A VALID convolution with few input channels: the patches first, then one product."""
    if not _as_products(padded):
        return conv2d(padded, kernel, padding="VALID")
    windows = _windows(_places(padded.shape), kernel.shape[:2])
    patches = tf.gather(tf.reshape(padded, [-1, padded.shape[3]]), windows)
    return project(tf.reshape(patches, [*windows.shape[:3], -1]), tf.reshape(kernel, [-1, kernel.shape[3]]))


def conv_to_few(x: Tensor, kernel: Tensor) -> Tensor:
    """A SAME 3x3 convolution with few output channels: one product first, then a shifted sum."""
    flipped, outputs = tf.reverse(kernel, [0, 1]), kernel.shape[3]
    if not _as_products(x):
        # The same sums as a convolution. This order of them is five times faster on a CPU.
        return conv2d_transpose(x, tf.transpose(flipped, [0, 1, 3, 2]))
    by_tap = project(x, tf.reshape(tf.transpose(flipped, [2, 0, 1, 3]), [x.shape[3], -1]))
    # What falls outside the image goes to one further place, which is dropped.
    places = _places(x.shape)
    targets = _windows(np.pad(places, [(0, 0), (1, 1), (1, 1)], constant_values=places.size), (3, 3))
    sums = tf.unsorted_segment_sum(tf.reshape(by_tap, [-1, outputs]), targets.ravel(), places.size + 1)
    return tf.reshape(sums[:-1], [*places.shape, outputs])


def _suits_winograd(x: Tensor, kernel: Tensor) -> bool:
    if current_style().bfloat16 or not _as_products(x):
        return False
    taps = kernel.shape[:2]
    size = [x.shape[axis + 1] - taps[axis] + 1 for axis in (0, 1)]
    return (
        all(count in WINOGRAD and side % 2 == 0 for count, side in zip(taps, size))
        and min(kernel.shape[2:]) >= WINOGRAD_CHANNELS
        and x.shape[0] * math.prod(size) >= _WINOGRAD_PIXELS
    )


def _winograd(x: Tensor, kernel: Tensor) -> Tensor:
    """A VALID convolution in tiles of 2x2 outputs: for a 2x3 kernel, half the multiplications."""
    (count, rows, columns, inputs), (down, across, _, outputs) = x.shape, kernel.shape
    of_inputs, of_taps, of_products = (
        np.kron(a, b).astype(np.float32) for a, b in zip(WINOGRAD[down], WINOGRAD[across])
    )

    def mapped(matrix: np.ndarray, stacked: Tensor) -> Tensor:
        return tf.matmul(matrix, tf.reshape(stacked, [matrix.shape[1], -1]))

    height, width = rows - down + 1, columns - across + 1
    tiles = np.moveaxis(_windows(_places(x.shape), (down + 1, across + 1), stride=2), -1, 0)
    factors = (
        tf.reshape(
            mapped(of_inputs, tf.gather(tf.reshape(x, [-1, inputs]), tiles)), [len(tiles), -1, inputs]
        ),
        tf.reshape(mapped(of_taps, kernel), [len(tiles), inputs, outputs]),
    )
    # Separate products are faster than a batched one.
    products = tf.stack([tf.matmul(a, b) for a, b in zip(*map(tf.unstack, factors))])
    corners = tf.reshape(mapped(of_products, products), [2, 2, count * height // 2, width // 2, outputs])
    return tf.reshape(tf.transpose(corners, [2, 0, 3, 1, 4]), [count, height, width, outputs])

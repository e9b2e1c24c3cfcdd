"""Small stateless pieces that several families use. Channels are always the last axis."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable

from tf_gen.compat import Tensor, tf


def concat_elu(x: Tensor) -> Tensor:
    return tf.nn.elu(tf.concat([x, -x], axis=-1))


NONLINEARITIES: dict[str, Callable[[Tensor], Tensor]] = {
    "concat_elu": concat_elu,
    "elu": tf.nn.elu,
    "relu": tf.nn.relu,
    "tanh": tf.tanh,
    "sigmoid": tf.sigmoid,
}


def gate(x: Tensor) -> Tensor:
    """The first half of the channels, times the sigmoid of the second half."""
    value, opening = tf.split(x, 2, axis=-1)
    return value * tf.sigmoid(opening)


def project(x: Tensor, matrix: Tensor) -> Tensor:
    """Multiply the last axis by a matrix. On a CPU this trains twice as fast as a 1x1 convolution."""
    if len(x.shape) == 2:
        return tf.matmul(x, matrix)
    leading = [-1 if size is None else size for size in x.shape[:-1]]
    product = tf.matmul(tf.reshape(x, [-1, x.shape[-1]]), matrix)
    return tf.reshape(product, [*leading, matrix.shape[1]])


def conv2d(x: Tensor, kernel: Tensor, stride: int = 1, padding: str = "SAME") -> Tensor:
    """The kernel is [kh, kw, in, out]."""
    return tf.nn.conv2d(x, kernel, [1, stride, stride, 1], padding)


def conv2d_transpose(x: Tensor, kernel: Tensor, stride: int = 1, padding: str = "SAME") -> Tensor:
    """The kernel is [kh, kw, out, in]. SAME gives stride * size; VALID gives stride * size + taps - 1."""
    size = [stride * x.shape[axis + 1] + (kernel.shape[axis] - 1) * (padding == "VALID") for axis in (0, 1)]
    shape = [tf.shape(x)[0], *size, kernel.shape[2]]
    y = tf.nn.conv2d_transpose(x, kernel, shape, [1, stride, stride, 1], padding)
    y.set_shape([x.shape[0], *shape[1:]])
    return y


def to_signed_unit(images: Tensor) -> Tensor:
    """Pixel values 0..255 as float32 in [-1, 1]."""
    return (tf.cast(images, tf.float32) - 127.5) / 127.5


class Numbering:
    """Names layers `<kind>_0`, `<kind>_1`, ..., with one counter per kind."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()

    def __call__(self, kind: str) -> str:
        self._counts[kind] += 1
        return f"{kind}_{self._counts[kind] - 1}"

"""Glow's layers. Each is a tuple of its weights, so that a traced block can take it as an argument.

`create` makes the variables, in the current scope.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from tf_gen.compat import Tensor, tf
from tf_gen.nn.fast.products import conv_from_few, conv_to_few, project
from tf_gen.nn.style import current_style, styled
from tf_gen.nn.weights import Initial, glorot_uniform, host_generator, normal, weight

# Every log-scale is stored at a third of its value, which triples its learning rate.
LOG_SCALE_FACTOR = 3.0


def squeeze(x: Tensor) -> Tensor:
    """[H,W,C] to [H/2,W/2,4C], with the channel slowest. That is not the order of space_to_depth."""
    _, height, width, channels = x.shape
    blocks = tf.reshape(x, [-1, height // 2, 2, width // 2, 2, channels])
    return tf.reshape(tf.transpose(blocks, [0, 1, 3, 5, 2, 4]), [-1, height // 2, width // 2, 4 * channels])


def unsqueeze(x: Tensor) -> Tensor:
    _, height, width, channels = x.shape
    blocks = tf.reshape(x, [-1, height, width, channels // 4, 2, 2])
    return tf.reshape(tf.transpose(blocks, [0, 1, 4, 2, 5, 3]), [-1, 2 * height, 2 * width, channels // 4])


def interleaved(x: Tensor, count: int) -> list[Tensor]:
    """Split the channels into `count` tensors, which take them in turn. Two are the even and the odd ones."""
    if count == 1:
        return [x]
    return tf.unstack(tf.reshape(x, [-1, *x.shape[1:-1], x.shape[-1] // count, count]), axis=-1)


def _edge_ring(height: int, width: int) -> np.ndarray:
    """[1,H+2,W+2,1]: 1 on the padding, 0 inside. It is every 3x3 kernel's last input channel."""
    return np.pad(
        np.zeros((1, height, width, 1), np.float32), [(0, 0), (1, 1), (1, 1), (0, 0)], constant_values=1
    )


class Actnorm(NamedTuple):
    """(x + shift) * scale, per channel."""

    shift: Tensor
    logs: Tensor

    @classmethod
    def create(cls, channels: int) -> Actnorm:
        names = ("actnorm_center/b", "actnorm_scale/logs")
        return cls(*(weight(name, [1, 1, 1, channels], glorot_uniform) for name in names))

    @classmethod
    def standardising(cls, x: Tensor) -> Actnorm:
        mean, variance = tf.nn.moments(x, [0, 1, 2], keep_dims=True)
        return cls(-mean, -tf.log(tf.sqrt(variance) + 1e-6) / LOG_SCALE_FACTOR)

    def scale(self) -> Tensor:
        return tf.exp(LOG_SCALE_FACTOR * self.logs)

    def log_det(self) -> Tensor:
        """Give the log-determinant per pixel, as every layer does. For stacked layers, it is their sum."""
        return tf.reduce_sum(LOG_SCALE_FACTOR * self.logs)

    def __call__(self, x: Tensor) -> Tensor:
        return (x + self.shift) * self.scale()

    def inverse(self, y: Tensor) -> Tensor:
        return y / self.scale() - self.shift


def _convolved(x: Tensor, kernel: Tensor) -> Tensor:
    if kernel.shape[0] == 1:
        return project(x, tf.reshape(kernel, kernel.shape[2:]))
    ring = _edge_ring(*x.shape[1:3]) * (np.arange(x.shape[3] + 1) == x.shape[3])
    return conv_from_few(tf.pad(x, [(0, 0), (1, 1), (1, 1), (0, 1)]) + ring, kernel)


class Conv(NamedTuple):
    """A 1x1 or an edge-marked 3x3 convolution, an actnorm, and a ReLU."""

    kernel: Tensor
    norm: Actnorm

    @classmethod
    def create(cls, size: int, inputs: int, outputs: int) -> Conv:
        return cls(
            weight("W", [size, size, inputs + (size > 1), outputs], normal(0.05)), Actnorm.create(outputs)
        )

    def __call__(self, x: Tensor) -> Tensor:
        # Folding the actnorm into the kernel saves two passes over the widest tensors of the model.
        scale = self.norm.scale()
        return tf.nn.relu(
            tf.nn.bias_add(_convolved(x, self.kernel * scale), tf.reshape(self.norm.shift * scale, [-1]))
        )

    def initialising(self, x: Tensor) -> tuple[Tensor, Actnorm]:
        plain = _convolved(x, self.kernel)
        norm = Actnorm.standardising(plain)
        return tf.nn.relu(norm(plain)), norm


class ZeroConv(NamedTuple):
    """An edge-marked 3x3 convolution with a bias and a scale, all starting at zero."""

    kernel: Tensor
    bias: Tensor
    logs: Tensor

    @classmethod
    def create(cls, inputs: int, outputs: int) -> ZeroConv:
        shapes = {"W": [3, 3, inputs + 1, outputs], "b": [1, 1, 1, outputs], "logs": [1, outputs]}
        return cls(*(weight(name, shape, 0.0) for name, shape in shapes.items()))

    def _finished(self, inner: Tensor | float, edge: Tensor, size: Sequence[int]) -> Tensor:
        marks = conv_from_few(_edge_ring(*size), edge)
        return (inner + (marks + self.bias)) * tf.exp(LOG_SCALE_FACTOR * self.logs)

    def of_zeros(self, height: int, width: int) -> Tensor:
        return self._finished(0.0, self.kernel[:, :, -1:], (height, width))

    def __call__(self, x: Tensor) -> Tensor:
        inner, edge = tf.split(self.kernel, [x.shape[3], 1], axis=2)
        return self._finished(conv_to_few(x, inner), edge, x.shape[1:3])


class ZeroLinear:
    def __init__(self, name: str, inputs: int, outputs: int) -> None:
        self._matrix = weight(f"{name}/W", [inputs, outputs], 0.0)
        self._bias = weight(f"{name}/b", [1, outputs], 0.0)
        self._scale = tf.exp(LOG_SCALE_FACTOR * weight(f"{name}/logs", [1, outputs], 0.0))

    def __call__(self, x: Tensor) -> Tensor:
        return (tf.matmul(x, self._matrix) + self._bias) * self._scale


class Reverse(NamedTuple):
    def log_det(self) -> float:
        return 0.0

    def __call__(self, x: Tensor) -> Tensor:
        return tf.reverse(x, [3])

    def inverse(self, y: Tensor) -> Tensor:
        return tf.reverse(y, [3])


def _constant(values: np.ndarray) -> Initial:
    return lambda *_: values


class Shuffle(NamedTuple):
    indices: Tensor
    indices_inverse: Tensor

    @classmethod
    def create(cls, channels: int) -> Shuffle:
        order = host_generator("shuffle").permutation(channels)
        return cls(
            *(
                weight(f"shuffle/{name}", [channels], _constant(values), trainable=False, dtype=tf.int32)
                for name, values in zip(cls._fields, (order, np.argsort(order)))
            )
        )

    def log_det(self) -> float:
        return 0.0

    def __call__(self, x: Tensor) -> Tensor:
        return tf.gather(x, self.indices, axis=3)

    def inverse(self, y: Tensor) -> Tensor:
        return tf.gather(y, self.indices_inverse, axis=3)


def _rotation(channels: int) -> np.ndarray:
    return np.linalg.qr(host_generator("invconv").standard_normal((channels, channels)))[0]


def _or_identity(usable: Tensor, matrices: Tensor) -> Tensor:
    return tf.where_v2(usable[..., None, None], matrices, np.eye(matrices.shape[-1]))


def _for_solvers(matrices: Tensor) -> Tensor:
    """Make the matrices finite float64. Solvers fail obscurely on a NaN, which the loss reports plainly."""
    return _or_identity(tf.reduce_all(tf.is_finite(matrices), [-2, -1]), tf.cast(matrices, tf.float64))


@tf.custom_gradient
def _log_abs_det(matrices: Tensor) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
    """Summed over a stack. The gradient is the inverse transpose, for which TensorFlow's own takes an SVD."""
    if current_style().compiled:  # XLA has no determinant
        logs = tf.reduce_sum(tf.log(tf.abs(tf.linalg.diag_part(tf.linalg.qr(matrices)[1]))), axis=-1)
    else:
        logs = tf.linalg.slogdet(matrices)[1]

    def gradient(arriving: Tensor) -> Tensor:
        return arriving * tf.linalg.inv(_or_identity(tf.is_finite(logs), matrices), adjoint=True)

    return tf.reduce_sum(logs), gradient


class InvertibleConv(NamedTuple):
    """The 1x1 convolution. Rows of the matrix are input channels."""

    matrix: Tensor

    @classmethod
    def create(cls, channels: int) -> InvertibleConv:
        return cls(weight("invconv/W", [channels, channels], _constant(_rotation(channels))))

    def log_det(self) -> Tensor:
        return tf.cast(_log_abs_det(_for_solvers(self.matrix)), tf.float32)

    def __call__(self, x: Tensor) -> Tensor:
        with styled(bfloat16=False):  # rounding the flow's own values would make it inexact
            return project(x, self.matrix)

    def inverse(self, y: Tensor) -> Tensor:
        return InvertibleConv(tf.cast(tf.linalg.inv(_for_solvers(self.matrix)), tf.float32))(y)


class LuConv(NamedTuple):
    """The 1x1 convolution as P L (U + diag(s)). Only the strict triangles of L and U count."""

    P: Tensor
    L: Tensor
    sign_S: Tensor
    log_S: Tensor
    U: Tensor

    @classmethod
    def create(cls, channels: int) -> LuConv:
        import scipy.linalg

        pivots, lower, upper = scipy.linalg.lu(_rotation(channels))
        starts = (pivots, lower, np.sign(np.diag(upper)), np.log(abs(np.diag(upper))), np.triu(upper, 1))
        return cls(
            *(
                weight(f"invconv/{name}", x.shape, _constant(x), trainable=name not in ("P", "sign_S"))
                for name, x in zip(cls._fields, starts)
            )
        )

    def _multiplied(self) -> InvertibleConv:
        pivots, lower, signs, logs, upper = (tf.cast(x, tf.float64) for x in self)
        below, scales = np.tri(signs.shape[0], k=-1), tf.linalg.diag(signs * tf.exp(logs))
        product = pivots @ (lower * below + np.eye(len(below))) @ (upper * below.T + scales)
        return InvertibleConv(tf.cast(product, tf.float32))

    def log_det(self) -> Tensor:
        return tf.cast(tf.reduce_sum(tf.cast(self.log_S, tf.float64)), tf.float32)

    def __call__(self, x: Tensor) -> Tensor:
        return self._multiplied()(x)

    def inverse(self, y: Tensor) -> Tensor:
        return self._multiplied().inverse(y)


# The invertible maps of the channels.
Mixing = Reverse | Shuffle | InvertibleConv | LuConv


class Gaussian:
    """`guard` is what joint Glow adds to its denominators."""

    def __init__(self, mean_and_log_scale: Sequence[Tensor], guard: float) -> None:
        (self._mean, self._log_scale), self._guard = mean_and_log_scale, guard

    def log_prob(self, z: Tensor) -> Tensor:
        squares = tf.square(z - self._mean) / (tf.exp(2 * self._log_scale) + self._guard)
        return -0.5 * tf.reduce_sum(math.log(2 * math.pi) + 2 * self._log_scale + squares, axis=[1, 2, 3])

    def standardise(self, z: Tensor) -> Tensor:
        return (z - self._mean) / (tf.exp(self._log_scale) + self._guard)

    def restore(self, eps: Tensor) -> Tensor:
        return self._mean + tf.exp(self._log_scale) * eps

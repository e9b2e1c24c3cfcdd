"""Glow's layers. Each makes its variables when it is constructed, and holds them as tensors.

A step can then be run again, or backwards, without going through variable scopes.
"""

from __future__ import annotations

import copy
import math
from typing import ClassVar, TypeVar

import numpy as np

from tf_gen.compat import Operation, Tensor, tf
from tf_gen.nn.layers import conv2d, conv2d_transpose, project
from tf_gen.nn.weights import Initial, glorot_uniform, host_generator, normal, weight

# Every log-scale is stored at a third of its value, which triples its learning rate.
LOG_SCALE_FACTOR = 3.0
LayerT = TypeVar("LayerT", bound="Layer")


class Layer:
    # The attributes that a call reads: tensors made from the variables, which gradients are taken against.
    READS: ClassVar[tuple[str, ...]] = ()

    @property
    def tensors(self) -> list[Tensor]:
        return [getattr(self, name) for name in self.READS]

    def detached(self: LayerT) -> LayerT:
        """A twin on copies of `tensors`. `tf.gradients` visits all that depends on its xs, so it needs these."""
        twin = copy.copy(self)
        for name, tensor in zip(self.READS, self.tensors):
            setattr(twin, name, tf.identity(tensor))
        return twin


def _parameter(name: str, shape: list[int], initial: float | Initial) -> Tensor:
    return tf.convert_to_tensor(weight(name, shape, initial))


def squeeze(x: Tensor) -> Tensor:
    """[H,W,C] to [H/2,W/2,4C], with the channel slowest. That is not the order of space_to_depth."""
    _, height, width, channels = x.shape
    blocks = tf.reshape(x, [-1, height // 2, 2, width // 2, 2, channels])
    return tf.reshape(tf.transpose(blocks, [0, 1, 3, 5, 2, 4]), [-1, height // 2, width // 2, 4 * channels])


def unsqueeze(x: Tensor) -> Tensor:
    _, height, width, channels = x.shape
    blocks = tf.reshape(x, [-1, height, width, channels // 4, 2, 2])
    return tf.reshape(tf.transpose(blocks, [0, 1, 4, 2, 5, 3]), [-1, 2 * height, 2 * width, channels // 4])


def even_and_odd(x: Tensor) -> list[Tensor]:
    return tf.unstack(tf.reshape(x, [-1, *x.shape[1:-1], x.shape[-1] // 2, 2]), axis=-1)


def _edge_ring(height: int, width: int) -> np.ndarray:
    """[1,H+2,W+2,1]: 1 on the padding, 0 inside. It is every 3x3 kernel's last input channel."""
    return np.pad(
        np.zeros((1, height, width, 1), np.float32), [(0, 0), (1, 1), (1, 1), (0, 0)], constant_values=1
    )


def _edge_response(kernel: Tensor, height: int, width: int) -> Tensor:
    return conv2d(_edge_ring(height, width), kernel, padding="VALID")


class Actnorm(Layer):
    """(x + shift) * scale, per channel. With `init`, the first batch through it sets both."""

    READS = ("shift", "scale")

    def __init__(self, channels: int, init: list[Operation] | None) -> None:
        names = ("actnorm_center/b", "actnorm_scale/logs")
        self._variables = [weight(name, [1, 1, 1, channels], glorot_uniform) for name in names]
        self.init = init
        if init is None:
            self._use(*map(tf.convert_to_tensor, self._variables))

    def _use(self, shift: Tensor, logs: Tensor) -> None:
        self.shift, self.log_scale = shift, LOG_SCALE_FACTOR * logs
        self.scale = tf.exp(self.log_scale)

    def __call__(self, x: Tensor) -> Tensor:
        if self.init is not None:
            mean, variance = tf.nn.moments(x, [0, 1, 2], keep_dims=True)
            values = -mean, -tf.log(tf.sqrt(variance) + 1e-6) / LOG_SCALE_FACTOR
            self.init += [v.assign(value, read_value=False) for v, value in zip(self._variables, values)]
            self._use(*values)
        return (x + self.shift) * self.scale

    def inverse(self, y: Tensor) -> Tensor:
        return y / self.scale - self.shift


class Conv(Layer):
    """A 1x1 or an edge-marked 3x3 convolution, an actnorm, and a ReLU."""

    READS = ("_kernel", "_bias")

    def __init__(self, size: int, inputs: int, outputs: int, init: list[Operation] | None) -> None:
        kernel = _parameter("W", [size, size, inputs + (size > 1), outputs], normal(0.05))
        self._norm = Actnorm(outputs, init)
        if init is None:
            # Folding the actnorm into the kernel saves two passes over the widest tensors of the model.
            kernel *= self._norm.scale
            self._bias = tf.reshape(self._norm.shift * self._norm.scale, [outputs])
        self._kernel = kernel if size > 1 else tf.reshape(kernel, [inputs, outputs])

    def __call__(self, x: Tensor) -> Tensor:
        if len(self._kernel.shape) == 2:
            y = project(x, self._kernel)
        else:
            ring = _edge_ring(*x.shape[1:3]) * (np.arange(x.shape[3] + 1) == x.shape[3])
            y = conv2d(tf.pad(x, [(0, 0), (1, 1), (1, 1), (0, 1)]) + ring, self._kernel, padding="VALID")
        return tf.nn.relu(tf.nn.bias_add(y, self._bias) if self._norm.init is None else self._norm(y))


class ZeroConv(Layer):
    """An edge-marked 3x3 convolution with a bias and a scale, all starting at zero."""

    READS = ("_flipped", "_edge", "_bias", "_scale")

    def __init__(self, inputs: int, outputs: int) -> None:
        kernel = _parameter("W", [3, 3, inputs + 1, outputs], 0.0)
        self._bias = _parameter("b", [1, 1, 1, outputs], 0.0)
        self._scale = tf.exp(LOG_SCALE_FACTOR * _parameter("logs", [1, outputs], 0.0))
        inner, self._edge = tf.split(kernel, [inputs, 1], axis=2)
        self._flipped = tf.transpose(tf.reverse(inner, [0, 1]), [0, 1, 3, 2])

    def of_zeros(self, height: int, width: int) -> Tensor:
        return (_edge_response(self._edge, height, width) + self._bias) * self._scale

    def __call__(self, x: Tensor) -> Tensor:
        # The same sums as a convolution. With few outputs, this order of them is five times faster on a CPU.
        return conv2d_transpose(x, self._flipped) * self._scale + self.of_zeros(*x.shape[1:3])


class ZeroLinear:
    def __init__(self, name: str, inputs: int, outputs: int) -> None:
        self._matrix = _parameter(f"{name}/W", [inputs, outputs], 0.0)
        self._bias = _parameter(f"{name}/b", [1, outputs], 0.0)
        self._scale = tf.exp(LOG_SCALE_FACTOR * _parameter(f"{name}/logs", [1, outputs], 0.0))

    def __call__(self, x: Tensor) -> Tensor:
        return (tf.matmul(x, self._matrix) + self._bias) * self._scale


class Mixing(Layer):
    """An invertible map of the channels. This one reverses them."""

    # Per pixel.
    log_det: Tensor | float = 0.0

    def __call__(self, x: Tensor) -> Tensor:
        return tf.reverse(x, [3])

    def inverse(self, y: Tensor) -> Tensor:
        return tf.reverse(y, [3])


def _constant(values: np.ndarray) -> Initial:
    return lambda *_: values


class Shuffle(Mixing):
    def __init__(self, channels: int) -> None:
        order = host_generator("shuffle").permutation(channels)
        self._indices, self._inverse = (
            weight(f"shuffle/{name}", [channels], _constant(values), trainable=False, dtype=tf.int32)
            for name, values in (("indices", order), ("indices_inverse", np.argsort(order)))
        )

    def __call__(self, x: Tensor) -> Tensor:
        return tf.gather(x, tf.convert_to_tensor(self._indices), axis=3)

    def inverse(self, y: Tensor) -> Tensor:
        return tf.gather(y, tf.convert_to_tensor(self._inverse), axis=3)


def _rotation(channels: int) -> np.ndarray:
    return np.linalg.qr(host_generator("invconv").standard_normal((channels, channels)))[0]


def _finite_or_identity(matrix: Tensor) -> Tensor:
    """TensorFlow's solvers raise an obscure error on a NaN. The loss, which is NaN too, reports it plainly."""
    finite = tf.reduce_all(tf.is_finite(matrix))
    return tf.where_v2(finite, matrix, np.eye(matrix.shape[0], dtype=matrix.dtype.as_numpy_dtype))


class InvertibleConv(Mixing):
    """The 1x1 convolution. Rows of the matrix are input channels."""

    READS = ("_matrix",)

    def __init__(self, channels: int) -> None:
        self._matrix = _parameter("invconv/W", [channels, channels], _constant(_rotation(channels)))
        determinant = tf.linalg.det(tf.cast(_finite_or_identity(self._matrix), tf.float64))
        self.log_det = tf.cast(tf.log(tf.abs(determinant)), tf.float32)

    def __call__(self, x: Tensor) -> Tensor:
        return project(x, self._matrix)

    def inverse(self, y: Tensor) -> Tensor:
        return project(
            y, tf.cast(tf.linalg.inv(tf.cast(_finite_or_identity(self._matrix), tf.float64)), tf.float32)
        )


class LuConv(InvertibleConv):
    """The 1x1 convolution as P L (U + diag(s)). Only the strict triangles of L and U count."""

    def __init__(self, channels: int) -> None:
        import scipy.linalg

        pivots, lower, upper = scipy.linalg.lu(_rotation(channels))
        diagonal, stored = np.diag(upper), {}
        starts = {"P": pivots, "L": lower, "sign_S": np.sign(diagonal), "log_S": np.log(abs(diagonal))}
        for name, start in {**starts, "U": np.triu(upper, 1)}.items():
            trainable = name not in ("P", "sign_S")
            variable = weight(f"invconv/{name}", start.shape, _constant(start), trainable=trainable)
            stored[name] = tf.cast(variable, tf.float64)
        below = np.tri(channels, k=-1)
        scales = tf.linalg.diag(stored["sign_S"] * tf.exp(stored["log_S"]))
        product = stored["P"] @ (stored["L"] * below + np.eye(channels)) @ (stored["U"] * below.T + scales)
        self._matrix = tf.cast(product, tf.float32)
        self.log_det = tf.cast(tf.reduce_sum(stored["log_S"]), tf.float32)


class Gaussian:
    """`guard` is what joint Glow adds to its denominators."""

    def __init__(self, mean: Tensor, log_scale: Tensor, guard: float) -> None:
        self._mean, self._log_scale, self._guard = mean, log_scale, guard

    def log_prob(self, z: Tensor) -> Tensor:
        squares = tf.square(z - self._mean) / (tf.exp(2 * self._log_scale) + self._guard)
        return -0.5 * tf.reduce_sum(math.log(2 * math.pi) + 2 * self._log_scale + squares, axis=[1, 2, 3])

    def standardise(self, z: Tensor) -> Tensor:
        return (z - self._mean) / (tf.exp(self._log_scale) + self._guard)

    def restore(self, eps: Tensor) -> Tensor:
        return self._mean + tf.exp(self._log_scale) * eps

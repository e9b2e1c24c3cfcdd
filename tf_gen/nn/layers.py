"""Small stateless pieces that several families use. Channels are always the last axis."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable

from tf_gen.compat import Tensor, tf
from tf_gen.nn.fast.gradients import elu


def concat_elu(x: Tensor) -> Tensor:
    return elu(tf.concat([x, -x], axis=-1))


NONLINEARITIES: dict[str, Callable[[Tensor], Tensor]] = {
    "concat_elu": concat_elu,
    "elu": elu,
    "relu": tf.nn.relu,
    "tanh": tf.tanh,
    "sigmoid": tf.sigmoid,
}


def gate(x: Tensor) -> Tensor:
    """The first half of the channels, times the sigmoid of the second half."""
    value, opening = tf.split(x, 2, axis=-1)
    return value * tf.sigmoid(opening)


def as_condition(labels: Tensor, classes: int) -> Tensor:
    """float32 [N, classes]. Class numbers become one-hot rows, and vectors stay as they are."""
    labels = tf.convert_to_tensor(labels)
    return labels if labels.dtype.is_floating else tf.one_hot(labels, classes)


def diagonal(matrix: Tensor) -> Tensor:
    """Replace `tf.linalg.diag_part`, which waits for the GPU to send a padding value, as does its gradient."""
    rows, columns = tf.unstack(tf.shape(matrix), 2)
    return tf.reshape(matrix, [-1])[: tf.minimum(rows, columns) * (columns + 1) : columns + 1]


def to_signed_unit(images: Tensor) -> Tensor:
    """Pixel values 0..255 as float32 in [-1, 1]."""
    return (tf.cast(images, tf.float32) - 127.5) / 127.5


class Numbering:
    """Numbers the uses of each name: `dropout_0`, `dropout_1`; in a path, `dense_0/V`, `dense_1/V`."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()

    def __call__(self, name: str) -> str:
        self._counts[name] += 1
        layer, slash, rest = name.partition("/")
        return f"{layer}_{self._counts[name] - 1}{slash}{rest}"

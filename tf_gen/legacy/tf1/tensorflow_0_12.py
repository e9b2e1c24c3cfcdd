"""The names and argument orders that TensorFlow 1.0 changed. A call in either style is recognised by its arguments."""

from __future__ import annotations

import functools
from collections.abc import Callable
from numbers import Integral

import numpy as np

from tf_gen.compat import Tensor, tf

__all__ = [
    *("batch_matmul", "complex_abs", "concat", "concat_v2", "inv", "list_diff", "listdiff", "mul", "neg"),
    *("pack", "reverse", "select", "split", "split_v", "sub", "unpack"),
]

mul, sub, neg, inv, complex_abs = tf.multiply, tf.subtract, tf.negative, tf.reciprocal, tf.abs
pack, unpack, select, concat_v2, split_v = tf.stack, tf.unstack, tf.where, tf.concat, tf.split
list_diff = listdiff = tf.setdiff1d


def batch_matmul(
    x: Tensor, y: Tensor, adj_x: bool = False, adj_y: bool = False, name: str | None = None
) -> Tensor:
    return tf.matmul(x, y, adjoint_a=bool(adj_x), adjoint_b=bool(adj_y), name=name)


def _in_either_order(
    function: Callable[..., Tensor], old_order: dict[str, str], is_old: Callable[..., bool]
) -> Callable[..., Tensor]:
    """Let a function take its arguments in either order. `old_order` maps the old parameters to today's."""

    @functools.wraps(function)
    def call(*arguments: object, **keywords: object) -> Tensor:
        if arguments and is_old(*arguments):
            keywords, arguments = {**dict(zip(old_order, arguments)), **keywords}, ()
        return function(*arguments, **{old_order.get(key, key): value for key, value in keywords.items()})

    return call


def _axis_is_first(first: Tensor, *others: object) -> bool:
    return isinstance(first, Integral) or (tf.is_tensor(first) and first.shape.ndims == 0)


concat = _in_either_order(
    tf.concat, {"concat_dim": "axis", "values": "values", "name": "name"}, _axis_is_first
)
split = _in_either_order(
    tf.split,
    {"split_dim": "axis", "num_split": "num_or_size_splits", "value": "value", "name": "name"},
    _axis_is_first,
)


def reverse(
    tensor: Tensor, axis: Tensor | None = None, name: str | None = None, dims: Tensor | None = None
) -> Tensor:
    """`tf.reverse`, which also takes a boolean for each axis, as it once did."""
    axis = dims if axis is None else axis
    if isinstance(axis, list | tuple) and axis and all(isinstance(x, bool) for x in axis):
        axis = np.flatnonzero(axis)
    return tf.reverse(tensor, axis, name)


def amend_submodules() -> None:
    # TensorFlow 1 refused these without keywords. Today it would take 0.12's logits for the labels, in silence.
    for name, labels in (("sigmoid", "targets"), ("softmax", "labels"), ("sparse_softmax", "labels")):
        name += "_cross_entropy_with_logits"
        old_order = {"logits": "logits", labels: "labels"}
        old_order |= {"dim": "dim", "name": "name"} if name.startswith("softmax") else {"name": "name"}
        setattr(tf.nn, name, _in_either_order(getattr(tf.nn, name), old_order, lambda *_: True))
    tf.image.per_image_whitening = tf.image.per_image_standardization
    tf.train.SummaryWriter = tf.summary.FileWriter

"""Creating weights. An initial value depends on the graph's seed and the weight's name alone."""

from __future__ import annotations

import math
import secrets
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tf_gen.compat import Tensor, Variable, tf
from tf_gen.nn.graphs import table
from tf_gen.nn.randomness import Randomness
from tf_gen.nn.style import current_style

# Takes the source of randomness and the shape; gives a tensor or an array.
Initial = Callable[[Randomness, Sequence[int]], Tensor]


def normal(deviation: float) -> Initial:
    return lambda random, shape: deviation * random.normal("initial", shape)


def truncated_normal(deviation: float) -> Initial:
    return lambda random, shape: deviation * random.truncated_normal("initial", shape)


def uniform(limit: float) -> Initial:
    return lambda random, shape: random.uniform("initial", shape, -limit, limit)


def glorot_uniform(random: Randomness, shape: Sequence[int]) -> Tensor:
    fan_sum = math.prod(shape[:-2]) * (shape[-2] + shape[-1])
    return uniform(math.sqrt(6 / fan_sum))(random, shape)


def _graph_key() -> int:
    seed = tf.get_default_graph().seed
    return secrets.randbits(62) if seed is None else int(seed)


def host_generator(name: str) -> np.random.Generator:
    """Make a generator for initial values that NumPy computes, keyed by the graph's seed and a name."""
    return np.random.default_rng([_graph_key(), *f"{tf.get_variable_scope().name}/{name}".encode()])


def template(name: str) -> Callable[..., Any]:
    """The graph's one `make_template` for the scope `name`. It calls a function, its first argument, with the rest.

    The first call creates the scope's variables. Later ones, from any tower, can only reuse them.
    """
    templates, key = table(tf.get_default_graph(), "templates"), (tf.get_variable_scope().name, name)
    if key not in templates:
        templates[key] = tf.make_template(name, lambda function, *rest: function(*rest), unique_name_=name)
    return templates[key]


def weight(
    name: str,
    shape: Sequence[int],
    initial: float | Initial,
    *,
    trainable: bool = True,
    dtype: Tensor = tf.float32,
) -> Variable:
    """`get_variable`, in the current variable scope."""
    random = Randomness(_graph_key(), f"{tf.get_variable_scope().name}/{name}/")

    def initializer(*_: object, **__: object) -> Tensor:
        if current_style().restored:
            return tf.placeholder(dtype, shape)
        if callable(initial):
            return tf.convert_to_tensor(initial(random, list(shape)), dtype)
        return tf.constant(initial, dtype, list(shape))

    return tf.get_variable(name, shape, dtype, initializer, trainable=trainable, use_resource=True)

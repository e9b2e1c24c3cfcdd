"""Stateless randomness in the graph: a draw is a pure function of a key and the name of its site.

So a resumed run repeats exactly, and a recomputed activation equals the first.
"""

from __future__ import annotations

import zlib
from collections.abc import Sequence
from typing import Any

from tf_gen.compat import Tensor, tf
from tf_gen.nn.fast import philox
from tf_gen.nn.style import current_style

Shape = Sequence[int | Tensor] | Tensor


class Randomness:
    """The draws under one int64 scalar `key`. Two draws with the same site are equal."""

    def __init__(self, key: Tensor | int, scope: str = "") -> None:
        self.key = key
        self._scope = scope

    @classmethod
    def fresh(cls) -> Randomness:
        """A new key in every evaluation, from the graph's own seed: for layers on a user's graph."""
        return cls(tf.random_uniform([], 0, 2**62, tf.int64))

    def within(self, scope: str) -> Randomness:
        """Independent draws, for a network that is applied more than once in a tower."""
        return Randomness(self.key, f"{self._scope}{scope}/")

    def seed(self, site: str) -> Tensor:
        """The `seed` argument of TensorFlow's stateless operations, and of `dropout`."""
        code = zlib.crc32((self._scope + site).encode())
        if isinstance(self.key, int):
            return tf.constant([self.key, code], tf.int64)
        return tf.stack([self.key, tf.constant(code, tf.int64)])

    def _draw(self, operation: Any, site: str, **arguments: Any) -> Tensor:
        # These operations read their seed on the host, which would wait for one that was made on a GPU.
        with tf.device("/cpu:0"):
            seed = self.seed(site)
        return operation(seed=seed, **arguments)

    def uniform(self, site: str, shape: Shape, low: float = 0.0, high: float = 1.0) -> Tensor:
        if current_style().compiled:
            unit = philox.uniform(shape, self.seed(site))
        else:
            unit = self._draw(tf.raw_ops.StatelessRandomUniform, site, shape=shape)
        return unit if (low, high) == (0.0, 1.0) else low + (high - low) * unit

    def normal(self, site: str, shape: Shape) -> Tensor:
        return self._draw(tf.raw_ops.StatelessRandomNormal, site, shape=shape)

    def truncated_normal(self, site: str, shape: Shape) -> Tensor:
        return self._draw(tf.raw_ops.StatelessTruncatedNormal, site, shape=shape)

    def integers(self, site: str, shape: Shape, high: int) -> Tensor:
        """int32 values in [0, high)."""
        return self._draw(tf.raw_ops.StatelessRandomUniformInt, site, shape=shape, minval=0, maxval=high)

    def dropout(self, site: str, x: Tensor, rate: float | Tensor) -> Tensor:
        return dropout(x, rate, self.seed(site))


def dropout(x: Tensor, rate: float | Tensor, seed: Tensor) -> Tensor:
    if isinstance(rate, int | float) and rate == 0:
        return x
    shape = x.shape if x.shape.is_fully_defined() else tf.shape(x)
    # Otherwise every mask of the network would be drawn at the start of a pass, and held until needed.
    with tf.control_dependencies([x]):
        kept = philox.uniform(shape, seed) >= rate
    return x * (tf.cast(kept, x.dtype) * tf.cast(1.0 / (1.0 - rate), x.dtype))

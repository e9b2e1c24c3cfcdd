"""The values of `StatelessRandomUniform`, bit for bit, from a seed that stays on its device.

That operation reads its seed on the host, and XLA has no kernel for it with a seed of 64 bits.
"""

from __future__ import annotations

from typing import Any

from tf_gen.compat import Tensor, tf
from tf_gen.nn.style import current_style

_PHILOX = 1
# TensorFlow turns a seed into a generator's key and counter by one draw under this key.
_SCRAMBLING_KEY = 0x02461E29_3EC8F720
_MANTISSAS = 1 << 23


def _generator(key: Tensor, counter: Tensor) -> dict[str, Any]:
    return {"key": tf.bitcast(key, tf.uint64), "counter": tf.bitcast(counter, tf.uint64), "alg": _PHILOX}


def uniform(shape: Any, seed: Tensor) -> Tensor:
    bits = tf.raw_ops.StatelessRandomUniformFullIntV2
    scrambler = _generator(tf.constant([_SCRAMBLING_KEY], tf.int64), seed)
    words = bits(shape=[2], dtype=tf.int64, **scrambler)
    # The first word is the key, and the second is the counter's high half. A GPU has no Split for int64.
    generator = _generator(words[:1], words * tf.constant([0, 1], tf.int64))
    if not current_style().compiled:
        return tf.raw_ops.StatelessRandomUniformV2(shape=shape, **generator)
    # XLA would make each float from the high bits of its word, where TensorFlow takes the low ones.
    low = tf.bitwise.bitwise_and(bits(shape=shape, dtype=tf.uint32, **generator), _MANTISSAS - 1)
    return tf.cast(low, tf.float32) * (1 / _MANTISSAS)

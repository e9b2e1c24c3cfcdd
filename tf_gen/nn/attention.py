"""One head of strictly causal attention over pixels in raster order (PixelSNAIL)."""

from __future__ import annotations

import math

import numpy as np

from tf_gen.compat import Tensor, tf


def attention_weights(scores: Tensor, visible: Tensor, key_size: int) -> Tensor:
    """A softmax over the visible entries of the last axis. With none visible, all weights are 0."""
    scores -= 1e10 * (1 - visible)
    exponentials = visible * tf.exp((scores - tf.reduce_max(scores, -1, keepdims=True)) / math.sqrt(key_size))
    # The 1e-6 is the original's; its checkpoints were trained with it.
    return exponentials / (tf.reduce_sum(exponentials, -1, keepdims=True) + 1e-6)


def last_pixels(height: int, width: int, pooling: int) -> np.ndarray:
    """The raster index of each pooled cell's last pixel. A cell is visible only after that pixel."""
    rows, columns = (np.minimum(np.arange(0, size, pooling) + pooling, size) - 1 for size in (height, width))
    return (rows[:, None] * width + columns).ravel().astype(np.int32)


def causal_attention(query: Tensor, key: Tensor, value: Tensor, pooling: int) -> Tensor:
    """All are [N,H,W,C]. The key and the value are max-pooled; the query is not."""
    _, height, width, key_size = query.shape
    if pooling > 1:
        key, value = (tf.nn.max_pool2d(x, pooling, pooling, "SAME") for x in (key, value))
    queries, keys, values = (
        tf.reshape(x, [-1, x.shape[1] * x.shape[2], x.shape[3]]) for x in (query, key, value)
    )
    visible = tf.cast(tf.range(height * width)[:, None] > last_pixels(height, width, pooling), tf.float32)
    weights = attention_weights(tf.matmul(queries, keys, transpose_b=True), visible, key_size)
    return tf.reshape(tf.matmul(weights, values), [-1, height, width, value.shape[-1]])

"""The operations that an autoregressive network is described in, and their plain implementation.

A network is a function of a `CausalOps` and an image. Under `WholeImage` it computes every pixel at once;
under `nn.raster.Recorder` the same function becomes a cached sampler. It must therefore touch its
feature maps only through these operations, `+`, `-`, `*` and `.shape`.
"""

from __future__ import annotations

import enum
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias

from tf_gen.compat import Tensor, tf
from tf_gen.nn.attention import causal_attention
from tf_gen.nn.fast.products import conv2d, conv2d_transpose
from tf_gen.nn.style import current_style

# [N,H,W,C]: a tensor, or a recorded node.
FeatureMap: TypeAlias = Any


class Reach(enum.Enum):
    """Which columns a kernel covers. Its rows always end at the current one."""

    CENTRED = "down-shifted"
    LEFT = "down-right-shifted"

    def padding(self, width: int) -> tuple[int, int]:
        return ((width - 1) // 2,) * 2 if self is Reach.CENTRED else (width - 1, 0)


class CausalOps(Protocol):
    def map(self, function: Callable[..., Tensor], *maps: FeatureMap, channels: int = 0) -> FeatureMap:
        """Apply a function of the last axis alone; its tensors have any leading axes.

        `channels` is the width of the result, if that differs from the first input's.
        """

    def given(self, tensor: Tensor) -> FeatureMap:
        """A map that does not depend on the image: [N,H,W,C], or [N,1,1,C] for all pixels alike."""

    def down(self, x: FeatureMap) -> FeatureMap:
        """Move one row down; zeros enter."""

    def right(self, x: FeatureMap) -> FeatureMap:
        """Move one column right; zeros enter."""

    def conv(self, x: FeatureMap, kernel: Tensor, bias: Tensor, reach: Reach, stride: int = 1) -> FeatureMap:
        """The kernel is [kh, kw, in, out]."""

    def upsample(self, x: FeatureMap, kernel: Tensor, bias: Tensor, reach: Reach) -> FeatureMap:
        """A transposed convolution of stride 2, cropped to twice the size. The kernel is [2, kw, out, in]."""

    def attend(self, query: FeatureMap, key: FeatureMap, value: FeatureMap, pooling: int = 1) -> FeatureMap:
        """Attention to the earlier pixels; with a `pooling` of 2, to the 2x2 cells that are complete."""


def spread(x: Tensor, kernel: Tensor) -> Tensor:
    """The transposed convolution of stride 2, uncropped: (2H + kh - 1) by (2W + kw - 1)."""
    return conv2d_transpose(x, kernel, 2, "VALID")


def _within(x: Tensor, axis: int, before: int, after: int) -> Tensor:
    """Cut both ends off an axis. On a CPU, the gradient of a split is much faster than that of a slice."""
    if not current_style().products:
        return x[(slice(None),) * axis + (slice(before, x.shape[axis] - after),)]
    return tf.split(x, [before, x.shape[axis] - before - after, after], axis)[1]


def crop_spread(y: Tensor, kernel_size: tuple[int, int], reach: Reach) -> Tensor:
    taps_down, taps_across = kernel_size
    first = reach.padding(taps_across)[1]
    return _within(_within(y, 1, 0, taps_down - 1), 2, first, taps_across - 1 - first)


@dataclass(frozen=True)
class WholeImage:
    """`CausalOps` on tensors."""

    def map(self, function: Callable[..., Tensor], *maps: Tensor, channels: int = 0) -> Tensor:
        return function(*maps)

    def given(self, tensor: Tensor) -> Tensor:
        return tensor

    def down(self, x: Tensor) -> Tensor:
        return tf.pad(_within(x, 1, 0, 1), [[0, 0], [1, 0], [0, 0], [0, 0]])

    def right(self, x: Tensor) -> Tensor:
        return tf.pad(_within(x, 2, 0, 1), [[0, 0], [0, 0], [1, 0], [0, 0]])

    def conv(self, x: Tensor, kernel: Tensor, bias: Tensor, reach: Reach, stride: int = 1) -> Tensor:
        padding = [(0, 0), (kernel.shape[0] - 1, 0), reach.padding(kernel.shape[1]), (0, 0)]
        return tf.nn.bias_add(conv2d(tf.pad(x, padding), kernel, stride, "VALID"), bias)

    def upsample(self, x: Tensor, kernel: Tensor, bias: Tensor, reach: Reach) -> Tensor:
        return tf.nn.bias_add(crop_spread(spread(x, kernel), kernel.shape[:2], reach), bias)

    def attend(self, query: Tensor, key: Tensor, value: Tensor, pooling: int = 1) -> Tensor:
        return causal_attention(query, key, value, pooling)

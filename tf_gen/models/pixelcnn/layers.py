"""The gated residual block, and the weight-normalised layers that it is made of."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tf_gen.compat import Operation, Tensor, Variable, tf
from tf_gen.nn.causal import CausalOps, FeatureMap, Reach, WholeImage, crop_spread, spread
from tf_gen.nn.fast.blocks import block
from tf_gen.nn.fast.products import project
from tf_gen.nn.layers import NONLINEARITIES, Numbering, gate
from tf_gen.nn.randomness import Randomness, dropout
from tf_gen.nn.streams import KERNEL_SIZE
from tf_gen.nn.weights import Initial, normal, weight

INITIAL_DEVIATION = 0.05
# The layers that close a residual branch start small.
BRANCH_SCALE = 0.1


def gated_resnet(layers: Layers, x: FeatureMap, reach: Reach | None, side: FeatureMap | None) -> FeatureMap:
    """The gated residual block of Salimans et al. (2017). `side` is the other stream, or a skip connection."""
    _, height, width, channels = x.shape
    hidden = layers.conv(layers.activate(x), channels, reach)
    if side is not None:
        hidden += layers.dense(layers.activate(side), channels)
    assert hidden.shape[1:] == (height, width, channels)
    hidden = layers.dropout(layers.activate(hidden))
    hidden = layers.conditioned(layers.conv(hidden, 2 * channels, reach, init_scale=BRANCH_SCALE))
    assert hidden.shape[1:] == (height, width, 2 * channels)
    return x + layers.gate(hidden)


@dataclass
class DataInit:
    """Asks a pass to set each layer's g and b from its input, so that its output starts standardised."""

    # 1e-8 in the original's code of 2016, on which PixelSNAIL and dual learning build.
    conv_epsilon: float = 1e-10
    assignments: list[Operation] = field(default_factory=list)


@dataclass(frozen=True)
class Pass:
    """How one pass through a network is made."""

    ops: CausalOps = field(default_factory=WholeImage)
    # [N, classes], for a conditional model.
    condition: Tensor | None = None
    random: Randomness | None = None
    dropout_p: float | Tensor = 0.0
    init: DataInit | None = None
    # What stands in for each variable: itself, or its average.
    read: Callable[[Variable], Tensor] = tf.convert_to_tensor


class _Need(NamedTuple):
    """A weight, or with no initial value a dropout's seed."""

    name: str
    shape: tuple[int, ...]
    initial: float | Initial | None
    dtype: Any = tf.float32


class _Shared(NamedTuple):
    """What all the layers of a pass read."""

    ops: CausalOps
    nonlinearity: str
    block: Callable[..., FeatureMap]
    condition: Tensor | None
    dropout_p: float | Tensor
    # `DataInit.conv_epsilon`, in such a pass.
    init_epsilon: float | None


class Layers:
    """Each call creates the next layer's weights, with the original's names, and applies the layer."""

    def __init__(self, supply: Callable[[_Need], Tensor], shared: _Shared) -> None:
        self.ops, self._supply, self._shared = shared.ops, supply, shared
        # For each weight so far, the value that a data-dependent init gives it, or None.
        self.starts: list[Tensor | None] = []

    def weight(self, name: str, shape: Sequence[int], initial: float | Initial) -> Tensor:
        """A trained weight. Those of one name are numbered: `scale_0`, `scale_1`, or `dense_0/V`, `dense_1/V`."""
        self.starts.append(None)
        return self._supply(_Need(name, tuple(shape), initial))

    def _normed(
        self, kind: str, shape: list[int], init_scale: float, apply: Callable[..., Any], out_axis: int = -1
    ) -> FeatureMap:
        """A weight-normalised layer. `apply` takes the kernel and the bias."""
        direction, rank = self.weight(f"{kind}/V", shape, normal(INITIAL_DEVIATION)), len(shape)
        gain = self.weight(f"{kind}/g", [shape[out_axis]], 1.0)
        bias = self.weight(f"{kind}/b", [shape[out_axis]], 0.0)
        squares = tf.reduce_sum(tf.square(direction), [x for x in range(rank) if x != out_axis % rank])
        scale = tf.rsqrt(squares if rank == 2 else tf.maximum(squares, 1e-12))

        def kernel(factors: Tensor) -> Tensor:
            return direction * (factors if out_axis == -1 else factors[:, None])

        if self._shared.init_epsilon is None:
            return apply(kernel(scale * gain), bias)
        plain = apply(kernel(scale), tf.zeros(bias.shape))
        mean, variance = tf.nn.moments(plain, [0, 1, 2])
        gain = init_scale * tf.rsqrt(variance + (1e-10 if rank == 2 else self._shared.init_epsilon))
        self.starts[-2:] = gain, -mean * gain
        return (plain - mean) * gain

    def dense(self, x: FeatureMap, channels: int, init_scale: float = 1.0, name: str = "dense") -> FeatureMap:
        """The same dense layer at every pixel. Its output starts with a deviation of `init_scale`."""

        def apply(kernel: Tensor, bias: Tensor) -> FeatureMap:
            return self.ops.map(lambda t: tf.nn.bias_add(project(t, kernel), bias), x, channels=channels)

        return self._normed(name, [x.shape[-1], channels], init_scale, apply)

    def conv(
        self,
        x: FeatureMap,
        channels: int,
        reach: Reach | None,
        *,
        size: tuple[int, int] | None = None,
        stride: int = 1,
        init_scale: float = 1.0,
        name: str | None = None,
    ) -> FeatureMap:
        """A shifted convolution, by default of its stream's size. With no `reach`, a dense layer.

        A layer with a `name` of its own is numbered apart, so the other layers keep the original's names.
        """
        if reach is None:
            return self.dense(x, channels, init_scale, name or "dense")
        shape = [*(size or KERNEL_SIZE[reach]), x.shape[-1], channels]
        return self._normed(
            name or "conv2d", shape, init_scale, lambda k, b: self.ops.conv(x, k, b, reach, stride)
        )

    def upsample(self, x: FeatureMap, reach: Reach) -> FeatureMap:
        shape = [*KERNEL_SIZE[reach], x.shape[-1], x.shape[-1]]
        if self._shared.init_epsilon is None:
            return self._normed("deconv2d", shape, 1.0, lambda k, b: self.ops.upsample(x, k, b, reach), 2)
        # The original takes its statistics before the crop.
        uncropped = self._normed("deconv2d", shape, 1.0, lambda kernel, _: spread(x, kernel), 2)
        return crop_spread(uncropped, KERNEL_SIZE[reach], reach)

    def activate(self, x: FeatureMap, nonlinearity: str | None = None) -> FeatureMap:
        """Apply a nonlinearity, by default that of --resnet_nonlinearity."""
        name = nonlinearity or self._shared.nonlinearity
        return self.ops.map(NONLINEARITIES[name], x, channels=x.shape[-1] * (1 + (name == "concat_elu")))

    def gate(self, x: FeatureMap) -> FeatureMap:
        """The first half of the channels, times the sigmoid of the second half."""
        return self.ops.map(gate, x, channels=x.shape[-1] // 2)

    def dropout(self, x: FeatureMap) -> FeatureMap:
        """Drop values at the rate of --dropout_p, in training only."""
        rate = self._shared.dropout_p
        if not tf.is_tensor(rate) and rate == 0:
            return x
        return dropout(x, rate, self._supply(_Need("dropout", (2,), None, tf.int64)))

    def conditioned(self, x: FeatureMap) -> FeatureMap:
        """In a conditional model, add to x a learnt vector for each image's class."""
        if (condition := self._shared.condition) is None:
            return x
        shape = [condition.shape[-1], x.shape[-1]]
        table = self.weight("conditional_weights/hw", shape, normal(INITIAL_DEVIATION))
        return x + self.ops.given(tf.matmul(condition, table)[:, None, None])

    def gated(self, x: FeatureMap, reach: Reach | None, side: FeatureMap | None = None) -> FeatureMap:
        """The network's residual block."""
        differentiable = self._shared.init_epsilon is None
        y, starts = block(
            _apply, self._shared, x, reach, side, supply=self._supply, differentiable=differentiable
        )
        assert y.shape[1:] == x.shape[1:], (
            f"A block must keep its input's shape {x.shape}, not give {y.shape}."
        )
        self.starts += starts
        return y


def _apply(supply: Callable[[_Need], Tensor], shared: _Shared, *arguments: Any) -> tuple[FeatureMap, list]:
    layers = Layers(supply, shared)
    return shared.block(layers, *arguments), layers.starts


@contextmanager
def layers_of(how: Pass, nonlinearity: str, residual: Callable[..., Any] = gated_resnet) -> Iterator[Layers]:
    """The layers of one pass, with their variables in the current scope."""
    numbered, variables = Numbering(), []

    def supply(need: _Need) -> Tensor:
        if need.initial is None:
            assert how.random is not None
            return how.random.seed(numbered(need.name))
        variables.append(weight(numbered(need.name), need.shape, need.initial))
        return how.read(variables[-1])

    rate, epsilon = how.dropout_p if how.random else 0.0, how.init.conv_epsilon if how.init else None
    layers = Layers(supply, _Shared(how.ops, nonlinearity, residual, how.condition, rate, epsilon))
    yield layers
    if how.init:
        starts = zip(variables, layers.starts)
        how.init.assignments += [
            x.assign(start, read_value=False) for x, start in starts if start is not None
        ]

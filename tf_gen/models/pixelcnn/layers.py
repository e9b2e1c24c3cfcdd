"""The gated residual block, and the weight-normalised layers that it is made of."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tf_gen.compat import Operation, Tensor, Variable, tf
from tf_gen.errors import SettingError
from tf_gen.nn.causal import CausalOps, FeatureMap, Reach, WholeImage, crop_spread, spread
from tf_gen.nn.fast.products import project
from tf_gen.nn.layers import NONLINEARITIES, gate
from tf_gen.nn.numbered_weights import NumberedWeights, numbered_weights
from tf_gen.nn.randomness import Randomness, dropout
from tf_gen.nn.streams import KERNEL_SIZE
from tf_gen.nn.weights import Initial, normal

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
    """The data-dependent init, which sets each layer's g and b so that its output starts standardised."""

    # 1e-8 in the original's code of 2016, on which PixelSNAIL and dual learning build.
    conv_epsilon: float = 1e-10
    assignments: list[Operation] = field(default_factory=list)


@dataclass(frozen=True)
class Pass:
    """The options of one forward pass."""

    ops: CausalOps = field(default_factory=WholeImage)
    # [N, classes], for a conditional model.
    condition: Tensor | None = None
    random: Randomness | None = None
    dropout_p: float | Tensor = 0.0
    init: DataInit | None = None
    # Reads a variable, or its Polyak average.
    read: Callable[[Variable], Tensor] = tf.convert_to_tensor


class LayerOptions(NamedTuple):
    """The settings that all the layers of a pass share."""

    ops: CausalOps
    nonlinearity: str
    residual_block: Callable[..., FeatureMap]
    condition: Tensor | None
    dropout_p: float | Tensor
    # `DataInit.conv_epsilon` in a data-dependent init, and otherwise None.
    init_epsilon: float | None


class Layers:
    """Weight-normalised layers. Each call creates the next one, under the original's name, and applies it."""

    def __init__(self, weights: NumberedWeights, options: LayerOptions) -> None:
        self.ops, self._weights, self._options = options.ops, weights, options

    def weight(self, name: str, shape: Sequence[int], initial: float | Initial) -> Tensor:
        """A trained weight. Those of one name are numbered: `scale_0`, `scale_1`, or `dense_0/V`, `dense_1/V`."""
        return self._weights.get(name, shape, initial)

    def _normed(
        self, kind: str, shape: list[int], init_scale: float, apply: Callable[..., Any], out_axis: int = -1
    ) -> FeatureMap:
        """A weight-normalised layer, whose kernel is g V / |V|. `apply` takes the kernel and the bias."""
        direction, rank = self.weight(f"{kind}/V", shape, normal(INITIAL_DEVIATION)), len(shape)
        gain = self.weight(f"{kind}/g", [shape[out_axis]], 1.0)
        bias = self.weight(f"{kind}/b", [shape[out_axis]], 0.0)
        squares = tf.reduce_sum(tf.square(direction), [x for x in range(rank) if x != out_axis % rank])
        scale = tf.rsqrt(squares if rank == 2 else tf.maximum(squares, 1e-12))

        def kernel(factors: Tensor) -> Tensor:
            return direction * (factors if out_axis == -1 else factors[:, None])

        if self._options.init_epsilon is None:
            return apply(kernel(scale * gain), bias)
        plain = apply(kernel(scale), tf.zeros(bias.shape))
        mean, variance = tf.nn.moments(plain, [0, 1, 2])
        gain = init_scale * tf.rsqrt(variance + (1e-10 if rank == 2 else self._options.init_epsilon))
        self._weights.initialise_latest(gain, -mean * gain)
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
        if self._options.init_epsilon is None:
            return self._normed("deconv2d", shape, 1.0, lambda k, b: self.ops.upsample(x, k, b, reach), 2)
        # The original takes its statistics before the crop.
        uncropped = self._normed("deconv2d", shape, 1.0, lambda kernel, _: spread(x, kernel), 2)
        return crop_spread(uncropped, KERNEL_SIZE[reach], reach)

    def activate(self, x: FeatureMap, nonlinearity: str | None = None) -> FeatureMap:
        """Apply a nonlinearity, by default that of --resnet_nonlinearity."""
        name = nonlinearity or self._options.nonlinearity
        channels = 2 * x.shape[-1] if name == "concat_elu" else x.shape[-1]
        return self.ops.map(NONLINEARITIES[name], x, channels=channels)

    def gate(self, x: FeatureMap) -> FeatureMap:
        """The first half of the channels, times the sigmoid of the second half."""
        return self.ops.map(gate, x, channels=x.shape[-1] // 2)

    def dropout(self, x: FeatureMap) -> FeatureMap:
        """Drop values at the rate of --dropout_p, in training only."""
        rate = self._options.dropout_p
        if not tf.is_tensor(rate) and rate == 0:
            return x
        return dropout(x, rate, self._weights.seed("dropout"))

    def conditioned(self, x: FeatureMap) -> FeatureMap:
        """In a conditional model, add to x a learnt vector for each image's class."""
        if (condition := self._options.condition) is None:
            return x
        shape = [condition.shape[-1], x.shape[-1]]
        table = self.weight("conditional_weights/hw", shape, normal(INITIAL_DEVIATION))
        return x + self.ops.given(tf.matmul(condition, table)[:, None, None])

    def gated(self, x: FeatureMap, reach: Reach | None, side: FeatureMap | None = None) -> FeatureMap:
        """The network's residual block."""
        trains = self._options.init_epsilon is None
        y = self._weights.call(_residual_block, self._options, x, reach, side, differentiable=trains)
        if y.shape[1:] != x.shape[1:]:
            raise SettingError(f"A block must keep its input's shape {x.shape}, not give {y.shape}.")
        return y


def _residual_block(weights: NumberedWeights, options: LayerOptions, *arguments: Any) -> FeatureMap:
    return options.residual_block(Layers(weights, options), *arguments)


@contextmanager
def layers_of(
    pass_options: Pass, nonlinearity: str, block: Callable[..., FeatureMap] = gated_resnet
) -> Iterator[Layers]:
    """The layers of one pass, with their variables in the current scope."""
    init = pass_options.init
    dropout_p = pass_options.dropout_p if pass_options.random else 0.0
    options = LayerOptions(
        pass_options.ops,
        nonlinearity,
        block,
        pass_options.condition,
        dropout_p,
        init.conv_epsilon if init else None,
    )
    with numbered_weights(
        pass_options.read, pass_options.random, init.assignments if init else None
    ) as weights:
        yield Layers(weights, options)

"""Weight-normalised layers and the gated block, with the original's variable names."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

from tf_gen.compat import Operation, Tensor, Variable, tf
from tf_gen.nn.causal import CausalOps, FeatureMap, Reach, WholeImage, crop_spread, spread
from tf_gen.nn.layers import NONLINEARITIES, Numbering, gate, project
from tf_gen.nn.randomness import Randomness
from tf_gen.nn.streams import KERNEL_SIZE
from tf_gen.nn.weights import normal, weight

INITIAL_DEVIATION = 0.05
# The layers that close a residual branch start small.
BRANCH_SCALE = 0.1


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


class Layers:
    def __init__(self, how: Pass, nonlinearity: str) -> None:
        self.ops, self._how = how.ops, how
        self._nonlinearity, self._name = nonlinearity, Numbering()

    def _layer(
        self,
        kind: str,
        shape: list[int],
        init_scale: float,
        apply: Callable[[Tensor, Tensor], FeatureMap],
    ) -> FeatureMap:
        """`apply` takes the kernel and the bias."""
        out_axis = 2 if kind == "deconv2d" else len(shape) - 1
        with tf.variable_scope(self._name(kind)):
            direction = self._how.read(weight("V", shape, normal(INITIAL_DEVIATION)))
            gain, bias = weight("g", [shape[out_axis]], 1.0), weight("b", [shape[out_axis]], 0.0)
            squares = tf.reduce_sum(tf.square(direction), [x for x in range(len(shape)) if x != out_axis])
            scale = tf.rsqrt(squares if kind == "dense" else tf.maximum(squares, 1e-12))
            init = self._how.init
            if init is None:
                scale *= self._how.read(gain)
            kernel = direction * (scale[:, None] if kind == "deconv2d" else scale)
            if init is None:
                return apply(kernel, self._how.read(bias))
            plain = apply(kernel, tf.zeros(bias.shape))
            mean, variance = tf.nn.moments(plain, [0, 1, 2])
            new_gain = init_scale * tf.rsqrt(variance + (1e-10 if kind == "dense" else init.conv_epsilon))
            init.assignments += [gain.assign(new_gain), bias.assign(-mean * new_gain)]
            return (plain - mean) * new_gain

    def dense(self, x: FeatureMap, channels: int, init_scale: float = 1.0) -> FeatureMap:
        def apply(kernel: Tensor, bias: Tensor) -> FeatureMap:
            return self.ops.map(lambda t: tf.nn.bias_add(project(t, kernel), bias), x, channels=channels)

        return self._layer("dense", [x.shape[-1], channels], init_scale, apply)

    def conv(
        self,
        x: FeatureMap,
        channels: int,
        reach: Reach,
        *,
        size: tuple[int, int],
        stride: int = 1,
        init_scale: float = 1.0,
    ) -> FeatureMap:
        shape = [*size, x.shape[-1], channels]
        return self._layer("conv2d", shape, init_scale, lambda k, b: self.ops.conv(x, k, b, reach, stride))

    def upsample(self, x: FeatureMap, reach: Reach) -> FeatureMap:
        shape = [*KERNEL_SIZE[reach], x.shape[-1], x.shape[-1]]
        if self._how.init is None:
            return self._layer("deconv2d", shape, 1.0, lambda k, b: self.ops.upsample(x, k, b, reach))
        # The original takes its statistics before the crop.
        uncropped = self._layer("deconv2d", shape, 1.0, lambda kernel, _: spread(x, kernel))
        return crop_spread(uncropped, KERNEL_SIZE[reach], reach)

    def activate(self, x: FeatureMap, nonlinearity: str | None = None) -> FeatureMap:
        name = nonlinearity or self._nonlinearity
        return self.ops.map(
            NONLINEARITIES[name], x, channels=x.shape[-1] * (2 if name == "concat_elu" else 1)
        )

    def gated(self, x: FeatureMap, reach: Reach | None, side: FeatureMap | None = None) -> FeatureMap:
        """The gated residual block. With no `reach`, its two layers are dense."""

        def layer(t: FeatureMap, channels: int, init_scale: float) -> FeatureMap:
            if reach is None:
                return self.dense(t, channels, init_scale)
            return self.conv(t, channels, reach, size=KERNEL_SIZE[reach], init_scale=init_scale)

        how, channels = self._how, x.shape[-1]
        hidden = layer(self.activate(x), channels, 1.0)
        if side is not None:
            hidden = self.ops.map(tf.add, hidden, self.dense(self.activate(side), channels))
        hidden = self.activate(hidden)
        if how.random is not None:
            hidden = how.random.dropout(self._name("dropout"), hidden, how.dropout_p)
        hidden = layer(hidden, 2 * channels, BRANCH_SCALE)
        if how.condition is not None:
            with tf.variable_scope(self._name("conditional_weights")):
                table = weight("hw", [how.condition.shape[-1], 2 * channels], normal(INITIAL_DEVIATION))
            per_image = tf.matmul(how.condition, how.read(table))[:, None, None]
            hidden = self.ops.map(tf.add, hidden, self.ops.given(per_image))
        return self.ops.map(lambda residual, branch: residual + gate(branch), x, hidden)

"""Weight-normalised layers and the gated block, with the original's variable names."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from tf_gen.compat import Operation, Tensor, Variable, tf
from tf_gen.nn.causal import CausalOps, FeatureMap, Reach, WholeImage, crop_spread, spread
from tf_gen.nn.fast.blocks import block
from tf_gen.nn.fast.products import project
from tf_gen.nn.layers import NONLINEARITIES, Numbering, gate
from tf_gen.nn.randomness import Randomness, dropout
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


class _Normed(NamedTuple):
    """A layer's V, g and b."""

    direction: Tensor
    gain: Tensor
    bias: Tensor


@dataclass(frozen=True)
class _Arithmetic:
    """The layers on given weights. Each gives its output, and in a data-dependent init also its g and b."""

    ops: CausalOps
    nonlinearity: str
    # `DataInit.conv_epsilon`, in such a pass.
    init_epsilon: float | None

    def normed(
        self,
        weights: _Normed,
        init_scale: float,
        apply: Callable[[Tensor, Tensor], FeatureMap],
        out_axis: int = -1,
    ) -> tuple[FeatureMap, list[Tensor]]:
        """`apply` takes the kernel and the bias."""
        direction, rank = weights.direction, len(weights.direction.shape)
        squares = tf.reduce_sum(tf.square(direction), [x for x in range(rank) if x != out_axis % rank])
        scale = tf.rsqrt(squares if rank == 2 else tf.maximum(squares, 1e-12))
        if self.init_epsilon is None:
            scale *= weights.gain
        kernel = direction * (scale if out_axis == -1 else scale[:, None])
        if self.init_epsilon is None:
            return apply(kernel, weights.bias), []
        plain = apply(kernel, tf.zeros(weights.bias.shape))
        mean, variance = tf.nn.moments(plain, [0, 1, 2])
        gain = init_scale * tf.rsqrt(variance + (1e-10 if rank == 2 else self.init_epsilon))
        return (plain - mean) * gain, [gain, -mean * gain]

    def layer(
        self, x: FeatureMap, weights: _Normed, reach: Reach | None, init_scale: float = 1.0, stride: int = 1
    ) -> tuple[FeatureMap, list[Tensor]]:
        """A convolution; with no `reach`, a dense layer."""

        def apply(kernel: Tensor, bias: Tensor) -> FeatureMap:
            if reach is not None:
                return self.ops.conv(x, kernel, bias, reach, stride)
            return self.ops.map(lambda t: tf.nn.bias_add(project(t, kernel), bias), x, channels=bias.shape[0])

        return self.normed(weights, init_scale, apply)

    def activate(self, x: FeatureMap, nonlinearity: str | None = None) -> FeatureMap:
        name = nonlinearity or self.nonlinearity
        return self.ops.map(NONLINEARITIES[name], x, channels=_activated(x.shape[-1], name))

    def gated(
        self,
        reach: Reach | None,
        x: FeatureMap,
        side: FeatureMap | None,
        weights: Sequence[_Normed],
        dropping: tuple[float | Tensor, Tensor] | None,
        per_image: Tensor | None,
    ) -> tuple[FeatureMap, list[Tensor]]:
        hidden, initial = self.layer(self.activate(x), weights[0], reach)
        if side is not None:
            from_side, more = self.layer(self.activate(side), weights[1], None)
            hidden, initial = self.ops.map(tf.add, hidden, from_side), initial + more
        hidden = self.activate(hidden)
        if dropping is not None:
            hidden = dropout(hidden, *dropping)
        hidden, more = self.layer(hidden, weights[-1], reach, BRANCH_SCALE)
        if per_image is not None:
            hidden = self.ops.map(tf.add, hidden, self.ops.given(per_image[:, None, None]))
        return self.ops.map(lambda residual, branch: residual + gate(branch), x, hidden), initial + more


def _activated(channels: int, nonlinearity: str) -> int:
    return channels * (2 if nonlinearity == "concat_elu" else 1)


class Layers:
    """Each call creates the next layer's variables, and applies it."""

    def __init__(self, how: Pass, nonlinearity: str) -> None:
        self.ops, self._how, self._name = how.ops, how, Numbering()
        self._arithmetic = _Arithmetic(how.ops, nonlinearity, how.init.conv_epsilon if how.init else None)
        self.activate = self._arithmetic.activate
        # The g and b of the layers that have been created and not yet applied.
        self._unset: list[Variable] = []

    def _weights(self, kind: str, shape: list[int], out_axis: int = -1) -> _Normed:
        with tf.variable_scope(self._name(kind)):
            direction = weight("V", shape, normal(INITIAL_DEVIATION))
            self._unset += [weight("g", [shape[out_axis]], 1.0), weight("b", [shape[out_axis]], 0.0)]
        return _Normed(*map(self._how.read, [direction, *self._unset[-2:]]))

    def _finished(self, output: FeatureMap, initial: list[Tensor]) -> FeatureMap:
        if self._how.init is not None:
            self._how.init.assignments += [
                x.assign(v, read_value=False) for x, v in zip(self._unset, initial)
            ]
        self._unset = []
        return output

    def dense(self, x: FeatureMap, channels: int, init_scale: float = 1.0) -> FeatureMap:
        weights = self._weights("dense", [x.shape[-1], channels])
        return self._finished(*self._arithmetic.layer(x, weights, None, init_scale))

    def conv(
        self, x: FeatureMap, channels: int, reach: Reach, *, size: tuple[int, int], stride: int = 1
    ) -> FeatureMap:
        weights = self._weights("conv2d", [*size, x.shape[-1], channels])
        return self._finished(*self._arithmetic.layer(x, weights, reach, stride=stride))

    def upsample(self, x: FeatureMap, reach: Reach) -> FeatureMap:
        def apply(kernel: Tensor, bias: Tensor) -> FeatureMap:
            return spread(x, kernel) if self._how.init else self.ops.upsample(x, kernel, bias, reach)

        weights = self._weights("deconv2d", [*KERNEL_SIZE[reach], x.shape[-1], x.shape[-1]], out_axis=2)
        output = self._finished(*self._arithmetic.normed(weights, 1.0, apply, out_axis=2))
        # The original takes its statistics before the crop.
        return crop_spread(output, KERNEL_SIZE[reach], reach) if self._how.init else output

    def gated(self, x: FeatureMap, reach: Reach | None, side: FeatureMap | None = None) -> FeatureMap:
        """The gated residual block. With no `reach`, its two layers are dense."""
        how, channels, nonlinearity = self._how, x.shape[-1], self._arithmetic.nonlinearity
        kind, taps = ("dense", ()) if reach is None else ("conv2d", KERNEL_SIZE[reach])
        wide = _activated(channels, nonlinearity)
        weights = [self._weights(kind, [*taps, wide, channels])]
        if side is not None:
            weights.append(self._weights("dense", [_activated(side.shape[-1], nonlinearity), channels]))
        weights.append(self._weights(kind, [*taps, wide, 2 * channels]))
        dropping = how.random and (how.dropout_p, how.random.seed(self._name("dropout")))
        per_image = None
        if how.condition is not None:
            with tf.variable_scope(self._name("conditional_weights")):
                table = weight("hw", [how.condition.shape[-1], 2 * channels], normal(INITIAL_DEVIATION))
            per_image = tf.matmul(how.condition, how.read(table))
        arguments = (self._arithmetic, reach, x, side, weights, dropping, per_image)
        return self._finished(*block(_Arithmetic.gated, *arguments, differentiable=how.init is None))

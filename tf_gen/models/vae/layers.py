"""The layers of all five models, with the original's variable names."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from tf_gen.compat import Tensor, tf
from tf_gen.models.vae.architectures import Conv
from tf_gen.nn.causal import CausalOps, FeatureMap, Reach, WholeImage
from tf_gen.nn.fast.products import conv2d, conv2d_transpose, project
from tf_gen.nn.layers import gate
from tf_gen.nn.norms import batch_norm, fold_batch_norm
from tf_gen.nn.randomness import Randomness
from tf_gen.nn.streams import KERNEL_SIZE
from tf_gen.nn.weights import glorot_uniform, weight


@dataclass(frozen=True)
class Pass:
    """How one pass through the networks is made."""

    # A tensor for the classes with an `is_training` placeholder.
    training: bool | Tensor = False
    random: Randomness | None = None
    dropout_p: float | Tensor = 0.0


@dataclass(frozen=True)
class LayerOptions:
    """What all the layers of a model share."""

    nonlinearity: Callable[[Tensor], Tensor] = tf.nn.elu
    # Whether encoders and decoders have batch norms.
    bn: bool = True
    # Keywords of `get_variable` for the kernels, in place of our Glorot-uniform start.
    kernel_options: dict[str, Any] = field(default_factory=dict)


class Layers:
    """One network's weights. Each call creates the next layer, in the current variable scope."""

    def __init__(self, pass_options: Pass, options: LayerOptions, convs: int = 0, deconvs: int = 0) -> None:
        """The original numbers its convolutions through the whole model: these many came before."""
        self.pass_options, self.options, self.phi = pass_options, options, options.nonlinearity
        self._counts = Counter(conv2d=convs, deconv2d=deconvs)

    def name(self, kind: str, always_numbered: bool = False) -> str:
        number = self._counts[kind]
        self._counts[kind] += 1
        return f"{kind}_{number}" if number or always_numbered else kind

    def weights(self, kind: str, shape: Sequence[int], channels: int, own: bool) -> tuple[Tensor, Tensor]:
        """Kernel and bias, named as by the original's `own` layers or as by `tf.layers`."""
        kernel_name, bias_name = ("V", "b") if own else ("kernel", "bias")
        with tf.variable_scope(self.name(kind, own)):
            if self.options.kernel_options:
                kernel = tf.get_variable(kernel_name, shape, use_resource=True, **self.options.kernel_options)
            else:
                kernel = weight(kernel_name, shape, glorot_uniform)
            return tf.convert_to_tensor(kernel), tf.convert_to_tensor(weight(bias_name, [channels], 0.0))

    def dense(self, x: Tensor, channels: int) -> Tensor:
        kernel, bias = self.weights("dense", [x.shape[-1], channels], channels, own=False)
        return tf.nn.bias_add(tf.matmul(x, kernel), bias)

    def plain_conv(self, x: Tensor, layer: Conv, own: bool = True) -> Tensor:
        shape = [layer.size, layer.size, x.shape[-1], layer.channels]
        kernel, bias = self.weights("conv2d", shape, layer.channels, own)
        return tf.nn.bias_add(conv2d(x, kernel, layer.stride, layer.padding), bias)

    def transposed(self, x: Tensor, layer: Conv, own: bool = True) -> Tensor:
        shape = [layer.size, layer.size, layer.channels, x.shape[-1]]
        kernel, bias = self.weights("deconv2d" if own else "conv2d_transpose", shape, layer.channels, own)
        return tf.nn.bias_add(conv2d_transpose(x, kernel, layer.stride, layer.padding), bias)

    def normalise(self, x: Tensor) -> Tensor:
        if not self.options.bn:
            return x
        return batch_norm(x, name=self.name("batch_normalization"), training=self.pass_options.training)

    def activate(self, x: Tensor) -> Tensor:
        return self.phi(self.normalise(x))


class StreamLayers(Layers):
    """The layers of a PixelCNN, for `nn.streams`."""

    def __init__(
        self, ops: CausalOps, pass_options: Pass, options: LayerOptions, convs: int = 0, deconvs: int = 0
    ) -> None:
        super().__init__(pass_options, options, convs, deconvs)
        self.ops = ops
        # One map for each of the next gated blocks.
        self.conditions: list[FeatureMap] = []

    def nin(self, x: FeatureMap, channels: int, before: Callable[[Tensor], Tensor] | None) -> FeatureMap:
        """A dense layer at each pixel. The original's batch norm after it never sees a batch's statistics."""
        kernel, bias = fold_batch_norm(
            *self.weights("dense", [x.shape[-1], channels], channels, own=False),
            name=self.name("batch_normalization"),
        )
        x = self.ops.map(before, x) if before else x
        return self.ops.map(lambda t: tf.nn.bias_add(project(t, kernel), bias), x, channels=channels)

    def conv(
        self, x: FeatureMap, channels: int, reach: Reach, *, size: tuple[int, int], stride: int = 1
    ) -> FeatureMap:
        kernel, bias = self.weights("conv2d", [*size, x.shape[-1], channels], channels, own=True)
        return self.ops.conv(x, kernel, bias, reach, stride)

    def upsample(self, x: FeatureMap, reach: Reach) -> FeatureMap:
        channels = x.shape[-1]
        kernel, bias = self.weights("deconv2d", [*KERNEL_SIZE[reach], channels, channels], channels, own=True)
        return self.ops.upsample(x, kernel, bias, reach)

    def gated(self, x: FeatureMap, reach: Reach, side: FeatureMap | None = None) -> FeatureMap:
        ops, channels, size = self.ops, x.shape[-1], KERNEL_SIZE[reach]
        hidden = self.conv(ops.map(self.phi, x), channels, reach, size=size)
        if side is not None:
            hidden += self.nin(side, channels, self.phi)
        hidden = ops.map(self.phi, hidden)
        if self.pass_options.random is not None:
            site = f"{tf.get_variable_scope().name}/{self.name('dropout')}"
            hidden = self.pass_options.random.dropout(site, hidden, self.pass_options.dropout_p)
        hidden = self.conv(hidden, 2 * channels, reach, size=size)
        if self.conditions:
            hidden += ops.map(self.phi, self.nin(self.conditions.pop(), 2 * channels, None))
        return x + ops.map(gate, hidden, channels=channels)


class Reversed(WholeImage):
    """`CausalOps` in the opposite order: a pixel sees the rows below it and the pixels to its right."""

    def down(self, x: Tensor) -> Tensor:
        return tf.pad(x[:, 1:], [[0, 0], [0, 1], [0, 0], [0, 0]])

    def right(self, x: Tensor) -> Tensor:
        return tf.pad(x[:, :, 1:], [[0, 0], [0, 0], [0, 1], [0, 0]])

    def conv(self, x: Tensor, kernel: Tensor, bias: Tensor, reach: Reach, stride: int = 1) -> Tensor:
        padding = [[0, 0], [0, kernel.shape[0] - 1], list(reach.padding(kernel.shape[1]))[::-1], [0, 0]]
        return tf.nn.bias_add(conv2d(tf.pad(x, padding), kernel, stride, "VALID"), bias)

    def upsample(self, x: Tensor, kernel: Tensor, bias: Tensor, reach: Reach) -> Tensor:
        """The original's crop keeps only a row that the kernel never reaches, which leaves the bias.

        Its checkpoints were trained so. Later sums broadcast the result, and the lower resolutions,
        which nothing reads, are never computed.
        """
        return tf.zeros([1, 1, 2 * x.shape[2] if reach is Reach.CENTRED else 1, 1]) + bias

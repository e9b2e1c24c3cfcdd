"""The generator and the discriminator. They compute in NHWC whatever the layout, so they run anywhere."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence

from tf_gen.compat import Tensor, Variable, tf
from tf_gen.errors import SettingError
from tf_gen.models.mmd_gan.architecture import Design, Layer, Shape
from tf_gen.models.mmd_gan.config import Config
from tf_gen.nn.fast.products import conv2d, conv2d_transpose, project
from tf_gen.nn.layers import NONLINEARITIES
from tf_gen.nn.moving import observe
from tf_gen.nn.norms import batch_norm
from tf_gen.nn.weights import Initial, template, truncated_normal, uniform, weight

EPSILON = 1e-10
LinearMap = Callable[[Tensor], Tensor]


def _norm(x: Tensor, axes: Sequence[int] | None) -> Tensor:
    return tf.sqrt(tf.reduce_sum(tf.square(x), axes, keepdims=axes is not None))


def iterate(
    vector: Tensor, forward: LinearMap, adjoint: LinearMap, axes: Sequence[int] | None = None
) -> tuple[Tensor, Tensor]:
    """The estimate of the norm, and the next vector.

    The estimate takes the vector as it is. That starts unnormalised, as in the original, so the first
    estimate is far too large.
    """
    image = forward(vector)
    sigma = _norm(image, axes)
    back = adjoint(image / (sigma + EPSILON))
    return sigma, back / (_norm(back, axes) + EPSILON)


def of_matrices(matrices: Tensor, vector: Tensor | None) -> tuple[Tensor, Tensor | None]:
    """`iterate` for a matrix or a stack of them. A single row or column needs no vector."""
    if vector is None:
        return _norm(matrices, (-2, -1)), None
    tall = matrices.shape[-2] > matrices.shape[-1]
    sigma, following = iterate(
        tf.reshape(vector, [*matrices.shape[:-2], 1, vector.shape[-1]]),
        lambda x: tf.matmul(x, matrices, transpose_b=tall),
        lambda x: tf.matmul(x, matrices, transpose_b=not tall),
        (-2, -1),
    )
    return sigma, tf.reshape(following, vector.shape)


_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    **NONLINEARITIES,
    "linear": lambda x: x,
    "lrelu": lambda x: tf.nn.leaky_relu(x, 0.1),
    "selu": tf.nn.selu,
    "softplus": tf.nn.softplus,
    "softsign": tf.nn.softsign,
}
_SMALL = truncated_normal(1e-5)
# Of a standard normal that is cut off at two deviations.
_TRUNCATED_DEVIATION = 0.87962566103423978


def to_layout(x: Tensor, channels_first: bool) -> Tensor:
    return tf.transpose(x, [0, 3, 1, 2]) if channels_first and len(x.shape) == 4 else x


def from_layout(x: Tensor, channels_first: bool) -> Tensor:
    return tf.transpose(x, [0, 2, 3, 1]) if channels_first and len(x.shape) == 4 else x


def _variance(act: str, fan_in: int, fan_out: int) -> float:
    rectified = {"relu": 2 / fan_in, "lrelu": 2 / 1.01 / fan_in}
    return rectified.get(act, (32 if act == "sigmoid" else 2) / (fan_in + fan_out))


def _kernel_initial(mode: str, act: str, shape: Shape) -> Initial:
    if mode != "default":
        return truncated_normal(0.02 if mode == "sn_paper" else 1.0)
    # The fans come from the stored shape, so a transposed convolution has them swapped, as in the original.
    variance = _variance(act, math.prod(shape[:-1]), math.prod(shape[:-2]) * shape[-1])
    if act in ("relu", "lrelu"):
        return truncated_normal(math.sqrt(variance) / _TRUNCATED_DEVIATION)
    return uniform(math.sqrt(3 * variance))


def _dilated(kernel: Tensor, rate: int) -> Tensor:
    """Put zeros between the taps, since CPUs have no gradient for the convolution's own dilation."""
    if rate == 1:
        return kernel
    taps, _, *channels = kernel.shape
    gaps = [(0, 0), (0, rate - 1)] * 2 + [(0, 0)] * 2
    spread = tf.pad(tf.reshape(kernel, [taps, 1, taps, 1, *channels]), gaps)
    return tf.reshape(spread, [taps * rate, taps * rate, *channels])[: 1 - rate, : 1 - rate]


def _add_bias(y: Tensor, bias: Variable) -> Tensor:
    if len(y.shape) == 4:
        return tf.nn.bias_add(y, bias)
    # This sums the gradient in float64. Under the hinge loss the last bias's terms cancel exactly, and Adam
    # would turn float32's rounding into whole steps.
    return y + tf.cast(tf.broadcast_to(tf.cast(bias, tf.float64), tf.shape(y)), y.dtype)


class BuiltLayer:
    """One layer in one graph. It reads its kernel and its vector once, so no update can come between uses."""

    def __init__(self, layer: Layer, design: Design, stop_norm_gradient: bool) -> None:
        self.layer, self._design, self._shapes = layer, design, design.variables_of(layer)
        self._stop_norm_gradient = stop_norm_gradient
        # Spectral norms by the scope of their op.
        self.norms: dict[str, Tensor] = {}
        self._iterations: list[tuple[Variable, Tensor]] = []

    def _weight(self, name: str, initial: float | Initial) -> Variable:
        return weight(name, self._shapes[name], initial, trainable=not name.endswith("in_rand"))

    def _matrix(self, name: str, act: str) -> Tensor:
        initial = _kernel_initial(self._design.weight_initializer, act, self._shapes[name])
        return tf.convert_to_tensor(self._weight(name, initial))

    def _convolve(self, x: Tensor, kernel: Tensor) -> Tensor:
        return conv2d(x, kernel, self.layer.strides, self.layer.padding)

    def _adjoint(self, x: Tensor, kernel: Tensor) -> Tensor:
        return conv2d_transpose(x, kernel, self.layer.strides, self.layer.padding, [*self.layer.sides[0][:2]])

    def _spectral_norm(self, op: str, kernel: Tensor) -> Tensor:
        name, first = f"{op}/SN/in_rand", self._design.channels_first
        stored = self._weight(name, truncated_normal(1.0)) if name in self._shapes else None
        vector = None if stored is None else tf.stop_gradient(stored)
        if self._design.norms_convolution(self.layer):
            taps = _dilated(kernel, self.layer.dilation)
            there, back = (functools.partial(f, kernel=taps) for f in (self._convolve, self._adjoint))
            maps = (there, back) if self.layer.expands else (back, there)
            sigma, following = iterate(from_layout(vector, first), *maps)
            following = to_layout(following, first)
        else:
            matrices = tf.reshape(kernel, [-1, kernel.shape[-1]]) if len(kernel.shape) == 4 else kernel
            sigma, following = of_matrices(matrices, vector)
        if stored is not None:
            self._iterations.append((stored, following))
        self.norms[f"{self.layer.scope}/{op}"] = sigma
        return tf.stop_gradient(sigma) if self._stop_norm_gradient else sigma

    @functools.cached_property
    def _kernel(self) -> Tensor:
        """Give the kernel as it is applied. The conditional ops have one for each class."""
        layer, kernel = self.layer, self._matrix("kernel/kernel", self.layer.act)
        if layer.op == "dcd":
            kernel = kernel + self._weight("kernel/c_kernel", 0.0)
        elif layer.op == "dck":
            kernel = kernel * (1 + self._weight("kernel/c_kernel", 0.0))[:, None]
        if layer.act_k is not None:
            kernel *= layer.act_k / self._spectral_norm("kernel", kernel)
        elif self._design.weight_initializer == "pg_paper":
            shape = layer.kernel_shape
            kernel *= math.sqrt(_variance(layer.act, math.prod(shape[:-1]), shape[-1]))
        return _dilated(kernel, layer.dilation) if layer.is_convolution else kernel

    @functools.cached_property
    def _projection(self) -> Tensor:
        kernel = self._matrix("project/kernel", "linear")
        if self.layer.act_k is not None:
            self._spectral_norm("project", kernel)  # the original tracks this norm, and never applies it
        return kernel

    def _row(self, name: str, initial: float | Initial, one_hot: Tensor) -> Tensor:
        """Each example's row of a per-class table, ready to broadcast."""
        rows = tf.matmul(one_hot, tf.reshape(self._weight(name, initial), [self._design.classes, -1]))
        return rows[:, None, None] if self.layer.is_convolution else rows

    def _reshape(self, x: Tensor, shape: Shape) -> Tensor:
        if tuple(x.shape[1:]) == shape:
            return x
        first = self._design.channels_first
        return from_layout(tf.reshape(to_layout(x, first), [-1, *self._design.stored(shape)]), first)

    def _apply_kernel(self, x: Tensor, one_hot: Tensor) -> Tensor:
        if self.layer.op in ("dcd", "dck"):
            return tf.reduce_sum(tf.einsum("ni,kio->nko", x, self._kernel) * one_hot[:, :, None], axis=1)
        return {"d": project, "c": self._convolve, "tc": self._adjoint}[self.layer.op](x, self._kernel)

    def _apply(self, x: Tensor, one_hot: Tensor | None, training: bool) -> Tensor:
        layer, y = self.layer, self._apply_kernel(x, one_hot)
        if layer.bias in ("b", "bcb"):
            y = _add_bias(y, self._weight("bias/bias", _SMALL))
        if layer.bias in ("cb", "bcb"):
            y += self._row("bias/c_bias", _SMALL if layer.bias == "cb" else 0.0, one_hot)
        if layer.act_nm == "cbn":
            scale, offset = self._row("BN/scale", 1.0, one_hot), self._row("BN/offset", _SMALL, one_hot)
            y = batch_norm(y, name="BN/BN", training=training, affine=False) * scale + offset
        elif layer.act_nm == "bn":
            y = batch_norm(y, name="BN/BN", training=training)
        y = _ACTIVATIONS[layer.act](y)
        if layer.type == "project":
            y += tf.reduce_sum(tf.matmul(one_hot, self._projection) * x, axis=1, keepdims=True)
        return y

    def __call__(self, x: Tensor, one_hot: Tensor | None, training: bool) -> Tensor:
        layer = self.layer
        if layer.is_conditional and one_hot is None:
            raise SettingError(f"Layer {layer.scope} is conditional, so it needs the labels `y`.")
        y = template(layer.scope)(self._apply, self._reshape(x, layer.takes), one_hot, training)
        # One iteration a step, however often the layer is called; and none for inference.
        while training and self._iterations:
            observe(*self._iterations.pop(), decay=0)
        return self._reshape(y, layer.out_reshape)


class Network:
    """Make one for each tower or graph. They share their variables through each layer's template."""

    def __init__(self, design: Design, layers: Sequence[Layer], stop_norm_gradient: bool = False) -> None:
        design.check_classes()
        self._classes = design.classes
        self.layers = [BuiltLayer(layer, design, stop_norm_gradient) for layer in layers]

    def activations(self, x: Tensor, labels: Tensor | None = None, training: bool = False) -> list[Tensor]:
        """The output of each layer."""
        known = labels is not None and self._classes
        one_hot = tf.one_hot(tf.reshape(labels, [-1]), self._classes) if known else None
        outputs = [x]
        for layer in self.layers:
            outputs.append(layer(outputs[-1], one_hot, training))
        return outputs[1:]

    def __call__(self, x: Tensor, labels: Tensor | None = None, training: bool = False) -> Tensor:
        return self.activations(x, labels, training)[-1]

    @property
    def norms(self) -> dict[str, Tensor]:
        return {scope: sigma for layer in self.layers for scope, sigma in layer.norms.items()}


class Networks:
    """Each network is called with its input, the labels or None, and `training`."""

    def __init__(self, design: Design, stop_snorm_grads: bool = False, config: Config | None = None) -> None:
        """`config` is for a variant's own flags."""
        self.design, self.config = design, config
        self.generator = Network(design, design.generator)
        self.discriminator = Network(design, design.discriminator, stop_snorm_grads)

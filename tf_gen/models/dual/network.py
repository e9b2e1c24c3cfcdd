"""The classifier: a pre-activation ResNet. The generator is PixelCNN++'s own network."""

from __future__ import annotations

import math
from typing import ClassVar

from tf_gen.compat import Operation, Tensor, Variable, tf
from tf_gen.models.dual.config import Config
from tf_gen.models.pixelcnn import network
from tf_gen.nn.fast.products import conv2d
from tf_gen.nn.moving import observe
from tf_gen.nn.norms import batch_norm
from tf_gen.nn.weights import normal, uniform, weight
from tf_gen.optim.checkpoint_choice import keep
from tf_gen.settings.options import filled

SCOPE = "I2L"
WIDTHS, WIDE_FACTOR = (16, 32, 64), 10
DECAY = 0.9


def standardise(images: Tensor) -> Tensor:
    x = tf.cast(images, tf.float32)
    mean, variance = tf.nn.moments(x, [1, 2, 3], keep_dims=True)
    return (x - mean) / tf.maximum(tf.sqrt(variance), 1 / math.sqrt(math.prod(x.shape[1:])))


def _conv(name: str, x: Tensor, channels: int, stride: int = 1) -> Tensor:
    kernel = weight(f"{name}/DW", [3, 3, x.shape[-1], channels], normal(math.sqrt(2 / (9 * channels))))
    return conv2d(x, kernel, stride)


class Classifier:
    """Shares its variables between calls."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._template = tf.make_template(SCOPE, self._logits)
        # By name: each moving statistic, its biased average, and the count of its updates.
        self._averages: dict[str, tuple[Variable, Variable, Variable]] = {}

    def __call__(self, images: Tensor, training: bool) -> Tensor:
        """Logits, for images on the scale 0..255."""
        return self._template(standardise(images), training)

    def _activated(self, name: str, x: Tensor, training: bool) -> Tensor:
        """Batch norm and a leaky ReLU."""
        return tf.nn.leaky_relu(batch_norm(x, name=name, training=training, track=self._track), 0.1)

    def _track(self, variable: Variable, statistic: Tensor) -> None:
        # The layer's scope really is doubled in the original's keys.
        layer = variable.op.name.removeprefix(f"{tf.get_variable_scope().name}/").rpartition("/")[0]
        biased = weight(f"{layer}/{variable.op.name}/biased", variable.shape, 0.0, trainable=False)
        count = weight(f"{layer}/{variable.op.name}/local_step", [], 0.0, trainable=False)
        self._averages[variable.op.name] = variable, biased, count
        observe(biased, statistic, DECAY)

    def debias(self, towers: int) -> Operation:
        """Set the moving statistics to the averages of the towers' observations, freed of the zero start."""
        updates = []
        for variable, biased, count in self._averages.values():
            updates.append(
                variable.assign(biased / (1 - tf.pow(DECAY, count.assign_add(towers))), read_value=False)
            )
        return tf.group(*updates)

    def _unit(self, x: Tensor, channels: int, stride: int, first: bool, training: bool) -> Tensor:
        activated = self._activated(
            f"{'shared' if first else 'residual_only'}_activation/init_bn", x, training
        )
        shortcut = activated if first else x
        hidden = self._activated("sub2/bn2", _conv("sub1/conv1", activated, channels, stride), training)
        if margin := (channels - x.shape[-1]) // 2:
            pooled = tf.nn.avg_pool2d(shortcut, stride, stride, "VALID")
            shortcut = tf.pad(pooled, [(0, 0), (0, 0), (0, 0), (margin, margin)])
        return _conv("sub2/conv2", hidden, channels) + shortcut

    def _logits(self, x: Tensor, training: bool) -> Tensor:
        config = self._config
        x = _conv("init/init_conv", x, WIDTHS[0])
        for stage, width in enumerate(WIDTHS):
            for number in range(config.resnet_units):
                channels, stride = (
                    width * (WIDE_FACTOR if config.use_wide_resnet else 1),
                    1 + (stage and not number),
                )
                with tf.variable_scope(f"unit_{stage + 1}_{number}"):
                    x = self._unit(x, channels, stride, stage == number == 0, training)
                keep(x)
        pooled = tf.reduce_mean(self._activated("unit_last/final_bn", x, training), axis=[1, 2])
        matrix = weight("logit/DW", [channels, filled(config.classes)], uniform(math.sqrt(3 / channels)))
        return tf.matmul(pooled, matrix) + weight("logit/biases", [filled(config.classes)], 0.0)


def duality_gap(
    config: Config, marginal_bits: Tensor, cross_entropy: Tensor, nats: Tensor, dimensions: int
) -> Tensor:
    """How far each example is from P(x)P(y|x) = P(y)P(x|y), in nats per dimension."""
    label_term = cross_entropy - math.log(filled(config.classes))
    if config.L2I_normalization:
        return marginal_bits * math.log(2) + label_term - nats / dimensions
    return marginal_bits * math.log(2) + (label_term - nats) / dimensions + config.bias


class Network(network.Network):
    """The conditional PixelCNN++, and the class of the classifier that is trained with it."""

    CLASSIFIER: ClassVar[type[Classifier]] = Classifier

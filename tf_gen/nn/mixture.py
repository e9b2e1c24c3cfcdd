"""The discretised mixture of logistics over 8-bit pixels in [-1, 1] (Salimans et al. 2017).

Colour has 10K parameters a pixel: K logits, then for each colour K means, K log-scales and K
coefficients. One channel has 3K: logits, means, log-scales. Any leading axes will do.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from tf_gen.compat import Tensor, tf

# The three constants below are the original's; its checkpoints were trained against them.
MIN_LOG_SCALE = -7.0
MIN_BIN_MASS = 1e-5
OPEN_BIN_BEYOND = 0.999
# Uniform draws keep this far from 0 and 1, where the logarithms would be infinite.
UNIFORM_MARGIN = 1e-5


def parameter_count(components: int, channels: int) -> int:
    return components * (10 if channels == 3 else 3)


def _unpack(parameters: Tensor, channels: int) -> tuple[Tensor, list[Tensor], list[Tensor], list[Tensor]]:
    """Logits; and lists of means, log-scales and coefficients. Each tensor is [..., K]."""
    logits, *rest = tf.split(parameters, parameter_count(1, channels), axis=-1)
    return logits, rest[0::3], rest[1::3], rest[2::3]


def _shift(channel: int, coefficients: Sequence[Tensor], earlier: Sequence[Tensor]) -> Tensor:
    """What the earlier colours of the same pixel add to the mean of green (1) or blue (2)."""
    if channel == 1:
        return tf.tanh(coefficients[0]) * earlier[0]
    return tf.tanh(coefficients[1]) * earlier[0] + tf.tanh(coefficients[2]) * earlier[1]


def bin_log_prob(x: Tensor, mean: Tensor, log_scale: Tensor) -> Tensor:
    """The log-probability of x's bin under one logistic. x is [..., 1] and the others [..., K]."""
    log_scale = tf.maximum(log_scale, MIN_LOG_SCALE)
    centred, inverse_scale = x - mean, tf.exp(-log_scale)
    upper, lower = inverse_scale * (centred + 1 / 255), inverse_scale * (centred - 1 / 255)
    middle = inverse_scale * centred
    below_upper, above_lower = -tf.nn.softplus(-upper), -tf.nn.softplus(lower)
    # sigmoid(upper) - sigmoid(lower), as a product. The difference loses most of its digits in float32, and
    # makes a gradient depend on how the batch is split.
    width = tf.maximum(-tf.expm1(inverse_scale * (-2 / 255)), 1e-12)
    log_mass = below_upper + above_lower + tf.log(width)
    density_estimate = middle - log_scale - 2 * tf.nn.softplus(middle) - math.log(127.5)
    inner = tf.where_v2(log_mass > math.log(MIN_BIN_MASS), log_mass, density_estimate)
    return tf.where_v2(
        x < -OPEN_BIN_BEYOND, below_upper, tf.where_v2(x > OPEN_BIN_BEYOND, above_lower, inner)
    )


def _mix(logits: Tensor, per_channel: Sequence[Tensor]) -> Tensor:
    return tf.reduce_logsumexp(sum(per_channel, tf.nn.log_softmax(logits)), axis=-1)


def log_prob(x: Tensor, parameters: Tensor) -> Tensor:
    """Give nats per pixel. x is [..., 1 or 3], and the result has its leading axes."""
    colours = tf.split(x, x.shape[-1], axis=-1)
    logits, means, log_scales, coefficients = _unpack(parameters, len(colours))
    means = [mean + _shift(c, coefficients, colours) if c else mean for c, mean in enumerate(means)]
    return _mix(logits, [bin_log_prob(*colour) for colour in zip(colours, means, log_scales)])


def log_prob_per_channel(x: Tensor, parameters: Sequence[Tensor]) -> Tensor:
    """Act as `log_prob`, with 3K parameters for each colour. Only the first colour's logits count."""
    parts = [tf.split(colour, 3, axis=-1) for colour in parameters]
    colours = tf.split(x, len(parts), axis=-1)
    return _mix(parts[0][0], [bin_log_prob(colour, *part[1:]) for colour, part in zip(colours, parts)])


def gumbel_noise(uniforms: Tensor) -> Tensor:
    return -tf.log(-tf.log(uniforms))


def logistic_noise(uniforms: Tensor) -> Tensor:
    return tf.log(uniforms) - tf.log(1 - uniforms)


def choose_component(logits: Tensor, gumbel: Tensor) -> Tensor:
    """One-hot, [..., K]."""
    return tf.one_hot(tf.argmax(logits + gumbel, axis=-1), logits.shape[-1])


def chosen(component: Tensor, values: Tensor) -> Tensor:
    """[..., n * K] to [..., n]: the chosen component's entry in each run of K."""
    size = component.shape[-1]
    leading = [-1 if length is None else length for length in values.shape[:-1]]
    runs = tf.reshape(values, [*leading, values.shape[-1] // size, size])
    return tf.reduce_sum(runs * tf.expand_dims(component, -2), axis=-1)


def draw_logistic(mean: Tensor, log_scale: Tensor, noise: Tensor) -> Tensor:
    """Draw a value without rounding it. As in the original, later pixels see the unrounded value."""
    return tf.clip_by_value(mean + tf.exp(tf.maximum(log_scale, MIN_LOG_SCALE)) * noise, -1.0, 1.0)


def draw(parameters: Tensor, gumbel: Tensor, logistic: Tensor) -> Tensor:
    """A pixel, from Gumbel noise [..., K] and logistic noise [..., C]. Zero noise decodes greedily."""
    component = choose_component(parameters[..., : gumbel.shape[-1]], gumbel)
    _, means, log_scales, coefficients = _unpack(chosen(component, parameters), logistic.shape[-1])
    colours: list[Tensor] = []
    for c, noise in enumerate(tf.split(logistic, len(means), axis=-1)):
        mean = means[c] + _shift(c, coefficients, colours) if c else means[c]
        colours.append(draw_logistic(mean, log_scales[c], noise))
    return tf.concat(colours, axis=-1)

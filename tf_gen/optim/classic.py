"""The update rules of TensorFlow 1's own optimizers on packed slots, and MMD-GAN's decaying rate."""

from __future__ import annotations

import math
from collections.abc import Sequence

from tf_gen.compat import Operation, Tensor, Variable, tf
from tf_gen.errors import SettingError
from tf_gen.optim.optimizer import Optimizer, assign
from tf_gen.optim.packing import state_variable

_FACTOR = 0.96


def decayed_rate(
    initial: float, step: Tensor, end: float, target_step: float = 1e5, decay_steps: int | None = None
) -> Tensor:
    """Give a rate that falls by 4% every `decay_steps`; by default at the pace that passes `end` at `target_step`."""
    if decay_steps is None:
        if not 0 < end != initial > 0:
            raise SettingError(f"A learning rate cannot decay from {initial} to {end}.")
        decay_steps = round(target_step * math.log(_FACTOR) / math.log(end / initial)) or 1
    return initial * tf.pow(_FACTOR, tf.cast(step, tf.float32) / tf.cast(decay_steps, tf.float32))


class GradientDescent(Optimizer):
    def __init__(self, parameters: Sequence[Variable]) -> None:
        super().__init__(parameters, {})

    def rule(self, gradient: Tensor, slots: dict[str, Tensor], rate: Tensor) -> Tensor:
        return rate * gradient


class Momentum(Optimizer):
    def __init__(self, parameters: Sequence[Variable], momentum: float = 0.9) -> None:
        super().__init__(parameters, {"velocity": 0.0})
        self._momentum = momentum

    def rule(self, gradient: Tensor, slots: dict[str, Tensor], rate: Tensor) -> Tensor:
        slots["velocity"] = self._momentum * slots["velocity"] + gradient
        return rate * slots["velocity"]


class RMSProp(Optimizer):
    """RMSProp without momentum. The mean square starts at 1, and the last step is kept although nothing reads it."""

    def __init__(self, parameters: Sequence[Variable], decay: float = 0.9) -> None:
        super().__init__(parameters, {"square": 1.0, "step": 0.0})
        self._decay = decay

    def rule(self, gradient: Tensor, slots: dict[str, Tensor], rate: Tensor) -> Tensor:
        slots["square"] = self._decay * slots["square"] + (1 - self._decay) * tf.square(gradient)
        slots["step"] = rate * gradient * tf.rsqrt(slots["square"] + 1e-10)
        return slots["step"]


class TextbookAdam(Optimizer):
    """Adam with its epsilon outside the root. `powers` hold beta1 and beta2 to the power (updates + 1)."""

    def __init__(self, parameters: Sequence[Variable], beta1: float = 0.9, beta2: float = 0.999) -> None:
        super().__init__(parameters, {"first": 0.0, "second": 0.0})
        self._betas = beta1, beta2
        self.powers = [state_variable([], None, beta) for beta in self._betas]

    def rule(self, gradient: Tensor, slots: dict[str, Tensor], rate: Tensor) -> Tensor:
        (beta1, beta2), (power1, power2) = self._betas, self.powers
        slots["first"] = beta1 * slots["first"] + (1 - beta1) * gradient
        slots["second"] = beta2 * slots["second"] + (1 - beta2) * tf.square(gradient)
        corrected_rate = rate * tf.sqrt(1 - power2) / (1 - power1)
        return corrected_rate * slots["first"] / (tf.sqrt(slots["second"]) + 1e-8)

    def apply_packed(self, buckets: Sequence[Tensor], rate: Tensor | float) -> Operation:
        with tf.control_dependencies([super().apply_packed(buckets, rate)]):
            return tf.group(*(assign(power, power * beta) for power, beta in zip(self.powers, self._betas)))

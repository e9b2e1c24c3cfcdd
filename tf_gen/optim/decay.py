"""The decaying learning rate that MMD-GAN gives plain gradient descent and momentum."""

from __future__ import annotations

import math

from tf_gen.compat import Tensor, tf
from tf_gen.errors import SettingError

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

"""PixelCNN++ with AdamW, a warm-up, a cosine decay and gradient clipping. Any other family's name works too."""

import math

from tf_gen import extend

BASE, tf = extend.family("pixelcnn"), extend.tf


class Config(BASE.config):
    adamw_decay: float = extend.option(0.01, at_least=0, fixed=False, help="the decoupled weight decay")
    clip_norm: float = extend.option(1.0, above=0, fixed=False, help="the largest norm of the gradient")
    warmup_steps: int = extend.option(500, at_least=1, fixed=False, help="until the rate is at its peak")
    cosine_steps: int = extend.option(100_000, at_least=1, fixed=False, help="until the rate is 0")


class AdamW(extend.Optimizer):
    def apply(self, gradients, rate):
        gradients, _ = tf.clip_by_global_norm(gradients, self.config.clip_norm)
        t, steps = self.slot("t").assign_add(1.0), []
        for weight, gradient in zip(self.parameters, gradients):
            m, v = self.slot("m", weight), self.slot("v", weight)
            m_hat = m.assign(0.9 * m + 0.1 * gradient) / (1 - 0.9**t)
            v_hat = v.assign(0.999 * v + 0.001 * gradient**2) / (1 - 0.999**t)
            direction = m_hat / (tf.sqrt(v_hat) + 1e-8) + self.config.adamw_decay * weight
            steps.append(weight.assign_sub(rate * direction))
        return tf.group(steps)


def schedule(step, config):
    warm_up = min(1, (step + 1) / config.warmup_steps)
    return warm_up * (1 + math.cos(math.pi * min(1, step / config.cosine_steps))) / 2


FAMILY = BASE.derive("adamw_pixelcnn", config=Config, optimizer=AdamW, schedule=schedule)

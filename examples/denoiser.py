"""A new model: a network that removes Gaussian noise of any strength, and samples by removing it in stages.

tf_gen train examples/denoiser.py --preset demo
tf_gen evaluate runs/denoiser --family examples/denoiser.py
"""

import numpy as np

from tf_gen import extend
from tf_gen.extend import tf

# The deviations of the noise, for images in [-1, 1].
STRONGEST, WEAKEST, STAGES = 8.0, 0.02, 24


class Config(extend.Config):
    width: int = extend.option(32, at_least=1, help="channels of the hidden layers")


def conv(name, x, channels, stride=1):
    kernel = extend.weight(f"{name}/kernel", [3, 3, x.shape[-1], channels], extend.glorot_uniform)
    return extend.conv2d(x, kernel, stride) + extend.weight(f"{name}/bias", [channels], 0.0)


class Denoiser(extend.Definition):
    def network(self, noisy, deviation):
        """Estimate the clean image with a small U-net, which also sees the strength of the noise."""
        spread, width = tf.sqrt(1 + deviation**2), self.config.width
        x, skips = tf.concat([noisy / spread, tf.log(deviation) / 4 + 0 * noisy[..., :1]], -1), []
        for level in range(4):
            x = tf.nn.swish(conv(f"down{level}", x, width, stride=2 if level else 1))
            skips.append(x)
        for level, skip in enumerate(skips[-2::-1]):
            x = tf.image.resize_nearest_neighbor(x, skip.shape[1:3])
            x = tf.nn.swish(conv(f"up{level}", tf.concat([x, skip], -1), width))
        return noisy / spread**2 + deviation / spread * conv("out", x, noisy.shape[-1])

    def loss(self, inputs, random):
        clean = inputs["images"] / 127.5 - 1
        deviation = WEAKEST * (STRONGEST / WEAKEST) ** random.uniform("strength", [clean.shape[0], 1, 1, 1])
        errors = tf.square(
            self.network(clean + deviation * random.normal("noise", clean.shape), deviation) - clean
        )
        return tf.reduce_mean(errors * (1 + deviation**-2), axis=[1, 2, 3])

    def sample(self, inputs, random):
        x = inputs["temperature"] * STRONGEST * random.normal("start", inputs["images"].shape)
        deviations = np.geomspace(STRONGEST, WEAKEST, STAGES, dtype=np.float32)
        for deviation, following in zip(deviations, [*deviations[1:], 0]):
            clean = self.network(x, tf.constant(deviation))
            x = clean + (x - clean) * (following / deviation)
        return (x + 1) * 127.5


FAMILY = extend.new_family("denoiser", Denoiser, Config)

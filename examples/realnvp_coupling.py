"""A Glow with the affine coupling of RealNVP (Dinh et al. 2017), whose log-scale is a tanh times a learnt gain.

tf_gen train examples/realnvp_coupling.py --preset demo
tf_gen sample runs/realnvp_glow --family examples/realnvp_coupling.py
"""

from tf_gen import extend
from tf_gen.extend import tf


class RealNvp(extend.Coupling):
    PARAMETERS = 2

    def weights(self, channels):
        return {"gain": extend.weight("gain", [channels], 1.0)}

    def forward(self, x, parameters, gain):
        shift, raw = parameters
        log_scale = gain * tf.tanh(raw)
        return x * tf.exp(log_scale) + shift, log_scale

    def inverse(self, y, parameters, gain):
        shift, raw = parameters
        return (y - shift) * tf.exp(-gain * tf.tanh(raw))


FAMILY = extend.family("glow").derive("realnvp_glow", coupling=RealNvp)

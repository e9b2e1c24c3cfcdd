"""A PixelCNN++ with the 256-way softmax of the first PixelCNN, in place of the mixture of logistics.

tf_gen train examples/softmax_pixelcnn.py --preset demo
tf_gen sample runs/softmax_pixelcnn --family examples/softmax_pixelcnn.py
"""

from tf_gen import extend
from tf_gen.extend import tf


class Softmax(extend.Head):
    PARAMETERS = 256

    def level_log_prob(self, level, logits):
        labels = tf.cast(tf.round(level), tf.int32)
        return -tf.nn.sparse_softmax_cross_entropy_with_logits(labels=labels, logits=logits)

    def draw_level(self, logits, uniforms, temperature):
        """Invert the cumulative distribution: the level is the number of its values below the uniform."""
        cumulative = tf.cumsum(tf.nn.softmax(logits / tf.maximum(temperature, 1e-6)), axis=-1)
        return tf.reduce_sum(tf.cast(cumulative < uniforms, tf.float32), axis=-1)


FAMILY = extend.family("pixelcnn").derive("softmax_pixelcnn", head=Softmax)

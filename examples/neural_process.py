"""Few-shot regression of sinusoids with a neural process (Garnelo et al. 2018)."""

import sinusoids
import tensorflow.compat.v1 as tf
from sinusoids import dense

FEATURES, Z_DIM, NOISE_DEVIATION = 128, 32, 0.2


def encode(x, y):
    """The Gaussian over z that a set of points gives: its mean and log-variance."""
    hidden = tf.concat([x, y], axis=1)
    for layer in range(3):
        hidden = tf.nn.relu(dense(hidden, f"encoder_{layer}", FEATURES))
    pooled = tf.nn.relu(dense(tf.reduce_mean(hidden, axis=0, keepdims=True), "pooled", FEATURES))
    return tf.split(dense(pooled, "gaussian", 2 * Z_DIM), 2, axis=1)


def decode(x, z):
    hidden = x
    for layer in range(3):
        both = dense(hidden, f"decoder_{layer}", 2 * FEATURES) + dense(z, f"code_{layer}", 2 * FEATURES)
        value, gate = tf.split(both, 2, axis=1)
        hidden = tf.tanh(value) * tf.sigmoid(gate)
    return dense(hidden, "output", 1)


class NeuralProcess(sinusoids.Regressor):
    """Encodes the given points as a latent z, and decodes z into a function."""

    def __init__(self):
        super().__init__()
        x, y = tf.concat([self.x_context, self.x_target], 0), tf.concat([self.y_context, self.y_target], 0)
        with tf.variable_scope("networks", reuse=tf.AUTO_REUSE):
            prior_mean, prior_log_variance = encode(self.x_context, self.y_context)
            mean, log_variance = encode(x, y)
            fitted = decode(x, mean + tf.exp(log_variance / 2) * tf.random_normal([1, Z_DIM]))
            self.prediction = decode(self.x_target, prior_mean)
        log_ratio = log_variance - prior_log_variance
        kl = tf.exp(log_ratio) - log_ratio - 1 + (mean - prior_mean) ** 2 * tf.exp(-prior_log_variance)
        self.loss = tf.reduce_sum((fitted - y) ** 2) / (2 * NOISE_DEVIATION**2) + tf.reduce_sum(kl) / 2


def main(argv=None):
    def draw_sizes(random):
        return random.integers(1, 30), random.integers(1, 10)

    return sinusoids.main("neural_process", NeuralProcess, draw_sizes, argv)


if __name__ == "__main__":
    main()

"""Few-shot regression of sinusoids with model-agnostic meta-learning (Finn et al. 2017)."""

import itertools

import sinusoids
import tensorflow.compat.v1 as tf

WIDTHS, INNER_RATE = (1, 256, 256, 256, 256, 1), 0.01


def network(x, weights):
    """The weights are arguments, so that adapted ones can stand in for the variables."""
    for layer, (kernel, bias) in enumerate(zip(weights[::2], weights[1::2])):
        x = (tf.nn.relu(x) if layer else x) @ kernel + bias
    return x


class Maml(sinusoids.Regressor):
    """Learns weights from which one gradient step on the given points fits their function."""

    def __init__(self):
        super().__init__()
        weights = []
        for layer, shape in enumerate(itertools.pairwise(WIDTHS)):
            weights.append(tf.get_variable(f"kernel_{layer}", shape))
            weights.append(tf.get_variable(f"bias_{layer}", shape[1:], initializer=tf.zeros_initializer()))
        error = tf.reduce_mean((network(self.x_context, weights) - self.y_context) ** 2)
        # The outer gradient flows through this step.
        adapted = [w - INNER_RATE * gradient for w, gradient in zip(weights, tf.gradients(error, weights))]
        self.prediction = network(self.x_target, adapted)
        self.loss = tf.reduce_mean((self.prediction - self.y_target) ** 2)


def main(argv=None):
    return sinusoids.main("maml", Maml, lambda random: (sinusoids.SHOTS, sinusoids.SHOTS), argv)


if __name__ == "__main__":
    main()

"""Cheaper gradients for two of TensorFlow's operations on a CPU. The values stay TensorFlow's own."""

from __future__ import annotations

from tf_gen.compat import Operation, Tensor, tf
from tf_gen.nn.style import current_style


@tf.RegisterGradient("TfGenElu")
def _elu_gradient(elu: Operation, arriving: Tensor) -> Tensor:
    return tf.raw_ops.EluGrad(gradients=arriving, outputs=elu.outputs[0])


def elu(x: Tensor) -> Tensor:
    """Its gradient reads the output, as in TensorFlow 1. Today's keeps the input too, and takes three passes."""
    if not current_style().products:
        return tf.nn.elu(x)
    with tf.get_default_graph().gradient_override_map({"Elu": "TfGenElu"}):
        return tf.nn.elu(x)


@tf.RegisterGradient("TfGenConv")
def _conv_gradient(conv: Operation, arriving: Tensor) -> tuple[Tensor, Tensor]:
    x, kernel = conv.inputs
    (_, _, width, inputs), (down, across, _, outputs) = x.shape, kernel.shape
    # With all pixels in one column, what a tap reads is a run of that column, and needs no copy.
    starts = [row * width + column for row in range(down) for column in range(across)]
    widened = tf.pad(arriving, [(0, 0), (0, down - 1), (0, across - 1), (0, 0)])
    pixels, weights = tf.reshape(x, [-1, inputs]), tf.reshape(widened, [-1, outputs])
    count = pixels.shape[0] - starts[-1]
    taps = [tf.matmul(pixels[start : start + count], weights[:count], transpose_a=True) for start in starts]
    of_x = tf.raw_ops.Conv2DBackpropInput(
        input_sizes=x.shape, filter=kernel, out_backprop=arriving, strides=[1] * 4, padding="VALID"
    )
    return of_x, tf.reshape(tf.stack(taps), kernel.shape)


def valid_conv(x: Tensor, kernel: Tensor) -> Tensor:
    """A convolution of stride 1 and known shape, whose kernel's gradient is one matrix product for each tap."""
    with tf.get_default_graph().gradient_override_map({"Conv2D": "TfGenConv"}):
        return tf.nn.conv2d(x, kernel, [1] * 4, "VALID")

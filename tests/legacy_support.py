"""Fixtures for the code that reads FLAGS, and stand-ins for the Inception graphs."""

import dataclasses

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from tests.support import ROOT
from tf_gen import FLAGS
from tf_gen.compat import tf

STAND_IN = ROOT / "tests/reference/mmd_gan/run_api/stand_in_inception.pb"
FEATURES, CLASSES = 6, 5


@pytest.fixture(autouse=True)
def flags(tmp_path, monkeypatch):
    """FLAGS and the cache point into the test's folder, and are put back afterwards."""
    for field in dataclasses.fields(FLAGS):
        monkeypatch.setattr(FLAGS, field.name, getattr(FLAGS, field.name))
    FLAGS.DEFAULT_IN, FLAGS.DEFAULT_OUT = str(tmp_path / "in"), str(tmp_path / "out")
    FLAGS.DEFAULT_DOWNLOAD, FLAGS.INCEPTION_V1 = str(tmp_path / "raw"), str(STAND_IN)
    monkeypatch.setenv("TF_GEN_CACHE", str(tmp_path.parent / f"{tmp_path.name}-cache"))
    return FLAGS


@pytest.fixture
def graph():
    with tf.Graph().as_default() as graph:
        yield graph


def events_in(folder):
    return EventAccumulator(str(folder), purge_orphaned_data=False).Reload()


def stand_in_weights():
    random = np.random.default_rng(0)
    shapes = ((23, 23, 3, FEATURES), (FEATURES, CLASSES), (CLASSES,))
    return [random.normal(0, scale, shape).astype(np.float32) for scale, shape in zip((0.05, 3, 2), shapes)]


def write_stand_in(path, form, fixed_early=False):
    """A tiny network with the tensor names of a real graph. Both forms compute the same features.

    The original form is as awkward as the real one: a JPEG decoder, a batch of 1 in its shapes and in a
    reshape, and an op that later graph versions refuse. With `fixed_early`, pool_3 itself takes one image.
    """
    kernel, weights, biases = stand_in_weights()
    with tf.Graph().as_default() as graph:
        if form == "original":
            picture = tf.image.decode_jpeg(tf.constant(b"", name="DecodeJpeg/contents"), 3, name="DecodeJpeg")
            x = tf.expand_dims(tf.cast(picture, tf.float32), 0, name="ExpandDims")
            x = tf.multiply(tf.image.resize_bilinear(x, [299, 299]) - 128, 1 / 128, name="Mul")
        else:
            x = tf.placeholder(tf.float32, [None, 299, 299, 3], name="Mul")
        x = tf.reshape(x, [1, 299, 299, 3]) if fixed_early else x
        x = tf.nn.conv2d(x, kernel, [1, 23, 23, 1], "VALID")
        tf.zeros([FEATURES], name="zeros"), tf.ones([FEATURES], name="ones")
        pool = tf.nn.avg_pool(
            tf.nn.relu(tf.identity(x, "norm")), [1, 13, 13, 1], [1] * 4, "VALID", name="pool_3"
        )
        rows = tf.reshape(pool, [1 if form == "original" else -1, FEATURES])
        name = "softmax/logits/MatMul" if form == "original" else "product"
        product = tf.matmul(rows, tf.constant(weights, name="softmax/weights"), name=name)
        tf.nn.bias_add(product, biases, name="softmax/logits/sum" if form == "original" else "logits")
    definition = graph.as_graph_def(add_shapes=True)
    if form == "original":
        definition.ClearField("versions")
        (node,) = (node for node in definition.node if node.name == "norm")
        node.op = "BatchNormWithGlobalNormalization"
        node.input.extend(["zeros", "ones", "zeros", "ones"])
        node.attr["variance_epsilon"].f, node.attr["scale_after_normalization"].b = 0.0, False
    path.write_bytes(definition.SerializeToString())
    return path

"""A script in the style of 2017, for `tf_gen run`. It prints what it finds as JSON."""

import json
import sys
import tempfile

import horovod.tensorflow as hvd
import memory_saving_gradients
import numpy as np
import tensorflow as tf
import tensorflow.contrib.slim as slim
import tensorflow.nn
from tensorflow import placeholder
from tensorflow.contrib import layers
from tensorflow.contrib.framework import arg_scope
from tensorflow.train import Saver

from tf_gen.legacy.tf1.failure import explain


def imports():
    same = [placeholder is tf.compat.v1.placeholder, Saver is tf.train.Saver, tensorflow.nn is tf.nn]
    return [*same, slim.conv2d is layers.conv2d, slim.arg_scope is arg_scope, not tf.executing_eagerly()]


def initialised_chain(length):
    """Each layer's scale starts from the data that has passed through the layers before it."""
    x = tf.constant([1.0, 3.0])
    for index in range(length):
        scale = tf.get_variable(f"scale{index}", initializer=1 / tf.reduce_max(x))
        x = 2 * x * scale.initialized_value()
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        return {"scale": float(session.run(scale)), "operations": len(session.graph.get_operations())}


def training():
    hvd.init()
    images = np.random.RandomState(0).rand(4, 2, 32, 32).astype(np.float32)
    with tf.device("/gpu:5"):
        x = tf.constant(images)
        for _ in range(4):
            x = tf.tanh(tf.layers.conv2d(x, 2, 3, padding="same", data_format="channels_first"))
        loss, weights = tf.reduce_mean(tf.square(x - 0.5)), tf.trainable_variables()
        gradients = memory_saving_gradients.gradients_memory(loss, weights)
        step = hvd.DistributedOptimizer(tf.train.AdamOptimizer(0.02)).minimize(loss)
    with tf.Session() as session, tempfile.TemporaryDirectory() as folder:
        session.run(tf.global_variables_initializer())
        session.run(hvd.broadcast_global_variables(0))
        error = session.run(tf.global_norm([a - b for a, b in zip(gradients, tf.gradients(loss, weights))]))
        path = Saver().save(session, f"{folder}/model.ckpt")
        losses = [float(session.run([loss, step])[0]) for _ in range(10)]
        Saver().restore(session, path)
        return {
            "ranks": hvd.size(),
            "losses": losses,
            "restored": float(session.run(loss)),
            "gradient_error": float(error),
        }


def gone_in_a_template():
    tf.make_template("model", lambda: tf.contrib.seq2seq.BasicDecoder)()


def gone_module():
    import tensorflow.contrib.factorization.python  # noqa: F401


def gone_name():
    from tensorflow.contrib.graph_editor import copy  # noqa: F401


def gone_estimator():
    return tf.contrib.learn.Estimator


def own_mistake():
    return sys.no_such_name


def outcome(part, *arguments):
    with tf.Graph().as_default():
        return part(*arguments)


def message(part):
    try:
        outcome(part)
    except (AttributeError, ImportError) as error:
        return explain(error)
    return "It ran."


if __name__ == "__main__":
    failing = (gone_in_a_template, gone_module, gone_name, gone_estimator, own_mistake)
    found = {
        "imports": imports(),
        "chains": [outcome(initialised_chain, length) for length in (10, 20)],
        "training": outcome(training),
        "messages": [message(part) for part in failing],
    }
    print(json.dumps(found))

import subprocess
import sys

import numpy as np
import pytest

import tf_gen
from tests.support import built_training, relative_distance, small_images, subprocess_environment
from tf_gen.checkpoints.state import read_state
from tf_gen.compat import tf
from tf_gen.optim.checkpoint_choice import keep
from tf_gen.optim.memory_saving import dense_gradients

DEPTH = 9


@pytest.fixture
def session():
    with tf.Graph().as_default(), tf.Session() as session:
        yield session


def residual_network(use_resource=True):
    """With stateful dropout, weight decay, a branch and a loop."""
    x, outputs, weights = tf.random_normal([64, 32]), [], []
    for layer in range(DEPTH):
        weights.append(tf.Variable(tf.random_normal([32, 32], stddev=0.1), use_resource=use_resource))
        x = x + tf.nn.dropout(tf.tanh(tf.matmul(x, weights[-1])), rate=0.5)
        if layer == 3:
            x = tf.cond(tf.reduce_sum(x) > 0, lambda x=x: tf.sin(x), lambda x=x: tf.cos(x))
        if layer == 5:
            x = tf.while_loop(lambda i, _: i < 2, lambda i, y: (i + 1, tf.tanh(y)), (0, x))[1]
        outputs.append(x)
    return tf.reduce_mean(tf.square(x)) + 1e-3 * sum(map(tf.nn.l2_loss, weights)), weights, outputs


@pytest.mark.parametrize("use_resource", [True, False])
@pytest.mark.parametrize("choice", ["list", "collection", "speed", "memory"])
def test_equal_to_plain_gradients(session, choice, use_resource):
    loss, weights, outputs = residual_network(use_resource)
    for output in outputs[2::3]:
        tf.add_to_collection("checkpoints", output)
    unused = tf.Variable(1.0)
    plain = tf.gradients(loss, weights, 2.0)
    *saving, nothing = tf_gen.gradients(
        loss, [*weights, unused], 2.0, outputs[2::3] if choice == "list" else choice
    )
    copied = [op.type for op in session.graph.get_operations() if "recomputed" in op.name]
    assert nothing is None and "Tanh" in copied and "RandomUniform" not in copied
    assert ("MatMul" in copied) == (choice != "speed")
    session.run(tf.global_variables_initializer())
    assert relative_distance(*session.run([saving, plain])) < 1e-6


def test_trainers_spare_the_last_sixteenth(session):
    x, weights = tf.random_normal([64, 32]), []
    for _ in range(32):
        weights.append(tf.Variable(tf.random_normal([32, 32], stddev=0.03)))
        x = x + tf.tanh(tf.matmul(x, weights[-1]))
        keep(x)
    loss = tf.reduce_mean(tf.square(x))
    saving, plain = (dense_gradients(loss, weights, save_memory) for save_memory in (True, False))
    copied = [op.type for op in session.graph.get_operations() if "recomputed" in op.name]
    assert copied.count("Tanh") == 30
    session.run(tf.global_variables_initializer())
    assert relative_distance(*session.run([saving, plain])) < 1e-6


def convolutions_distance(layout, optimised):
    x, variables = tf.random_normal([4, 8, 8, 8]), []
    for layer in range(4):
        variables += [tf.Variable(0.1 * tf.random_normal(shape)) for shape in ([3, 3, 8, 8], [8])]
        x = tf.tanh(
            tf.nn.bias_add(
                tf.nn.conv2d(x, variables[-2], 1, "SAME", data_format=layout), variables[-1], layout
            )
        )
        if layer == 1:
            kept = x
    loss, config = tf.reduce_sum(tf.square(x)), tf.ConfigProto()
    config.graph_options.rewrite_options.disable_meta_optimizer = not optimised
    both = [tf_gen.gradients(loss, variables, checkpoints=[kept]), tf.gradients(loss, variables)]
    with tf.Session(config=config) as session:
        session.run(tf.global_variables_initializer())
        return relative_distance(*session.run(both))


@pytest.mark.slow
def test_convolutions_under_onednn():
    """TensorFlow chooses oneDNN by the processor, as it is imported."""
    script = f"""from {__name__} import *
for layout in ("NHWC", "NCHW"):
    for optimised in (False, True):
        with tf.Graph().as_default():
            print(convolutions_distance(layout, optimised))"""
    environment = {**subprocess_environment(), "TF_ENABLE_ONEDNN_OPTS": "1"}
    done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert [float(x) < 1e-5 for x in done.stdout.split()] == [True] * 4


def test_errors(session):
    loss, weights, _ = residual_network()
    small = tf.Variable([1.0, 2.0])
    for words, call in [
        ("not 'fast'", lambda: tf_gen.gradients(loss, weights, checkpoints="fast")),
        ("selects no tensor", lambda: tf_gen.gradients_collection(loss, weights)),
        ("selects no tensor", lambda: tf_gen.gradients(loss, weights, checkpoints=[])),
        ("no articulation point", lambda: tf_gen.gradients_memory(tf.reduce_sum(tf.sin(small)), [small])),
    ]:
        with pytest.raises(ValueError, match=words):
            call()


@pytest.mark.parametrize(
    ("family", "sizes"),
    [
        ("pixelcnn", {}),
        ("pixelsnail", {"nr_blocks": 2}),
        pytest.param("dual", {"resnet_units": 2, "lm_constant": 3}, marks=pytest.mark.slow),
    ],
)
@pytest.mark.slow
def test_trainers_with_dropout_and_two_towers(family, sizes, record_property):
    def slots_after_one_step(save_memory):
        settings = {
            "nr_resnet": 1,
            "nr_filters": 8,
            "nr_gpu": 2,
            "batch_size": 2,
            "save_memory": save_memory,
            **sizes,
        }
        with built_training(family, settings, *small_images(4, 16)) as (training, session):
            assert any("recomputed" in op.name for op in session.sess.graph.get_operations()) == save_memory
            session.start_queues()
            training.step(session, 0)
            state = read_state(session.sess, training.state)
        first_moments = [f"Variable_{index}" for index in range(2, len(state), 2)]
        return [state[key] for key in state if key in first_moments or key.endswith("Momentum")]

    distance = relative_distance(slots_after_one_step(True), slots_after_one_step(False))
    record_property("distance", distance)
    assert distance < 1e-5 and np.isfinite(distance)

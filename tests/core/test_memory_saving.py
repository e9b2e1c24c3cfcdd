import numpy as np
import pytest

import tf_gen
from tests.support import built_training, relative_distance, small_images
from tf_gen.compat import tf
from tf_gen.run.state import read_state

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

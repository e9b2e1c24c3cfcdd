import numpy as np
import pytest

import tf_gen
from tf_gen.checkpoints.state import read_state
from tf_gen.compat import tf
from tf_gen.nn.moving import Observation, apply_observations
from tf_gen.optim import classic
from tf_gen.optim.packing import Packing, by_name
from tf_gen.optim.polyak import Polyak

SHAPES = [(2, 3), (), (4,), (5, 1)]


@pytest.fixture
def session():
    with tf.Graph().as_default(), tf.Session() as session:
        yield session


def variables(**keywords):
    random = np.random.default_rng(0)
    return [tf.Variable(random.normal(size=shape), dtype=tf.float32, **keywords) for shape in SHAPES]


def loss_of(parameters):
    return sum(tf.reduce_sum(tf.sin(3 * parameter)) for parameter in parameters)


@pytest.mark.parametrize("bucket_size", [0, 7, 100])
def test_packing_round_trip(session, bucket_size):
    tensors = [tf.constant(np.random.default_rng(0).normal(size=shape)) for shape in SHAPES]
    packing = Packing(tensors, bucket_size)
    assert len(packing) == {0: 4, 7: 3, 100: 1}[bucket_size]
    for before, after in zip(*session.run([tensors, packing.unpack(packing.pack(tensors))])):
        np.testing.assert_array_equal(after, before, strict=True)


@pytest.mark.parametrize("use_resource", [True, False])
@pytest.mark.parametrize("mom1", [0.9, 0.0])
def test_adam_updates_has_its_epsilon_inside_the_root(session, mom1, use_resource):
    weight = tf.Variable([1.0, -2.0], name="weight", use_resource=use_resource)
    step = tf_gen.adam_updates([weight], 1e-4 * tf.reduce_sum(weight**2), lr=0.1, mom1=mom1)
    assert len(tf.global_variables()) == (4 if mom1 else 3) and len(tf.trainable_variables()) == 1
    session.run(tf.global_variables_initializer())
    expected, first, second = np.array([1.0, -2.0]), 0, 0
    for t in (1, 2, 3):
        session.run(step)
        first = mom1 * first + (1 - mom1) * 2e-4 * expected
        second = 0.999 * second + 0.001 * (2e-4 * expected) ** 2
        expected = expected - 0.1 * first / (1 - mom1**t) / np.sqrt(second / (1 - 0.999**t) + 1e-8)
    np.testing.assert_allclose(session.run(weight), expected, rtol=1e-5)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (classic.GradientDescent, lambda: tf.train.GradientDescentOptimizer(0.1)),
        (classic.Momentum, lambda: tf.train.MomentumOptimizer(0.1, 0.9)),
        (classic.RMSProp, lambda: tf.train.RMSPropOptimizer(0.1)),
        (classic.TextbookAdam, lambda: tf.train.AdamOptimizer(0.1)),
    ],
)
def test_classic_rules_equal_tensorflows(session, ours, theirs):
    a, b = variables(), variables()
    steps = [ours(a).apply(tf.gradients(loss_of(a), a), 0.1), theirs().minimize(loss_of(b), var_list=b)]
    session.run(tf.global_variables_initializer())
    for _ in range(3):
        session.run(steps)
    for found, expected in zip(*session.run([a, b])):
        np.testing.assert_allclose(found, expected, atol=1e-5)


def test_polyak_averages_the_weights_from_before_the_update_and_swaps(session):
    weight = tf.Variable([1.0], name="w")
    polyak = Polyak([weight], 0.75)
    with tf.control_dependencies([polyak.update()]):
        step = weight.assign_add([4.0]).op
    state = {**by_name([weight]), **polyak.keys()}
    for operation in (tf.global_variables_initializer(), polyak.start(), step, step, polyak.swap()):
        session.run(operation)
    assert read_state(session, state) == {"w": [2.0], "w/ExponentialMovingAverage": [9.0]}


def test_observations_apply_in_tower_order(session):
    average = tf.Variable(1.0)
    gathered = [tf.constant([2.0, 8.0]), tf.constant([4.0, 16.0])]
    move = apply_observations([Observation(average, x[0], 0.5) for x in gathered], gathered)
    session.run(average.initializer)
    session.run(move)
    assert session.run(average) == ((((1 + 2) / 2 + 4) / 2 + 8) / 2 + 16) / 2

"""Every `Style`, and --jit, against plain float32 operations."""

import dataclasses
import functools
import threading
import zlib

import numpy as np
import pytest

from tests.autoregressive import assert_cached_equals_whole, random_model
from tests.gpu.watch import operations_by_device
from tests.support import FAMILY, arrays_of, assert_same_arrays, log_of, relative_distance
from tf_gen.compat import tf
from tf_gen.errors import SettingError
from tf_gen.models.pixelcnn.layers import DataInit, Pass
from tf_gen.models.pixelcnn.network import Network
from tf_gen.nn.causal import Reach, WholeImage
from tf_gen.nn.fast import products
from tf_gen.nn.fast.blocks import block
from tf_gen.nn.fast.xla import compiled
from tf_gen.nn.layers import concat_elu, diagonal
from tf_gen.nn.randomness import Randomness
from tf_gen.nn.raster import Recorder
from tf_gen.nn.raster.recorder import Tiled, slide
from tf_gen.nn.streams import flat
from tf_gen.nn.style import Style, styled
from tf_gen.parallel.devices import Devices
from tf_gen.training.trainer import train

LEAN = {"pixelcnn": {"save_memory": True}, "glow": {"gradient_checkpointing": 2}}
NETWORK_WORK = {"Conv2D", "MatMul", "BiasAdd", "Elu", "Relu", "Sigmoid", "Tanh"}


def with_gradients(function, arrays, style):
    with tf.Graph().as_default() as graph, styled(style), tf.Session() as session:
        inputs = [tf.placeholder(tf.float32, x.shape) for x in arrays]
        y = function(*inputs)
        found = session.run([y, *tf.gradients(tf.sin(y), inputs)], dict(zip(inputs, arrays)))
        return found, {operation.type for operation in graph.get_operations()}


def random_arrays(*shapes):
    random = np.random.default_rng(0)
    return [0.1 * random.standard_normal(shape, np.float32) for shape in shapes]


def valid(x, kernel):
    return products.conv2d(x, kernel, padding="VALID")


@pytest.mark.parametrize(
    ("function", "shapes"),
    [
        (valid, [(3, 17, 26, 128), (2, 3, 128, 136)]),
        (valid, [(3, 25, 17, 136), (2, 2, 136, 128)]),
        (products.conv2d, [(4, 16, 16, 128), (3, 3, 128, 136)]),
        (functools.partial(products.conv2d, stride=2), [(16, 16, 16, 32), (4, 4, 32, 128)]),
        (functools.partial(products.conv2d_transpose, stride=2), [(16, 8, 8, 128), (4, 4, 40, 128)]),
        (products.conv_from_few, [(2, 6, 7, 3), (3, 3, 3, 8)]),
        (products.conv_to_few, [(2, 4, 5, 8), (3, 3, 8, 3)]),
    ],
)
def test_products_equal_convolutions(function, shapes):
    arrays = random_arrays(*shapes)
    found, kinds = with_gradients(function, arrays, Style(products=True))
    assert not any("Conv" in kind for kind in kinds)
    for actual, expected in zip(found, with_gradients(function, arrays, Style())[0]):
        assert relative_distance([actual], [expected]) < 2e-6


def test_no_output_of_a_tile_reads_a_later_pixel():
    x, kernel = random_arrays((4, 17, 18, 128), (2, 3, 128, 128))
    changed = x.copy()
    changed[:, 8:] += 1000
    changed[:, :, 9:] += 1000
    a, b = (with_gradients(valid, [images, kernel], Style(products=True))[0][0] for images in (x, changed))
    np.testing.assert_array_equal(a[:, :7, :7], b[:, :7, :7])


@pytest.mark.parametrize(("count", "reach"), [(3, Reach.CENTRED), (2, Reach.LEFT)])
def test_the_samplers_rows_equal_plain_sums(count, reach):
    above, row, kernel, bias = map(tf.constant, random_arrays((16, 3, 8), (16, 3, 8), (2, count, 8, 5), (5,)))
    tiled, taps = Tiled(count, reach, 16), [tf.reshape(x, [16, 5]) for x in tf.unstack(kernel, axis=1)]
    found = tiled.convolve([tiled.map_row(above), tiled.map_row(row)], tiled.map_kernel(kernel), bias)
    assert relative_distance([found], [slide(tf.concat([above, row], -1), taps, bias, reach)]) < 2e-6


def test_the_sampler_of_a_wide_model_equals_the_whole_pass(monkeypatch):
    monkeypatch.setattr("tf_gen.nn.fast.winograd.CHANNELS", 6)
    with random_model(channels=3, image_shape=(4, 16)) as model:
        assert_cached_equals_whole(model)
        assert any(x.type == "PartitionedCall" for x in model.runner.graph.get_operations())


@pytest.mark.parametrize(("taps", "padding"), [((2, 3), "VALID"), ((4, 4), "SAME"), ((1, 1), "SAME")])
def test_the_cheaper_gradients_equal_tensorflows(taps, padding):
    def layer(x, kernel):
        y = WholeImage().right(products.conv2d(concat_elu(x), kernel, padding=padding))
        # A gradient penalty differentiates twice.
        return y + tf.reduce_sum(tf.gradients(tf.square(y), x)[0] ** 2)

    arrays = random_arrays((2, 5, 7, 8), (*taps, 16, 17))
    found, kinds = with_gradients(layer, arrays, Style(products=True))
    assert "EluGrad" in kinds and "StridedSliceGrad" not in kinds
    for actual, expected in zip(found, with_gradients(layer, arrays, Style())[0]):
        assert relative_distance([actual], [expected]) < 1e-4


def residual(x, layer, factor):
    return x + factor * tf.tanh(products.project(x, layer["matrix"])) * x


def test_a_traced_block_equals_the_plain_one_and_is_traced_once():
    graphs = []

    def network(x, first, second):
        graphs.append(x.graph)
        for matrix, factor in ((first, 2.0), (second, 2.0), (first, 2.0), (second, -1.0)):
            x = block(residual, x, {"matrix": matrix}, factor)
        return x

    arrays = random_arrays((5, 4), (4, 4), (4, 4))
    found, kinds = with_gradients(network, arrays, Style(traced=True))
    assert "Tanh" not in kinds and len(graphs[0].as_graph_def().library.function) == 4
    assert relative_distance(found, with_gradients(network, arrays, Style())[0]) < 1e-6


@pytest.mark.parametrize("by_xla", [False, True])
def test_draws_are_those_of_tensorflows_stateless_operation(by_xla):
    def draws(key):
        random = Randomness(key, "scope/")
        with styled(compiled=by_xla):
            return random.uniform("a", [3, 7, 5]), random.dropout("a", tf.ones([3, 7, 5]), 0.3)

    key = -7346234987234987123
    seed = tf.constant([key, zlib.crc32(b"scope/a")], tf.int64)
    expected = tf.raw_ops.StatelessRandomUniform(shape=[3, 7, 5], seed=seed).numpy()
    uniform, dropped = tf.function(draws, jit_compile=by_xla, autograph=False)(tf.constant(key, tf.int64))
    np.testing.assert_array_equal(uniform, expected)
    np.testing.assert_array_equal(dropped > 0, expected >= np.float32(0.3))


class Scaled(Network):
    """A user's own block, with a weight and a layer that PixelCNN++ lacks."""

    def block(self, layers, x, reach, side):
        hidden = layers.conv(layers.dropout(layers.ops.map(tf.nn.swish, x)), 5, reach)
        if side is not None:
            hidden -= 0.5 * layers.dense(side, 5)
        hidden *= 1 - layers.ops.map(tf.sigmoid, hidden)
        hidden = layers.conditioned(layers.dense(hidden, x.shape[-1], init_scale=0.1))
        return x + layers.weight("scale", [x.shape[-1]], 0.7) * hidden

    def features(self, layers, image):
        return flat(layers, image, self.config.nr_filters, repeats=2).ul[-1]


def test_a_block_of_ones_own_is_traced_and_initialised():
    config = FAMILY["pixelcnn"].config(nr_resnet=1, nr_filters=4, nr_logistic_mix=2, channels=3)
    (images,) = random_arrays((2, 4, 4, 3))

    def gradients(style):
        with tf.Graph().as_default() as graph, styled(style), tf.Session() as session:
            tf.set_random_seed(0)
            network, init = Scaled(config), DataInit()
            how = Pass(condition=tf.eye(2), random=Randomness(1), dropout_p=0.2)
            network(images, dataclasses.replace(how, init=init))
            found = tf.gradients(network.loss(tf.constant(images), how), tf.trainable_variables())
            session.run(tf.global_variables_initializer())
            session.run(init.assignments)
            calls = sum(x.type == "PartitionedCall" for x in graph.get_operations())
            return [x.op.name for x in tf.trainable_variables()], session.run(found), calls

    (names, traced, calls), (plain_names, plain, _) = gradients(Style(traced=True)), gradients(Style())
    assert names == plain_names and "model/scale_3" in names and calls == 3 * 4
    assert relative_distance(traced, plain) < 1e-4


def test_a_block_of_ones_own_has_the_cached_sampler(monkeypatch):
    monkeypatch.setattr(FAMILY["pixelcnn"].model, "NETWORK", Scaled)
    with random_model(class_conditional=True, classes=3, channels=3) as model:
        assert_cached_equals_whole(model)


def test_what_a_block_cannot_do_is_named():
    with tf.Graph().as_default(), styled(traced=True):
        with pytest.raises(SettingError, match="has state of its own"):
            block(lambda x: x * tf.get_variable("w", []), tf.ones([2]))
        with pytest.raises(TypeError, match=r"ops\.map"):
            tf.nn.relu(Recorder(4, 4).drawn(3))


def run(name, folder, **settings):
    family = FAMILY[name]
    given = {"preset": "tiny", "run_dir": folder, "max_steps": 2, "nr_gpu": 2, **settings}
    train(family.config, family.training, family.config.explicit(given), concludes=False)
    return [value for line in log_of(folder) for key, value in line.items() if key.startswith("train_")]


def programs(kinds):
    """A call that XLA does not compile would also show the operations within it."""
    return kinds["_XlaRun"] + kinds["PartitionedCall"]


def operations_run(monkeypatch):
    """From now on, the count of each kind of operation that each evaluation runs."""
    evaluations, plain = [], tf.Session.run

    def traced(session, fetches, feed_dict=None, *_, **__):
        trace, options = tf.RunMetadata(), tf.RunOptions(trace_level=tf.RunOptions.SOFTWARE_TRACE)
        result = plain(session, fetches, feed_dict, options, trace)
        if threading.current_thread() is threading.main_thread():
            evaluations.append(operations_by_device(trace)["CPU:0"])
        return result

    monkeypatch.setattr(tf.Session, "run", traced)
    return evaluations


@pytest.mark.slow
@pytest.mark.parametrize("name", LEAN)
def test_the_graph_for_a_gpu_gives_the_same_run(name, tmp_path, monkeypatch):
    """With plain convolutions, and with the optimizer's passes, which inline the traced blocks."""
    expected, configured = run(name, tmp_path / "cpu"), Devices.session_config
    monkeypatch.setattr("tf_gen.training.base.TRACED_FROM", 1)
    monkeypatch.setattr(Devices, "session_config", lambda self, **_: configured(self))
    monkeypatch.setattr(products, "_as_products", lambda x: False)
    assert relative_distance(run(name, tmp_path / "gpu", **LEAN[name]), expected) < 1e-5


@pytest.mark.slow
def test_traced_blocks_resume_bit_for_bit(tmp_path):
    deep = {"depth": 3, "gradient_checkpointing": 0}
    run("glow", tmp_path / "unbroken", **deep, max_steps=4)
    for steps in (2, 4):
        run("glow", tmp_path / "resumed", **deep, max_steps=steps)
    assert_same_arrays(arrays_of(tmp_path / "resumed"), arrays_of(tmp_path / "unbroken"))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["pixelcnn", "glow"])
def test_jit_and_bfloat16_follow_the_plain_run(name, tmp_path, monkeypatch, record_property):
    plain = run(name, tmp_path / "plain")
    monkeypatch.setattr("tf_gen.training.base.TRACED_FROM", 1)
    rounded = run(name, tmp_path / "rounded", precision="bfloat16")
    record_property("bfloat16", distance := relative_distance(rounded, plain))
    assert 0 < distance < 0.02
    assert {x.dtype for x in arrays_of(tmp_path / "rounded").values() if x.ndim > 1} == {np.dtype(np.float32)}

    evaluations = operations_run(monkeypatch)
    found = run(name, tmp_path / "jit", jit=True, **LEAN[name])
    record_property("jit", distance := relative_distance(found, plain))
    assert distance < 1e-4
    # Two steps of two towers, each of them one program.
    towers = [kinds for kinds in evaluations if "QueueDequeueV2" in kinds]
    assert [programs(kinds) for kinds in towers] == [1] * 4
    assert not any(kinds.keys() & NETWORK_WORK for kinds in towers)


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    [
        {"family": "pixelcnn", "class_conditional": True, "classes": 3},
        {"family": "pixelsnail", "model": "h12_pool2_smallkey", "nr_blocks": 1},
    ],
)
def test_the_compiled_sampler_is_one_program(settings, monkeypatch):
    evaluations = operations_run(monkeypatch)
    with random_model(channels=3, jit=True, **settings) as model:
        assert_cached_equals_whole(model)
    (sampling,) = [kinds for kinds in evaluations if programs(kinds)]
    assert programs(sampling) == 1 and not sampling.keys() & {"Elu", "LoopCond", "While", "StatelessWhile"}


@pytest.mark.parametrize("shape", [(4, 4), (5, 2), (2, 5)])
def test_the_diagonal_is_numpys(shape):
    (matrix,) = random_arrays(shape)
    np.testing.assert_array_equal(diagonal(tf.constant(matrix)), np.diagonal(matrix))


def test_a_compiled_piece_is_one_program_with_the_same_draws(monkeypatch):
    evaluations = operations_run(monkeypatch)
    with tf.Graph().as_default(), styled(traced=True, compiled=True):
        key = tf.placeholder(tf.int64, [])
        random, matrix = Randomness(key), tf.get_variable("matrix", [4, 4])
        x = random.dropout("dropout", random.normal("normal", [5, 4]), 0.3)
        y = block(residual, x, {"matrix": matrix.read_value()}, 2.0)
        plain = [x, y, *tf.gradients(y, matrix)]
        with tf.Session(config=Devices.find().session_config(for_training=True)) as session:
            session.run(matrix.initializer)
            expected, found = (session.run(outputs, {key: 2**40}) for outputs in (plain, compiled(plain)))
    np.testing.assert_array_equal(found[0], expected[0])
    assert relative_distance(found, expected) < 1e-5
    assert programs(evaluations[-1]) == 1 and not evaluations[-1].keys() & NETWORK_WORK

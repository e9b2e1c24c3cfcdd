"""A TensorFlow 1 script that computes with everything that `tf_gen run` supplies, and saves the values.

    python compute.py FILE.npz GROUP...

The stored files come from the real libraries, as case.json says. The tests run this script under `tf_gen run`.
"""

import gzip
import io
import os
import struct
import sys
import tempfile
import zlib

import numpy as np
import tensorflow as tf

# TensorFlow 0.12 and 1.3 cannot be had, so the real TensorFlow computes their calls in its own spelling.
REAL = tf.__version__.startswith("1.")


def noise(key, *shape):
    return np.random.RandomState(zlib.crc32(key.encode())).standard_normal(shape).astype(np.float32)


def evaluate(tensors):
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        return session.run(tensors)


def trained(build):
    """A layer's variables and collections, and its values before and after a step from set weights."""
    with tf.Graph().as_default(), tf.Session() as session:
        x = tf.placeholder_with_default(noise("x", 3, 6, 6, 4), [None, 6, 6, 4])
        y = build(x)
        variables, updates = tf.global_variables(), tf.get_collection(tf.GraphKeys.UPDATE_OPS)
        found = {
            "variables": [" ".join([v.name, str(v.shape.as_list()), v.op.type]) for v in variables],
            "trainable": [v.name for v in tf.trainable_variables()],
            "updates": len(updates),
        }
        loss = tf.reduce_sum(tf.sin(y)) + tf.losses.get_regularization_loss()
        gradients = tf.gradients(loss, [x, *tf.trainable_variables()])
        for v in variables:
            v.load(0.3 * np.abs(noise(v.name, *v.shape.as_list())) - 0.1 * ("variance" not in v.name))
        found["output"], gradients = session.run([y, gradients])
        found["gradients"] = np.concatenate([np.ravel(g) for g in gradients])
        for update in updates:  # Two updates of one variable would race.
            session.run(update)
        found["state"] = np.concatenate([np.ravel(v) for v in session.run(variables)] + [[0]])
        return found


def each_trained(**builders):
    return {name + "/" + key: value for name, f in builders.items() for key, value in trained(f).items()}


def shared(layer):
    def build(x):
        with tf.variable_scope("net"):
            first = layer(x)
        with tf.variable_scope("net", reuse=True):
            return first + layer(2 * x)

    return build


def recurrent(cell):
    return lambda x: tf.nn.dynamic_rnn(cell(), x[:, 0], dtype=tf.float32)[0]


def layers():
    t, norm, rnn = tf.layers, tf.layers.batch_normalization, tf.contrib.rnn
    decay = tf.contrib.layers.l2_regularizer(0.1)
    return each_trained(
        dense=lambda x: t.dense(t.dense(t.flatten(x), 5, tf.nn.relu), 2, kernel_regularizer=decay),
        conv1d=lambda x: t.conv1d(x[:, 0], 2, 3),
        conv2d=shared(lambda x: t.conv2d(t.conv2d(x, 3, 3, 2, "same"), 2, 2, use_bias=False, name="last")),
        conv3d=lambda x: t.conv3d(x[..., None], 2, 2),
        dilated=lambda x: t.Conv2D(2, 2, dilation_rate=2)(x),
        separable=lambda x: t.separable_conv2d(x, 2, 3),
        transposed=lambda x: t.conv2d_transpose(t.conv2d_transpose(x, 2, 3, 2), 1, 4, 2, "same"),
        pooling=lambda x: t.max_pooling2d(t.average_pooling2d(x, 3, 1, "same"), 2, 2),
        dropout_off=lambda x: t.dropout(x, 0.5),
        norm=shared(lambda x: norm(x, training=True, name="bn") * x),
        norm_once=lambda x: norm(x, momentum=0.6, training=True),
        norm_flat=lambda x: norm(x[:, 0, 0], momentum=0.6, training=True),
        norm_unfused=lambda x: norm(x, 1, momentum=0.6, training=True, fused=False, scale=False),
        norm_fed=lambda x: norm(x, momentum=0.6, training=tf.placeholder_with_default(True, [])),
        norm_inference=lambda x: norm(x),
        norm_renorm=lambda x: norm(x, training=True, renorm=True),
        lstm=recurrent(lambda: rnn.MultiRNNCell([rnn.BasicLSTMCell(3), rnn.LSTMCell(2)])),
        gru=recurrent(lambda: tf.nn.rnn_cell.GRUCell(3)),
    )


def channels_first():
    """On a CPU the real TensorFlow can only compute these with the channels last."""
    t, layout = tf.layers, {"data_format": "channels_last" if REAL else "channels_first"}

    def network(x):
        x = x if REAL else tf.transpose(x, [0, 3, 1, 2])
        x = t.conv2d(x, 3, (2, 3), (1, 2), "same", **layout)
        x = t.batch_normalization(x, -1 if REAL else 1, training=True)
        x = t.average_pooling2d(t.conv2d_transpose(x, 4, 3, (2, 1), **layout), (2, 1), 1, **layout)
        x = tf.depth_to_space(x, 2, data_format="NHWC" if REAL else "NCHW")
        x = t.max_pooling2d(x, (3, 2), (2, 1), **layout)
        return x if REAL else tf.transpose(x, [0, 2, 3, 1])

    return trained(network)


def contrib_layers():
    from tensorflow.contrib.framework.python.ops import add_arg_scope, arg_scope

    c, slim = tf.contrib.layers, tf.contrib.slim

    @add_arg_scope
    def scaled(x, by=1.0, plus=0.0):
        return by * x + plus

    def scoped(x):
        with arg_scope([scaled], by=2.0), arg_scope([scaled], plus=0.5) as inner:
            x = scaled(scaled(x), by=0.25)
        with arg_scope(inner):
            return scaled(x)

    def network(x):
        norm = {"normalizer_fn": slim.batch_norm, "normalizer_params": {"decay": 0.6}}
        with slim.arg_scope([slim.conv2d], weights_regularizer=slim.l1_regularizer(0.1), **norm):
            return slim.max_pool2d(slim.repeat(x, 2, slim.conv2d, 3, [3, 3], scope="block"), 2)

    return each_trained(
        arg_scope=scoped,
        slim=network,
        connected=lambda x: c.fully_connected(c.linear(c.flatten(x), 5), 2),
        conv2d=shared(lambda x: c.conv2d(x, 2, 3, 2, scope="c")),
        transposed=lambda x: c.conv2d_transpose(x, 2, 4, 2),
        separable=lambda x: c.separable_conv2d(x, 2, 3, 2),
        pooling=lambda x: c.avg_pool2d(x, 2),
        norm=lambda x: c.batch_norm(x, decay=0.6, scale=True),
        norm_in_place=lambda x: c.batch_norm(x, decay=0.6, updates_collections=None),
        norm_flat=lambda x: c.batch_norm(x[:, 0, 0], decay=0.6, fused=False),
        norm_inference=lambda x: c.batch_norm(x, is_training=False),
        layer_norm=c.layer_norm,
        instance_norm=c.instance_norm,
        group_norm=lambda x: c.group_norm(x, 2),
        softmax=c.softmax,
    )


def initialisers():
    c = tf.contrib.layers
    tf.set_random_seed(1)
    makers = {
        "he": c.variance_scaling_initializer(seed=2),
        "fan_out": c.variance_scaling_initializer(1.0, "FAN_OUT", True, seed=2),
        "xavier": c.xavier_initializer(seed=2),
        "xavier_normal": c.xavier_initializer_conv2d(uniform=False, seed=2),
    }
    tensors = {name: tf.get_variable(name, [2, 2, 3, 5], initializer=f) for name, f in makers.items()}
    # Variables that start from others, with and without saying so.
    tensors["doubled"] = tf.Variable(2 * tensors["he"])
    chain = tensors["xavier"]
    for _ in range(3):
        tensors["chain"] = chain = tf.Variable(3 * chain.initialized_value() + 1)
    tensors["dropout"] = tf.layers.dropout(tf.ones([40]), 0.25, seed=3, training=True)
    tensors["contrib_dropout"] = c.dropout(tf.ones([40]), 0.25, seed=3)
    return evaluate(tensors)


def version_0_12():
    a, b, labels = tf.constant(noise("a", 2, 4)), tf.constant(noise("b", 2, 4)), tf.constant([1, 3])
    p, nn = tf.nn.softmax(b), tf.nn
    either = {
        "concat": (lambda: tf.concat([a, b], 1), lambda: tf.concat(1, [a, b])),
        "concat_named": (lambda: tf.concat([a, b], 0), lambda: tf.concat(concat_dim=0, values=[a, b])),
        "concat_today": (lambda: tf.concat([a, b], 1),) * 2,
        "split": (lambda: tf.split(a, 2, 1), lambda: tf.split(1, 2, a)),
        "split_today": (lambda: tf.split(a, 2, 1),) * 2,
        "select": (lambda: tf.where(a[:, 0] > 0, a, b), lambda: tf.select(a[:, 0] > 0, a, b)),
        "reverse": (lambda: tf.reverse(a, [1]), lambda: tf.reverse(a, [False, True])),
        "arithmetic": (lambda: -(a * b - 1 / b), lambda: tf.neg(tf.sub(tf.mul(a, b), tf.inv(b)))),
        "pack": (lambda: tf.stack(tf.unstack(a), 1), lambda: tf.pack(tf.unpack(a), 1)),
        "matmul": (lambda: tf.matmul(a, b, adjoint_b=True), lambda: tf.batch_matmul(a, b, adj_y=True)),
    }
    for kind, y in (("sigmoid", p), ("softmax", p), ("sparse_softmax", labels)):
        f = getattr(nn, kind + "_cross_entropy_with_logits")
        either[kind] = (lambda f=f, y=y: f(labels=y, logits=a), lambda f=f, y=y: f(a, y))
    tensors = {name: forms[not REAL]() for name, forms in either.items()}
    summary = evaluate(tf.contrib.deprecated.scalar_summary("a tag", 2.0))
    return {**evaluate(tensors), "summary": np.frombuffer(summary, np.uint8)}


def data():
    d, numbers = tf.contrib.data, tf.data.Dataset.range(7)
    threads = {"num_parallel_calls" if REAL else "num_threads": 2}
    sets = {
        "whole": numbers.apply(d.batch_and_drop_remainder(3)),
        "threads": numbers.map(lambda x: x * x, **threads),
        "padded": numbers.map(tf.range).apply(d.padded_batch_and_drop_remainder(2, [6])),
        "interleaved": numbers.apply(d.parallel_interleave(tf.data.Dataset.range, 2)),
        "windows": numbers.apply(d.group_by_window(lambda x: x % 2, lambda _, xs: xs, 2)),
        "fused": numbers.apply(d.map_and_batch(tf.negative, 3, drop_remainder=True)),
    }
    return evaluate({name: x.batch(99).make_one_shot_iterator().get_next() for name, x in sets.items()})


def hparams():
    def outcome(change):
        h = tf.contrib.training.HParams(n=1, rate=0.5, on=True, name="a", sizes=[1, 2])
        try:
            change(h)
        except (ValueError, KeyError) as error:
            return type(error).__name__
        return h.to_json(sort_keys=True) + repr([h.get("n"), h.get("absent", 7), "rate" in h])

    texts = ["", "n=3,rate=1e-3, on=false", "on=0", "sizes=[4, 5,6],name=b c", "rate=2", "n=1.5", "x=1", "n"]
    texts += ["n=1,n=2", "sizes=3", "n=[1]", "on=maybe", "name=", "sizes[1]=4"]
    values = [{"n": 2.5}, {"rate": 2}, {"on": 1}, {"n": True}, {"name": 3}, {"rate": "1"}, {"x": 1}]
    others = [lambda h: h.parse_json('{"sizes": [3]}'), lambda h: h.add_hparam("n", 2)]
    others += [lambda h: h.add_hparam("other", (1.5,)), lambda h: h.del_hparam("rate")]
    return {
        "parse": [outcome(lambda h, text=text: h.parse(text)) for text in texts],
        "override": [outcome(lambda h, x=x: h.override_from_dict(x)) for x in values],
        "others": [outcome(change) for change in others],
    }


def warps():
    i, x = tf.contrib.image, noise("image", 2, 6, 9, 2)
    return evaluate(
        {
            "rotate": i.rotate(x, [0.3, -1.0], "BILINEAR"),
            "rotate_one": i.rotate(x[0], 0.4),
            "translate": i.translate(x[0, ..., 0], [2, -1]),
            "transform": i.transform(x, [1.1, 0.2, 0.3, -0.1, 0.9, 0.4, 0.01, 0.02], "BILINEAR", [4, 5]),
        }
    )


def distributions():
    d, x = tf.contrib.distributions, noise("x", 2, 3)
    normal = d.Normal(x, 2.0)
    return evaluate(
        {
            "normal": normal.log_prob(1.0),
            "divergence": d.kl_divergence(normal, d.Normal(0.0, 1.0)),
            "bernoulli": d.Bernoulli(x).log_prob(1),
            "categorical": d.Categorical(x).log_prob([0, 2]),
            "uniform": d.Uniform(-1.0, 3.0).prob(x),
        }
    )


def gan():
    e, images = tf.contrib.gan.eval, 128 + 40 * noise("images", 12, 5, 5, 3)
    with tf.Graph().as_default() as graph:
        rows = tf.placeholder(tf.float32, [None, 4, 4, 3], "Mul")[:, :1, :2]
        tf.identity(3 * tf.sin(rows), "logits")
    with tempfile.NamedTemporaryFile() as file:
        file.write(graph.as_graph_def().SerializeToString())
        file.flush()
        graph_def = e.get_graph_def_from_disk(file.name)

    def classify(x):
        return e.run_inception(e.preprocess_image(x, 4, 4), graph_def, image_size=4)

    x = tf.constant(images)
    return evaluate(
        {
            "logits": classify(x),
            "score": e.classifier_score(x, classify, 2),
            "distance": e.frechet_classifier_distance(x, 0.7 * x[::-1], classify, 3),
        }
    )


def mnist():
    from tensorflow.examples.tutorials.mnist import input_data

    with tempfile.TemporaryDirectory() as folder:
        for split, count in (("train", 9), ("t10k", 3)):
            pixels = np.random.RandomState(count).randint(0, 256, (count, 4, 4)).astype(np.uint8)
            for kind, x in (("images-idx3", pixels), ("labels-idx1", pixels[:, 0, 0] % 10)):
                with gzip.open(os.path.join(folder, split + "-" + kind + "-ubyte.gz"), "wb") as file:
                    file.write(struct.pack(">" + "I" * (1 + x.ndim), 0x800 + x.ndim, *x.shape) + x.tobytes())
        sets = input_data.read_data_sets(folder, one_hot=True, validation_size=2, seed=5)
        images, labels = zip(*[sets.train.next_batch(3) for _ in range(6)])
        raw = input_data.read_data_sets(folder, validation_size=0, reshape=False, dtype=tf.uint8).test
    return {"x": images, "y": labels, "held": sets.validation.images, "raw": raw.images, "raw_y": raw.labels}


def augmentation():
    if REAL:
        from keras_preprocessing.image import ImageDataGenerator
    else:
        from keras.preprocessing.image import ImageDataGenerator

    x = 128 + 40 * noise("images", 4, 6, 9, 3)
    settings = {
        "shift": {"width_shift_range": 0.3},
        "all": {"height_shift_range": 0.1, "rotation_range": 15, "zoom_range": 0.1, "shear_range": 5},
        "flip": {"horizontal_flip": True},
    }
    return {
        name: ImageDataGenerator(**s).flow(x, batch_size=4, seed=1).next() for name, s in settings.items()
    }


def scipy_misc():
    from scipy import misc

    floats = noise("picture", 7, 9, 3)
    pixels = np.clip(128 + 60 * floats, 0, 255).astype(np.uint8)

    def saved(x, **reading):
        file = io.BytesIO()
        x.save(file, "png") if hasattr(x, "save") else misc.imsave(file, x, "png")
        return misc.imread(io.BytesIO(file.getvalue()), **reading)

    arrays = {
        "uint8": pixels,
        "float32": floats,
        "float64": 3.0 + floats.astype(float),
        "grey": floats[..., 0],
    }
    arrays.update(integers=pixels.astype(int) // 3, flat=np.ones((5, 5)), alpha=noise("alpha", 5, 6, 4))
    found = {"saved/" + name: saved(x) for name, x in arrays.items()}
    found.update({"resized/" + name: misc.imresize(x, (5, 12)) for name, x in arrays.items()})
    found.update({way: misc.imresize(pixels, [11, 4], way) for way in ("nearest", "bicubic", "lanczos")})
    found.update(
        alpha_both_ways=misc.imresize(arrays["alpha"], (3, 9)),
        percent=misc.imresize(pixels, 150),
        fraction=misc.imresize(pixels, 0.6),
        resized_floats=misc.imresize(floats[..., 0], (4, 4), mode="F"),
        flattened=saved(pixels, flatten=True),
        as_rgb=saved(pixels[..., 0], mode="RGB"),
        palette=saved(misc.toimage(pixels[..., 0], pal=np.arange(768).reshape(256, 3) % 251)),
        limits=np.array(misc.toimage(floats, cmin=-1.0, cmax=1.0)),
        range=misc.bytescale(floats, high=200, low=10),
        channels_first=np.array(misc.toimage(floats.transpose(2, 0, 1))),
        rotated=misc.imrotate(pixels, 30),
        filtered=misc.imfilter(pixels, "sharpen"),
        logsumexp=misc.logsumexp(floats, axis=0),
    )
    return found


def numpy_aliases():
    x = 9 * noise("x", 2, 3)
    return {
        "cast": np.cast[np.int32](x),
        "types": [np.dtype(t).name for t in (np.float, np.int, np.bool, np.long, np.complex, np.float_)],
        "bytes": np.fromstring(x.tostring(), np.float32),
        "text": np.fromstring("1 2", int, sep=" "),
        "reshaped": np.reshape(x, newshape=[3, 2]),
        "numbers": [
            np.product(x),
            np.asscalar(x[0, :1]),
            np.alen(x),
            np.Inf,
            np.NINF,
            np.trapz(x[0]),
            x.ptp(),
        ],
        "arrays": [np.asfarray([1, 2, 3]), np.msort(x)[0], np.in1d([[1, 2, 3]], [2]), np.round_(x[0])],
        "padded": np.lib.pad(x, 1, "minimum"),
    }


if __name__ == "__main__":
    values = {}
    for group in sys.argv[2:]:
        with tf.Graph().as_default():
            values.update({group + "/" + key: value for key, value in globals()[group]().items()})
    np.savez_compressed(sys.argv[1], **values)

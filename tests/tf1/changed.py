"""A TensorFlow 1 script that uses names which have moved, or which still exist and behave differently.

    python changed.py FILE.json

changed.json is what it wrote on Python 3.7 with TensorFlow 1.15.5, TensorBoard 1.15.0, Keras 2.2.4, NumPy 1.18.5,
SciPy 1.2.3 and Pillow 6.2.2. The tests run it under `tf_gen run`.
"""

import glob
import json
import sys
import tempfile

import keras
import numpy as np
import tensorflow as tf
from PIL import Image, ImageOps
from scipy import linalg
from tensorboard import summary
from tensorboard.plugins.custom_scalar import layout_pb2
from tensorflow.python import pywrap_tensorflow


def floats(*shape):
    return tf.placeholder(tf.float32, shape)


def transposed_shapes():
    nn, x, kernel, strides = tf.nn, floats(None, 4, 4, 2), floats(3, 3, 5, 2), [1, 2, 2, 1]
    results = {
        "list": nn.conv2d_transpose(x, kernel, [7, 8, 8, 5], strides),
        "tensor": nn.conv2d_transpose(x, kernel, tf.shape(floats(7, 8, 8, 5)), strides),
        "unknown": nn.conv2d_transpose(x, kernel, [tf.shape(x)[0], 8, 8, 5], strides),
        "channels_first": nn.conv2d_transpose(
            floats(None, 2, 4, 4), kernel, [7, 5, 8, 8], 2, data_format="NCHW"
        ),
        "backprop": nn.conv2d_backprop_input([7, 8, 8, 5], kernel, x, strides, "SAME"),
        "atrous": nn.atrous_conv2d_transpose(x, kernel, [7, 4, 4, 5], 2, "SAME"),
        "1d": nn.conv1d_transpose(floats(None, 4, 2), floats(3, 5, 2), [7, 8, 5], 2),
    }
    return {name: result.shape.as_list() for name, result in results.items()}


def sizes():
    makers = {
        "placeholder": lambda: floats(8 / 2, True, np.ceil(2.5), np.float32(2)),
        "variable": lambda: tf.get_variable("weights", [8 / 2, True]),
        "zeros": lambda: tf.zeros([800 / 2, 20]),
        "dense": lambda: tf.layers.dense(floats(2, 3), True),
        "arithmetic": lambda: floats(tf.Dimension(4) * 2.0),
        "fraction": lambda: floats(7 / 2),
    }
    found = {}
    for name, make in makers.items():
        try:
            found[name] = make().shape.as_list()
        except (TypeError, ValueError):
            found[name] = "refused"
    return found


def casts():
    """Each value fills a row that is longer than a vector register, and no multiple of one."""
    rows = np.repeat([[-40000.0], [-300.5], [-1.5], [200.7], [256], [300], [40000]], 67, axis=1)
    fed, results = floats(*rows.shape), {}
    for source in (tf.float16, tf.float32, tf.float64):
        for target in (tf.uint8, tf.int8, tf.uint16, tf.int16, tf.uint32):
            results[f"{source.name} {target.name}"] = tf.cast(tf.cast(fed, source), target)
    results["constant"] = tf.cast(tf.constant(rows), tf.uint8)
    results["image"] = tf.image.convert_image_dtype(fed / 256, tf.uint8)
    results["saturated"] = tf.saturate_cast(fed, tf.uint8)
    values = tf.get_default_session().run(results, {fed: rows})
    return {name: np.unique(value, axis=1).ravel().tolist() for name, value in values.items()}


def resizing():
    mask = Image.fromarray((np.arange(48).reshape(6, 8) % 3 * 100).astype(np.uint8))
    results = {
        "smaller": mask.resize((5, 3)),
        "larger": mask.resize((11, 7)),
        "chosen": mask.resize((4, 6), Image.BILINEAR),
        "fit": ImageOps.fit(mask, (3, 3)),
        "pad": ImageOps.pad(mask, (4, 5)),
        "scale": ImageOps.scale(mask, 0.5),
    }
    return {name: np.array(result).ravel().tolist() for name, result in results.items()}


def cosines():
    a, b, losses = tf.constant([[1.0, 2], [3, -4]]), tf.constant([[2.0, 1], [1, 1]]), tf.keras.losses
    results = {
        "function": losses.cosine_similarity(a, b),
        "columns": losses.cosine_similarity(a, b, axis=0),
        "proximity": losses.cosine_proximity(a, b),
        "by_name": losses.get("cosine_similarity")(a, b),
        "class": losses.CosineSimilarity()(a, b),
        "metric": tf.keras.metrics.get("cosine_similarity")(a, b),
        "keras_itself": keras.losses.cosine_proximity(a, b),
    }
    return {name: np.round(x.eval().astype(float), 4).tolist() for name, x in results.items()}


def shape_through_dict():
    """As the original FID code frees the batch size of the Inception graph."""
    images = floats(1, 2)
    total = tf.reduce_sum(images, axis=1)
    images.__dict__["_shape_val"] = tf.TensorShape([None, 2])
    return {"shape": images.shape.as_list(), "value": total.eval({images: np.ones((3, 2))}).tolist()}


def matrix_root():
    root, error = linalg.sqrtm(np.array([[5.0, 4], [4, 5]]), disp=False)
    return {
        "root": np.round(root, 6).tolist(),
        "error": round(error, 6),
        "alone": linalg.sqrtm([[4.0]]).tolist(),
    }


def moved_names():
    layout = layout_pb2.Layout(category=[layout_pb2.Category(title="losses")])
    with tempfile.TemporaryDirectory() as folder:
        writer = pywrap_tensorflow.EventsWriter(f"{folder}/events".encode())
        for step, item in enumerate([summary.custom_scalar_pb(layout), summary.scalar_pb("loss", 2.0)]):
            writer.WriteEvent(tf.Event(step=step + 1, summary=item))
        writer.Flush()
        writer.Close()
        events = list(tf.train.summary_iterator(*glob.glob(f"{folder}/events*")))
        applied = tf.keras.layers.Dense(2, kernel_initializer="ones", name="applied").apply(tf.ones([1, 3]))
        tf.global_variables_initializer().run()
        reader = pywrap_tensorflow.NewCheckpointReader(
            tf.train.Saver().save(tf.get_default_session(), f"{folder}/model")
        )
        return {
            "events": [[event.step, x.tag] for event in events for x in event.summary.value],
            "applied": applied.eval().tolist(),
            "stored": reader.get_tensor("applied/kernel").tolist(),
        }


def memory_stats():
    """On a CPU, TensorFlow 1 could run only the limit."""
    limit = int(tf.contrib.memory_stats.BytesLimit().eval())
    peak = tf.contrib.memory_stats.MaxBytesInUse()
    return {"limit": limit, "peak": [peak.dtype.name, peak.shape.as_list()]}


if __name__ == "__main__":
    lines = []
    parts = (
        transposed_shapes,
        sizes,
        casts,
        resizing,
        cosines,
        shape_through_dict,
        matrix_root,
        moved_names,
        memory_stats,
    )
    for part in parts:
        with tf.Graph().as_default(), tf.Session():
            lines += [f' "{part.__name__}/{name}": {json.dumps(value)}' for name, value in part().items()]
    with open(sys.argv[1], "w") as file:
        file.write("{\n" + ",\n".join(lines) + "\n}\n")

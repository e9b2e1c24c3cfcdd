"""Autoregressive models with random weights, and the properties that all of them must have."""

import numpy as np

from tests.support import FAMILY
from tf_gen.compat import tf
from tf_gen.models.pixelcnn.layers import Pass

SIZE = (8, 12)


def random_model(family="pixelcnn", **settings):
    config = FAMILY[family].config(
        **{"nr_resnet": 1, "nr_filters": 6, "nr_logistic_mix": 3, "image_shape": SIZE, **settings}
    )
    with tf.Graph().as_default():
        network = FAMILY[family].model.NETWORK(config)
        how = Pass(condition=network.condition([0] if config.classes else None))
        network(
            tf.zeros([1, *config.image_shape, config.channels]), how, tf.zeros([1, *config.image_shape, 4])
        )
        shapes = {variable.op.name: variable.shape for variable in tf.global_variables()}
    random = np.random.default_rng(0)
    centre = {"g": 0.8}
    arrays = {name: random.normal(centre.get(name[-1], 0), 0.2, shape) for name, shape in shapes.items()}
    return FAMILY[family].model(config, arrays)


def labels_for(model, count):
    return np.arange(count, dtype=np.int32) % 3 if model.classes else None


def blank(model, count):
    return np.zeros((count, *model.config.image_shape, model.config.channels), np.float32), np.zeros(
        (count, *model.config.image_shape), bool
    )


def assert_causal(model):
    count, random = model.config.image_shape[0] * model.config.image_shape[1], np.random.default_rng(1)
    images = random.uniform(-1, 1, (1, count, model.config.channels)).repeat(count + 1, axis=0)
    for pixel in range(count):
        images[pixel, pixel] += 1
    noise = (
        model.network.head.noise(random, model.config.image_shape, 1.0)[None]
        .repeat(count + 1, axis=0)
        .astype(np.float32)
    )
    labels = np.zeros(count + 1, np.int32) if model.classes else None
    outputs = model.run(
        model.methods.draw_at_once,
        known=images.reshape(count + 1, *model.config.image_shape, -1).astype(np.float32),
        noise=noise,
        y=labels,
    )
    flat = outputs["parameters"].reshape(count + 1, count, -1)
    changes = np.abs(flat[:-1] - flat[-1]) > 1e-5
    moved = changes.any(axis=-1)
    # Only the later colours of a per-channel head may see their own pixel.
    first_part = np.split(changes, len(model.network.head.parts), axis=-1)[0].any(axis=-1)
    assert not np.tril(moved, -1).any() and not np.diag(first_part).any()
    assert moved[
        np.arange(count - model.config.image_shape[1]), np.arange(model.config.image_shape[1], count)
    ].all()


def assert_cached_equals_whole(model):
    labels = labels_for(model, 3)
    drawn = model.complete(*blank(model, 3), labels, seed=5, parameters=True)
    whole = model.run(model.methods.draw_at_once, known=drawn["images"], noise=drawn["noise"], y=labels)
    np.testing.assert_allclose(drawn["parameters"], whole["parameters"], rtol=0, atol=1e-4)
    np.testing.assert_allclose(drawn["images"], whole["images"], rtol=0, atol=1e-4)
    assert drawn["images"].std() > 0.05

"""What the tests of this family share."""

import zlib

import numpy as np

from tf_gen.compat import tf
from tf_gen.models.vae.config import Config
from tf_gen.models.vae.layers import Pass
from tf_gen.models.vae.loss import objective
from tf_gen.models.vae.model import Model
from tf_gen.models.vae.network import NETWORKS
from tf_gen.nn.randomness import Randomness


def named_weight(name, shape):
    """The rule by which the reference cases without a checkpoint get their weights."""
    noise, kind = np.random.RandomState(zlib.crc32(name.encode())).standard_normal(shape), name.split("/")[-1]
    if kind in ("V", "kernel"):
        return (noise / np.sqrt(np.prod(shape[:-1]))).astype(np.float32)
    return {"gamma": 1 + 0.1 * noise, "moving_variance": np.exp(0.2 * noise)}.get(kind, 0.1 * noise).astype(
        np.float32
    )


def random_model(**settings):
    config = Config(**{"nr_resnet": 1, "nr_filters": 5, "nr_logistic_mix": 2, "z_dim": 3, **settings})
    size = (2, config.img_size, config.img_size)
    with tf.Graph().as_default():
        x, masks = tf.zeros([*size, config.channels]), tf.zeros(size)
        objective(NETWORKS[config.model](config), x, masks, masks, Pass(False, Randomness(0)))
        return Model(
            config, {x.op.name: named_weight(x.op.name, tuple(x.shape)) for x in tf.global_variables()}
        )

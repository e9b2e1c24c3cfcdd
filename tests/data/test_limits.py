"""Absurd sizes and a full memory end in one line, and every flag that a message suggests exists."""

import numpy as np
import pytest

from tests.support import FAMILY
from tf_gen.api.ranks import explaining_memory
from tf_gen.compat import tf
from tf_gen.errors import UserError


@pytest.mark.parametrize(
    "line",
    [
        "train_pixelcnn --batch_size 1000000000",
        "train_pixelcnn --nr_gpu 100000",
        "train_pixelcnn --nr_filters 1000000",
        "train_pixelsnail --nr_resnet 100000",
        "train_glow --depth 100000",
        "train_vae --resize 100000",
        "train_genegan --image_shape 1048576 1048576",
        "train_mmd_gan --pixel_range 1,0",
        "tf_gen sample run --count 100000000000",
        "tf_gen evaluate run --seed -1",
        "tf_gen prepare sample out.npz --resize 100000",
        "tf_gen prepare sample out.npz --crop 100000",
    ],
)
def test_a_value_beyond_its_limit(command, line):
    message = command.refuses(*line.split())
    assert next(word for word in line.split() if word.startswith("--")) in message
    assert message.count("\n") == 1


@pytest.mark.parametrize("allocate", [np.ones, lambda shape: tf.Session().run(tf.random_uniform(shape))])
def test_running_out_of_memory_names_the_flags_that_help(allocate):
    with (
        pytest.raises(UserError, match=r"The machine ran out of memory. Lower --batch_size .*--save_memory"),
        explaining_memory(FAMILY["pixelcnn"].config),
        tf.Graph().as_default(),
    ):
        allocate([2**30, 2**20])

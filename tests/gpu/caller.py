"""A user's program, which sets the GPUs up in some way of its own and then calls the library.

python -m tests.gpu.caller nothing|visible|session MODEL
"""

import json
import sys

import numpy as np

import tf_gen
from tests.gpu.watch import mebibytes_by_opened_gpu
from tf_gen.compat import tf


def main(set_up, model):
    if set_up == "visible":
        tf.config.set_visible_devices(tf.config.list_physical_devices("GPU")[2], "GPU")
    elif set_up == "session":
        options = tf.GPUOptions(visible_device_list="2", allow_growth=True)
        tf.Session(config=tf.ConfigProto(gpu_options=options))
    with tf.Graph().as_default():
        total = tf.reduce_sum(tf.get_variable("weights", [8]))
        with tf_gen.MySession() as session:
            session.run_once(total)
    with tf_gen.load(model) as loaded:
        loaded.bits_per_dim(np.zeros((1, 8, 8, 3), np.uint8))
    print(f"opened: {json.dumps(mebibytes_by_opened_gpu())}")


if __name__ == "__main__":
    main(*sys.argv[1:])

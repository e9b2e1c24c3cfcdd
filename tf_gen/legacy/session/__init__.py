"""The run machinery of the MMD-GAN code base, for any graph."""

from tf_gen.flags import FLAGS
from tf_gen.legacy.session.agent import Agent, prepare_folder
from tf_gen.legacy.session.codes import MeshCode
from tf_gen.legacy.session.metric import GenerativeModelMetric
from tf_gen.legacy.session.optimizers import dis_gen_opt_config, multi_opt_config, opt_config
from tf_gen.legacy.session.pictures import embedding_image_wrapper, write_sprite, write_sprite_wrapper
from tf_gen.legacy.session.record_reader import ReadTFRecords
from tf_gen.legacy.session.record_writers import (
    binary_image_to_tfrecords,
    my_np2tfrecord,
    raw_image_labels_to_tfrecords,
    raw_image_to_tfrecords,
)
from tf_gen.session.my_session import MySession
from tf_gen.session.restoring import get_ckpt
from tf_gen.session.rollback import global_step_config, rollback
from tf_gen.session.trace import TimeLiner
from tf_gen.session.turns import NetPicker, select_ops_to_update

__all__ = [
    "FLAGS",
    "Agent",
    "GenerativeModelMetric",
    "MeshCode",
    "MySession",
    "NetPicker",
    "ReadTFRecords",
    "TimeLiner",
    "binary_image_to_tfrecords",
    "dis_gen_opt_config",
    "embedding_image_wrapper",
    "get_ckpt",
    "global_step_config",
    "multi_opt_config",
    "my_np2tfrecord",
    "opt_config",
    "prepare_folder",
    "raw_image_labels_to_tfrecords",
    "raw_image_to_tfrecords",
    "rollback",
    "select_ops_to_update",
    "write_sprite",
    "write_sprite_wrapper",
]

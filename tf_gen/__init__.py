"""The generative image models of 2016-2019, on today's TensorFlow.

Names are imported on first use, so `import tf_gen` is quick and changes no global state.
"""

from __future__ import annotations

import importlib
from typing import Any

__version__ = "0.2.0"

_EXPORTS = {
    "errors": ["UserError"],
    "flags": ["FLAGS"],
    "api.loading": ["load"],
    "api.runs": ["train", "open_run", "Run"],
    "api.comparison": ["compare", "Table"],
    "api.scoring": ["score"],
    "report.grids": ["grid"],
    "data.reading": ["open_published"],
    "legacy.glow": ["abstract_model_xy"],
    "legacy.session.agent": ["Agent", "prepare_folder"],
    "legacy.session.codes": ["MeshCode"],
    "legacy.session.metric": ["GenerativeModelMetric"],
    "legacy.session.optimizers": ["dis_gen_opt_config", "multi_opt_config", "opt_config"],
    "legacy.session.pictures": ["embedding_image_wrapper", "write_sprite", "write_sprite_wrapper"],
    "legacy.session.record_reader": ["ReadTFRecords"],
    "legacy.session.record_writers": [
        "binary_image_to_tfrecords",
        "my_np2tfrecord",
        "raw_image_labels_to_tfrecords",
        "raw_image_to_tfrecords",
    ],
    "session.turns": ["NetPicker", "select_ops_to_update"],
    "legacy.mmd_gan": [
        "EncodingMoG",
        "GANLoss",
        "NowlanMoG",
        "NumpyMAPMoG",
        "SNGan",
        "default_mogs",
    ],
    "legacy.pixelcnn": [
        "DataLoader",
        "discretized_mix_logistic_loss",
        "model_spec",
        "sample_from_discretized_mix_logistic",
    ],
    "parallel.queues": ["PyfuncRunner"],
    "legacy.vae": ["Learner", "Monitor", "TowerLearner", "get_trainable_variables"],
    "optim.adam": ["adam_updates"],
    "optim.memory_saving": ["gradients", "gradients_collection", "gradients_memory", "gradients_speed"],
    "legacy.pixelsnail": ["discretized_mix_logistic_loss_per_chn"],
    "session.restoring": ["get_ckpt"],
    "session.my_session": ["MySession", "TimeLiner", "global_step_config", "rollback"],
}
_MODULE_OF = {name: module for module, names in _EXPORTS.items() for name in names}
__all__ = sorted(_MODULE_OF)


# What `dir` and a notebook's completion offer. The originals' many other names work all the same.
_LISTED = (
    *("train", "open_run", "load", "compare", "score", "grid", "extend", "open_published", "UserError"),
    *("MySession", "adam_updates", "rollback", "__version__"),
)


def __getattr__(name: str) -> Any:
    if name not in (*_MODULE_OF, "extend", "conformance"):
        raise AttributeError(f"module 'tf_gen' has no attribute {name!r}")
    if name == "extend" or _MODULE_OF.get(name, "").startswith("api."):
        importlib.import_module("tf_gen.api.quiet").import_tensorflow()
    if name in _MODULE_OF:
        return getattr(importlib.import_module(f"tf_gen.{_MODULE_OF[name]}"), name)
    return importlib.import_module(f"tf_gen.{name}")


def __dir__() -> list[str]:
    return list(_LISTED)

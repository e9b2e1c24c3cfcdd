"""The table of the modules that are supplied to a script, or amended for it."""

from __future__ import annotations

import functools
import importlib
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from importlib.machinery import PathFinder
from types import ModuleType
from typing import Any

from tf_gen.legacy.tf1.importer import Importer, Source

MEMORY_SAVING = "memory_saving_gradients"
_HERE = __package__
_V1 = "tensorflow.compat.v1"


def _each(module: str, *names: str) -> dict[str, str]:
    return {name: f"{module}:{name}" for name in names}


_FRAMEWORK = (
    "tf_slim.ops.arg_scope",
    "tf_slim.ops.variables",
    _each(f"{_V1}.train", "load_variable", "load_checkpoint", "list_variables", "init_from_checkpoint"),
    _each(_V1, "nest", "is_tensor", "sort", "argsort", "assert_same_float_dtype", "assert_scalar"),
    _each(_V1, "convert_to_tensor_or_sparse_tensor", "TensorSpec"),
    _each("tensorflow.python.framework.smart_cond", "smart_cond", "smart_case", "smart_constant_value"),
    _each("tensorflow.python.framework.ops", "get_name_scope", "strip_name_scope", "prepend_name_scope"),
    _each("tensorflow.python.util.deprecation", "deprecated", "deprecated_args", "deprecated_arg_values"),
)
_RNN = ("static_rnn", "static_bidirectional_rnn", "static_state_saving_rnn")
_NETS = ("alexnet", "inception", "overfeat", "resnet_utils", "resnet_v1", "resnet_v2", "vgg")
_LAYER_FILES = ("initializers", "layers", "normalization", "optimizers", "regularizers", "summaries", "utils")
_HPARAMS, _MNIST = f"{_HERE}.hparams", f"{_HERE}.mnist"
# Scripts import these and often never use them. So they exist, and a name in them fails where it is used.
_EMPTY = (
    *("bayesflow", "crf", "cudnn_rnn", "eager", "estimator", "graph_editor", "legacy_seq2seq", "lookup"),
    *("nn", "opt", "quantize", "resampler", "seq2seq", "summary", "tpu"),
)
_CONTRIB: dict[str, Sequence[Source]] = {
    **dict.fromkeys(_EMPTY, ()),
    "framework": _FRAMEWORK,
    "framework.python.ops": _FRAMEWORK,
    "framework.python.ops.arg_scope": ("tf_slim.ops.arg_scope",),
    "framework.python.ops.variables": ("tf_slim.ops.variables",),
    "framework.python.framework.checkpoint_utils": _FRAMEWORK,
    "layers": ("tf_slim.layers",),
    "layers.python.layers": ("tf_slim.layers",),
    **{f"layers.python.layers.{name}": (f"tf_slim.layers.{name}",) for name in _LAYER_FILES},
    "slim": ("tf_slim",),
    **{
        f"slim.{path}nets.{name}": (f"tf_slim.nets.{name}",)
        for name in _NETS
        for path in ("", "python.slim.")
    },
    "losses": ("tf_slim.losses",),
    "metrics": ("tf_slim.metrics",),
    "training": (_HPARAMS, "tf_slim.training.training", "tf_slim.training.evaluation"),
    "training.python.training.hparam": (_HPARAMS,),
    "compiler.jit": ({"experimental_jit_scope": f"{_V1}:xla.experimental.jit_scope"},),
    "data": (f"{_HERE}.contrib_data", f"{_V1}.data.experimental"),
    "deprecated": (f"{_HERE}.summaries_0_12",),
    "distributions": (f"{_HERE}.contrib_distributions",),
    "gan.eval": (f"{_HERE}.contrib_gan",),
    "image": (f"{_HERE}.contrib_image",),
    "keras": ("keras",),
    "learn.python.learn.datasets.mnist": (_MNIST,),
    "learn.datasets.mnist": (_MNIST,),
    "memory_stats": (f"{_HERE}.contrib_memory_stats",),
    "nccl": (
        _each("tensorflow.python.ops.nccl_ops", "all_sum", "all_prod", "all_min", "all_max", "broadcast"),
    ),
    "rnn": (f"{_V1}:nn.rnn_cell", _each(f"{_V1}.nn", *_RNN)),
    "signal": (f"{_V1}.signal",),
    "staging": (_each("tensorflow.python.ops.data_flow_ops", "StagingArea"),),
    "tensorboard.plugins.projector": ("tensorboard.plugins.projector",),
    "util": (_each(_V1, "make_ndarray", "make_tensor_proto"), {"constant_value": f"{_V1}:get_static_value"}),
}
_KERAS_LAYER_FILES = (
    *("advanced_activations", "convolutional", "core", "embeddings", "merge", "noise", "normalization"),
    *("pooling", "recurrent", "wrappers"),
)
# Modules that are made up of other modules' names.
NAMESPACES: dict[str, Sequence[Source]] = {
    **{f"tensorflow.contrib.{name}": sources for name, sources in _CONTRIB.items()},
    "tensorflow.examples.tutorials.mnist.input_data": (_MNIST,),
    "keras": (f"{_V1}:keras", _each("tf_keras", "__version__")),
    **{f"keras.layers.{name}": ("keras.layers",) for name in _KERAS_LAYER_FILES},
    **{f"keras.utils.{name}_utils": ("keras.utils",) for name in ("data", "generic", "np", "vis")},
    "keras.losses": (
        dict.fromkeys(
            ("cosine", "cosine_proximity", "cosine_similarity"), "tf_keras.src.losses:negated_cosine"
        ),
        f"{_V1}:keras.losses",
    ),
    "keras.backend.tensorflow_backend": ("keras.backend",),
    "scipy.misc": (
        f"{_HERE}.scipy_misc",
        _each("scipy.special", "logsumexp", "comb", "factorial", "factorial2"),
    ),
    # TensorFlow looks for batch normalisation under this name, which tf-keras has given up.
    "tf_keras.legacy_tf_layers": (),
    "tf_keras.legacy_tf_layers.normalization": ("tf_keras.src.legacy_tf_layers.normalization",),
}
# Real modules, and the functions that amend them.
AMENDMENTS = {
    "tensorflow": "tensorflow_v1:replace",
    "horovod.tensorflow": "ranks:amend_horovod",
    "mpi4py": "ranks:amend_mpi4py",
    "numpy": "numpy_aliases:amend",
    "scipy.linalg": "scipy_misc:amend_linalg",
    "scipy.ndimage": "scipy_misc:amend_ndimage",
    "pyximport": "python_aliases:amend_pyximport",
    "PIL.Image": "python_aliases:amend_pillow",
    "PIL.ImageOps": "python_aliases:amend_pillow_operations",
    "tensorboard.summary": "python_aliases:amend_tensorboard",
    **{name: f"python_aliases:amend_{name}" for name in ("collections", "inspect", "time")},
    "tf_keras.src.engine.base_layer": "keras_2:amend_layer",
    "tf_keras.src.losses": "keras_2:amend_losses",
    "tf_keras.src.preprocessing.image": "keras_2:amend_augmentation",
    **{
        f"tf_keras.src.datasets.{name}": "keras_2:amend_downloads"
        for name in ("cifar10", "cifar100", "fashion_mnist", "mnist")
    },
}
# These are folders in TensorFlow's package, and not parts of its public interface.
_INTERNALS = ("_api", "compiler", "core", "dtensor", "lite", "python", "security", "tools", "tsl")


def _submodule(parts: Sequence[str]) -> ModuleType | None:
    """A submodule as its parent has it, so that `import tensorflow.train` gives `tf.train` itself."""
    found = getattr(sys.modules[".".join(parts[:-1])], parts[-1], None)
    return found if isinstance(found, ModuleType) else None


@functools.cache
def _has_horovod() -> bool:
    return PathFinder.find_spec("horovod") is not None


def _substitute(name: str) -> ModuleType | None:
    parts = name.split(".")
    if name == "tf_gen.compat" and "tensorflow" not in sys.modules:
        # Amending TensorFlow needs this module whole, so TensorFlow must be imported first.
        importlib.import_module("tensorflow")
        return sys.modules[name]
    if parts[-1] == MEMORY_SAVING:
        return importlib.import_module("tf_gen.optim.memory_saving")
    if name in ("horovod", "horovod.tensorflow") and not _has_horovod():
        return importlib.import_module(f"{_HERE}.horovod_alone").module(name)
    if parts[0] in ("tensorflow", "keras") and parts[1:] and parts[1] not in _INTERNALS:
        return _submodule(parts)
    return None


@contextmanager
def _without_keras() -> Iterator[None]:
    """Hide Keras while TensorFlow is imported, which saves seconds. Most scripts need none."""
    modules: dict[str, Any] = sys.modules
    before: dict[str, Any] = {name: modules[name] for name in ("keras", "tf_keras") if name in modules}
    modules.update(keras=None, tf_keras=None)
    try:
        yield
    finally:
        del modules["keras"], modules["tf_keras"]
        modules.update(before)


def install(starting_tensorflow: Callable[[], AbstractContextManager[object]] = nullcontext) -> None:
    @contextmanager
    def around_tensorflow() -> Iterator[None]:
        with starting_tensorflow(), _without_keras():
            yield

    # `tf.layers`, `tf.nn.rnn_cell` and `tf.keras` then come from tf-keras, which is Keras 2.
    os.environ["TF_USE_LEGACY_KERAS"] = "1"
    amendments = {name: f"{_HERE}.{function}" for name, function in AMENDMENTS.items()}
    Importer(NAMESPACES, amendments, _substitute, {"tensorflow": around_tensorflow}).install()

"""A SavedModel: the module's methods, each also a serving signature."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tf_gen import atomic
from tf_gen.compat import Tensor, eager_mode, tf
from tf_gen.inference.exports.checking import check
from tf_gen.inference.methods import Methods
from tf_gen.inference.module import Calls, with_signature


def _functions(methods: Methods[Any], calls: Calls, weights: dict[str, Tensor], name: str) -> tuple[Any, Any]:
    """Make a method and its serving signature, whose one output has the method's name."""
    # A saved function cannot be given None, so a condition has to be given.
    given = list(methods.signature(name).parameters.values())
    last_needed = max(i for i, x in enumerate(given) if x.default in (x.empty, None))
    signature = inspect.Signature(
        [x.replace(default=x.empty) if i <= last_needed else x for i, x in enumerate(given)]
    )
    specs = [methods.spec(argument) for argument in signature.parameters]

    def work(arguments: dict[str, Tensor]) -> Tensor:
        return calls(name, arguments, {key: x.read_value() for key, x in weights.items()})

    method = tf.function(with_signature(signature, work), specs, autograph=False)
    serving = tf.function(with_signature(signature, lambda x: {name: method(**x)}), specs, autograph=False)
    return method, serving


def write(methods: Methods[Any], names: Sequence[str], path: Path) -> list[str]:
    with eager_mode(), atomic.replacing(path) as partial:
        module, calls, signatures = tf.Module(), Calls(methods), {}
        # Variables are stored beside the graph, which may hold no more than 2 GB.
        weights = {key: tf.compat.v2.Variable(x, trainable=False) for key, x in methods.model.arrays.items()}
        module.weights = list(weights.values())
        for name in names:
            method, signatures[name] = _functions(methods, calls, weights, name)
            setattr(module, name, method)
        # Our own gradients are those of the weights' determinants, which a trained model does not need.
        options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
        try:
            tf.saved_model.save(
                module, str(partial), {"serving_default": signatures[names[0]], **signatures}, options
            )
        except tf.errors.ResourceExhaustedError as error:  # TensorFlow reports a full disk so.
            raise OSError(error.message.strip().rpartition("; ")[2].partition("\n")[0]) from error
        loaded = tf.saved_model.load_v2(str(partial))

        def run(name: str, inputs: dict[str, Any]) -> Tensor:
            return getattr(loaded, name)(**inputs)

        lines = [check(methods, name, functools.partial(run, name)) for name in names]
    return [f"{path}: {line}" for line in lines]

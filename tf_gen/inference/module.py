"""`model.as_module()`: the model for tensors, in any kind of TensorFlow program."""

from __future__ import annotations

import inspect
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from tf_gen.compat import Tensor, tf
from tf_gen.errors import CheckpointError, DataError
from tf_gen.inference.methods import Methods
from tf_gen.nn.graphs import table
from tf_gen.nn.style import Style, styled


@contextmanager
def with_weights(weights: Mapping[str, Tensor]) -> Iterator[None]:
    """Build networks on these tensors in place of variables, from operations that any runtime has."""

    def getter(name: str, shape: Any, **_: Any) -> Tensor:
        if name not in weights:
            raise CheckpointError(f"The checkpoint has no variable {name}.")
        return tf.stop_gradient(tf.reshape(weights[name], shape))

    with tf.variable_scope("", custom_getter=getter), styled(Style()):
        yield


def with_signature(signature: inspect.Signature, work: Callable[[dict[str, Any]], Any]) -> Callable[..., Any]:
    """Make a function with these parameters, which passes them to `work` by name."""

    def function(*arguments: Any, **keywords: Any) -> Any:
        bound = signature.bind(*arguments, **keywords)
        bound.apply_defaults()
        return work(dict(bound.arguments))

    function.__signature__ = signature  # type: ignore[attr-defined]
    return function


class Calls:
    """Traces each method once for each shape, as a pure function of the weights and the arguments."""

    def __init__(self, methods: Methods[Any]) -> None:
        self._methods, self._arrays, self._name = methods, dict(methods.model.arrays), uuid.uuid4().hex
        self._traced: dict[Any, tuple[Any, Any]] = {}
        self._eager_weights: dict[str, Tensor] = {}

    def weights(self) -> dict[str, Tensor]:
        """Constants, made once in each outermost graph. So nothing needs initialising, and no optimizer sees them."""
        with tf.init_scope():
            held = (
                self._eager_weights if tf.executing_eagerly() else table(tf.get_default_graph(), self._name)
            )
            if not held:
                held.update({name: tf.constant(array) for name, array in self._arrays.items()})
        return held

    def _tensor(self, argument: str, value: Any) -> Tensor:
        if value is None:
            raise DataError(
                f"The model needs `{argument}`" + (", since it is conditional." if argument == "y" else ".")
            )
        given = tf.convert_to_tensor(value)
        if argument == "y":
            return self._conditions(given)
        if argument not in ("x", "z"):
            return tf.ensure_shape(tf.cast(given, self._methods.spec(argument).dtype), [])
        if given.shape.rank is None or not given.shape[1:].is_fully_defined():
            given = tf.ensure_shape(given, self._methods.spec(argument).shape)
        (self._methods.check_images if argument == "x" else self._methods.check_codes)(tuple(given.shape[1:]))
        return tf.cast(given, tf.float32)

    def _conditions(self, given: Tensor) -> Tensor:
        """A label that is out of range would silently become a vector of zeros."""
        classes = self._methods.config.classes
        if given.shape.rank == 2 and given.shape[1] == classes and (classes > 1 or given.dtype.is_floating):
            return tf.cast(given, tf.float32)
        if not given.dtype.is_integer:
            raise DataError(f"`y` must be whole labels [N], or vectors [N,{classes}].")
        labels = tf.reshape(tf.cast(given, tf.int32), [-1])
        known = tf.reduce_all((labels >= 0) & (labels < classes))
        with tf.control_dependencies([tf.Assert(known, [f"The labels must be from 0 to {classes - 1}."])]):
            return tf.identity(labels)

    def _function(self, name: str, specs: dict[str, Any]) -> Any:
        def pure(weights: dict[str, Tensor], arguments: dict[str, Tensor]) -> Tensor:
            with with_weights(weights):
                return self._methods.apply(name, arguments)

        key = (name, *specs.items())
        if key not in self._traced:
            weights = {key: tf.TensorSpec(np.shape(x), x.dtype) for key, x in self._arrays.items()}
            # A graph of its own keeps the networks' scopes and collections apart from the caller's.
            with tf.Graph().as_default() as graph:
                self._traced[key] = (
                    tf.function(pure, autograph=False).get_concrete_function(weights, specs),
                    graph,
                )
        return self._traced[key][0]

    def __call__(
        self, name: str, arguments: Mapping[str, Any], weights: Mapping[str, Tensor] | None = None
    ) -> Tensor:
        config = self._methods.config
        if "n" in arguments and arguments.get("y", 0) is None and not config.vector_labels:
            arguments = {**arguments, "y": tf.range(arguments["n"]) % config.classes}  # each class in turn
        tensors = {key: self._tensor(key, value) for key, value in arguments.items()}
        if "y" in tensors:  # one condition serves all the images
            count = tensors["n"] if "n" in tensors else tf.shape(next(iter(tensors.values())))[0]
            tensors["y"] = tf.broadcast_to(tensors["y"], [count, *tensors["y"].shape[1:]])
        specs = {
            key: tf.TensorSpec([None, *x.shape[1:]] if x.shape.rank else [], x.dtype)
            for key, x in tensors.items()
        }
        return self._function(name, specs)(dict(weights or self.weights()), tensors)


def as_module(methods: Methods[Any]) -> Any:
    module, calls = tf.Module(name=methods.config.FAMILY), Calls(methods)
    for name in methods.names:

        def work(arguments: dict[str, Any], name: str = name) -> Tensor:
            return calls(name, arguments)

        setattr(
            module,
            name,
            tf.autograph.experimental.do_not_convert(with_signature(methods.signature(name), work)),
        )
    return module

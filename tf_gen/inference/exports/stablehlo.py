"""A StableHLO program for one method at a fixed batch, with its weights in an npz file beside it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tf_gen.compat import Tensor, eager_mode, tf
from tf_gen.errors import SettingError
from tf_gen.inference.exports.checking import check, placeholders
from tf_gen.inference.methods import Methods
from tf_gen.nn.fast.xla import arguments_of
from tf_gen.nn.graphs import between
from tf_gen.nn.style import Style, styled

_OLDEST_TENSORFLOW = (2, 17)


@dataclass(frozen=True)
class Program:
    """`main` in `text` takes the inputs and then the weights, and gives the outputs."""

    text: str
    # The names of the variables whose values it takes.
    weights: list[str]


def lower(inputs: Sequence[Tensor], outputs: Sequence[Tensor], batch: int | None = None) -> Program:
    """The graph must have been built in a `compiled` style. `batch` fixes a first axis that it left open.

    Products are in full float32 only if `use_precision` has turned TF32 off.
    """
    if tuple(map(int, tf.__version__.split(".")[:2])) < _OLDEST_TENSORFLOW:
        raise SettingError("Writing StableHLO needs TensorFlow {}.{} or later.".format(*_OLDEST_TENSORFLOW))
    given = {x.name for x in inputs}
    reads = [x for x in arguments_of(outputs) if x.name not in given]
    if missing := [x.name for x in reads if x.op.type != "ReadVariableOp"]:
        raise ValueError(f"The outputs depend on {missing[0]}, which is neither an input nor a variable.")
    # A variable may be read in several places.
    owners = [x.op.inputs[0].op.name for x in reads]
    weights = dict(sorted(zip(owners, reads), key=lambda pair: pair[0]))
    copy = between([*inputs, *reads], outputs)

    def main(*arguments: Tensor) -> list[Tensor]:
        values = dict(zip(weights, arguments[len(inputs) :]))
        return copy(*arguments[: len(inputs)], *(values[name] for name in owners))

    specs = [
        tf.TensorSpec([batch if size is None else size for size in x.shape], x.dtype)
        for x in (*inputs, *weights.values())
    ]
    with eager_mode():
        function = tf.function(main, jit_compile=True, autograph=False)
        return Program(function.experimental_get_compiler_ir(*specs)(stage="stablehlo"), list(weights))


def write(methods: Methods[Any], name: str, path: Path) -> str:
    try:
        import jax
        from jax.extend.backend import get_backend
    except ImportError as error:
        raise SettingError(
            f"Checking StableHLO needs {error.name}, and Python 3.11 or later: pip install 'tf_gen[stablehlo]'"
        ) from error
    batch = methods.model.batch_size
    with tf.Graph().as_default(), styled(Style(compiled=True)):
        # XLA needs every shape, so the number of samples is the batch.
        inputs = {key: x for key, x in placeholders(methods, name, batch).items() if key != "n"}
        count = {"n": batch} if "n" in methods.signature(name).parameters else {}
        program = lower(list(inputs.values()), [methods.apply(name, {**inputs, **count})])
        shapes = {x.op.name: x.shape for x in tf.global_variables()}
    weights = [methods.model.arrays[key].reshape(shapes[key]) for key in program.weights]
    path.write_text(program.text, encoding="utf-8")
    named: dict[str, Any] = dict(zip(program.weights, weights))
    np.savez(f"{path}.npz", **named)

    def run(given: dict[str, Any]) -> Any:
        device = jax.devices("cpu")[0]
        with jax.enable_x64(True):
            arguments = jax.device_put([*(given[key] for key in inputs), *weights], device)
            return get_backend("cpu").compile_and_load(program.text, [device]).execute(arguments)[0]

    lines = [line for line in check(methods, name, run, batch).splitlines() if not line.startswith("    n:")]
    return "\n".join([*lines, f"    and then the {len(weights)} arrays of {path.name}.npz, in their order"])

"""A piece of a graph as a StableHLO program, which any XLA runs without TensorFlow."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from tf_gen.compat import Tensor, eager_mode, tf
from tf_gen.errors import SettingError
from tf_gen.nn.fast.xla import arguments_of
from tf_gen.nn.graphs import between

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

"""A StableHLO program for one method at a fixed batch, with its weights in an npz file beside it."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from tf_gen.compat import tf
from tf_gen.errors import SettingError
from tf_gen.inference.exports.checking import check, placeholders
from tf_gen.inference.methods import Methods
from tf_gen.inference.stablehlo import lower
from tf_gen.nn.style import Style, styled


def write(methods: Methods, name: str, path: Path) -> str:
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
    np.savez(f"{path}.npz", **dict(zip(program.weights, weights)))

    def run(given: dict[str, Any]) -> Any:
        device = jax.devices("cpu")[0]
        with jax.enable_x64(True):
            arguments = jax.device_put([*(given[key] for key in inputs), *weights], device)
            return get_backend("cpu").compile_and_load(program.text, [device]).execute(arguments)[0]

    lines = [line for line in check(methods, name, run, batch).splitlines() if not line.startswith("    n:")]
    return "\n".join([*lines, f"    and then the {len(weights)} arrays of {path.name}.npz, in their order"])

"""Tries an export on a few inputs, against the model itself."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from tf_gen.checkpoints.state import write_state
from tf_gen.compat import Tensor, tf
from tf_gen.data.options import ReadOptions
from tf_gen.data.reading import SAMPLE, open_dataset
from tf_gen.errors import CheckpointError
from tf_gen.inference.methods import MEANINGS, Methods, kind_of
from tf_gen.optim.packing import by_name
from tf_gen.parallel.devices import Devices

TRIAL_BATCH, TOLERANCE = 3, 1e-4


def placeholders(methods: Methods[Any], name: str, batch: int | None = None) -> dict[str, Tensor]:
    specs = (methods.spec(argument, batch) for argument in methods.signature(name).parameters)
    return {spec.name: tf.placeholder(spec.dtype, spec.shape, spec.name) for spec in specs}


def trial_inputs(methods: Methods[Any], name: str, batch: int = TRIAL_BATCH) -> dict[str, Any]:
    height, width, channels = methods.image_shape

    def conditions() -> np.ndarray:
        labels = np.arange(batch) % methods.config.classes
        return np.eye(methods.config.classes)[labels] if methods.config.vector_labels else labels

    makers: dict[str, Callable[[], Any]] = {
        "x": lambda: open_dataset(SAMPLE, ReadOptions((height, width), channels)).split()[
            np.arange(batch) % 100
        ],
        "z": lambda: 0.3 * np.random.default_rng(0).standard_normal([batch, *methods.code_shape]),
        "y": conditions,
        "n": lambda: batch,
        "seed": lambda: 1,
        "temperature": lambda: 0.5,
    }
    arguments = methods.signature(name).parameters
    return {x: np.asarray(makers[x](), methods.spec(x).dtype.as_numpy_dtype) for x in arguments}


def _of_the_model(methods: Methods[Any], name: str, inputs: Mapping[str, Any]) -> np.ndarray:
    """Run the network on variables, in a session, as the NumPy methods do."""
    with tf.Graph().as_default():
        given = placeholders(methods, name)
        output = methods.apply(name, given)
        with tf.Session(config=Devices.find().session_config()) as session:
            write_state(session, by_name(tf.global_variables()), methods.model.arrays)
            return session.run(output, {x: inputs[key] for key, x in given.items()})


def check(
    methods: Methods[Any], name: str, run: Callable[[dict[str, Any]], Any], batch: int | None = None
) -> str:
    """Refuse an export whose `run` disagrees with the model. Returns a line on what the method takes and gives."""
    inputs = trial_inputs(methods, name, batch or TRIAL_BATCH)
    found, expected = np.asarray(run(inputs)), _of_the_model(methods, name, inputs)
    # In a sample, rounding can tip one choice, and so change the rest of that image.
    typical = np.median if kind_of(name) == "sample" else np.max
    distance = typical(np.abs(found - expected)) / max(1.0, np.abs(expected).max())
    if not distance <= TOLERANCE:
        raise CheckpointError(
            f"The exported {name} differs from the model's by {distance:.1e}, so nothing was written."
        )

    def shape(array: np.ndarray) -> str:
        return (
            f"{array.dtype} [{', '.join(map(str, [batch or 'N', *array.shape[1:]] if array.ndim else []))}]"
        )

    takes = "".join(f"\n    {key}: {shape(x)}, {MEANINGS[key]}" for key, x in inputs.items())
    return f"{name} gives {shape(expected)}, {MEANINGS[kind_of(name)]} (checked to {distance:.0e}){takes}"

"""Moving values between a session's variables and arrays under checkpoint keys."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from tf_gen.compat import Session
from tf_gen.errors import CheckpointError
from tf_gen.optim.packing import Part

State = Mapping[str, Part]


def read_state(session: Session, state: State) -> dict[str, np.ndarray]:
    variables = {part.variable.ref(): part.variable for part in state.values()}
    values = dict(zip(variables, session.run(list(variables.values()))))
    return {key: np.ravel(values[x.variable.ref()])[x.span].reshape(x.shape) for key, x in state.items()}


def write_state(session: Session, state: State, arrays: Mapping[str, np.ndarray]) -> None:
    """Set every key of `state`, which must cover each of its variables whole."""
    values: dict[object, tuple[Part, np.ndarray]] = {}
    for key, part in state.items():
        if key not in arrays:
            raise CheckpointError(f"The checkpoint has no variable {key}.")
        if arrays[key].shape != part.shape:
            raise CheckpointError(
                f"The checkpoint's {key} has shape {list(arrays[key].shape)}, "
                f"but these settings and this data need {list(part.shape)}."
            )
        variable = part.variable
        if variable.ref() not in values:
            values[variable.ref()] = part, np.zeros(variable.shape, variable.dtype.base_dtype.as_numpy_dtype)
        values[variable.ref()][1].reshape(-1)[part.span] = arrays[key].reshape(-1)
    # Feeding the initialisers adds nothing to the graph.
    feed = {part.variable.initializer.inputs[1]: value for part, value in values.values()}
    session.run([part.variable.initializer for part, _ in values.values()], feed)


def first_not_finite(arrays: Mapping[str, np.ndarray]) -> str | None:
    return next((key for key, x in arrays.items() if x.dtype.kind == "f" and not np.isfinite(x).all()), None)

"""Moving values between a session's variables and arrays under checkpoint keys."""

from __future__ import annotations

import logging
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tf_gen.checkpoints.checkpoint import Checkpoint, name_newest, write_checkpoint
from tf_gen.compat import Session
from tf_gen.data.layout.report import listed
from tf_gen.errors import CheckpointError, DivergenceError
from tf_gen.optim.packing import VariableSlice
from tf_gen.parallel.cluster import Cluster

log = logging.getLogger(__name__)

State = Mapping[str, VariableSlice]


def check_shape(key: str, stored: Sequence[int], needed: Sequence[int]) -> None:
    """Refuse another shape, even by an axis of length 1: it shows that other code wrote the checkpoint."""
    if tuple(stored) != tuple(needed):
        raise CheckpointError(
            f"The checkpoint's {key} has shape {list(stored)}, but these settings and this data need "
            f"{list(needed)}. A fork's checkpoint needs the fork's own code (see `tf_gen run` and --family)."
        )


def read_state(session: Session, state: State) -> dict[str, np.ndarray]:
    variables = {part.variable.ref(): part.variable for part in state.values()}
    values = dict(zip(variables, session.run(list(variables.values()))))
    return {key: np.ravel(values[x.variable.ref()])[x.span].reshape(x.shape) for key, x in state.items()}


def write_state(session: Session, state: State, arrays: Mapping[str, np.ndarray]) -> None:
    """Set every key of `state`, which must cover each of its variables whole."""
    values: dict[object, tuple[VariableSlice, np.ndarray]] = {}
    for key, part in state.items():
        if key not in arrays:
            raise CheckpointError(f"The checkpoint has no variable {key}.")
        check_shape(key, arrays[key].shape, part.shape)
        variable = part.variable
        if variable.ref() not in values:
            values[variable.ref()] = part, np.zeros(variable.shape, variable.dtype.base_dtype.as_numpy_dtype)
        values[variable.ref()][1].reshape(-1)[part.span] = arrays[key].reshape(-1)
    # Feeding the initialisers adds nothing to the graph.
    feed = {part.variable.initializer.inputs[1]: value for part, value in values.values()}
    session.run([part.variable.initializer for part, _ in values.values()], feed)


def broadcast_variables(session: Session, state: State, cluster: Cluster) -> None:
    """Give every rank the values that rank 0 has, through Horovod's broadcast or MPI's."""
    if cluster.size > 1:
        write_state(session, state, cluster.broadcast(read_state(session, state) if cluster.is_chief else {}))


def overwrite(session: Session, state: State, arrays: Mapping[str, np.ndarray]) -> None:
    """Set the keys of `state` that `arrays` has. The others keep their values."""
    kept = read_state(session, {key: part for key, part in state.items() if key not in arrays})
    write_state(session, state, {**kept, **arrays})


def restore(
    session: Session,
    state: State,
    checkpoint: Checkpoint,
    stored_key: Callable[[str], str] = str,
    optional: Callable[[str], bool] = lambda key: False,
) -> list[str]:
    """Set `state` from a checkpoint. Returns the `optional` keys that it lacks, which keep their values."""
    missing = [key for key in state if stored_key(key) not in checkpoint and optional(key)]
    wanted = state.keys() - missing
    overwrite(session, state, {key: checkpoint[stored_key(key)] for key in state if key in wanted})
    return missing


def report_new(keys: Sequence[str], checkpoint: Checkpoint) -> None:
    """Name the weights that a variant has, and that the checkpoint of its base model lacks."""
    if keys:
        log.info("These variables are not in %s, and start afresh: %s.", checkpoint.prefix, listed(keys, 3))


def first_not_finite(arrays: Mapping[str, np.ndarray]) -> str | None:
    return next((key for key, x in arrays.items() if x.dtype.kind == "f" and not np.isfinite(x).all()), None)


def save_if_finite(
    session: Session, state: State, prefix: Path, own: Mapping[str, Any] | None = None
) -> None:
    """Write a checkpoint and name it the newest, unless that would replace weights with diverged ones."""
    arrays = read_state(session, state)
    if name := first_not_finite(arrays):
        raise DivergenceError(f"Training diverged: {name} is not finite. {prefix} was left as it is.")
    write_checkpoint(prefix, arrays, own)
    name_newest(prefix)

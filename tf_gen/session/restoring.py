"""Restoring the variables of any graph by their own names, as a Saver would."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from google.protobuf.message import Message

from tf_gen.checkpoints import catalog
from tf_gen.checkpoints.checkpoint import Checkpoint
from tf_gen.checkpoints.state import write_state
from tf_gen.compat import Session, Variable, tf
from tf_gen.errors import NotFoundError
from tf_gen.optim.packing import VariableSlice, by_name

_SLOT = re.compile(r"(/(?:Adam|RMSProp|Momentum)_)(0|1|dis|gen)(_1)?$")
_OTHER_SUFFIX = {"0": "dis", "1": "gen", "dis": "0", "gen": "1"}


class MissingCheckpointFileError(NotFoundError, FileExistsError):
    """A named checkpoint is absent. Old scripts catch the original's FileExistsError."""


def get_ckpt(ckpt_folder: str | os.PathLike[str], ckpt_file: str | None = None) -> Message | None:
    """The folder's CheckpointState, pointing at its newest checkpoint or at `ckpt_file`; None if it has none.

    The files in the folder decide, so a copied folder with a stale state file, or none, still loads.
    """
    folder = Path(ckpt_folder)
    found = (
        catalog.candidates(folder) if catalog.own_checkpoints(folder) or catalog.prefixes_in(folder) else []
    )
    if ckpt_file is not None:
        named = [
            x for x in (folder / ckpt_file, folder / catalog.OWN_FOLDER / ckpt_file) if catalog.exists(x)
        ]
        if not named:
            raise MissingCheckpointFileError(f"There is no checkpoint {ckpt_file} in {folder}.")
        found = [named[0], *(prefix for prefix in found if prefix != named[0])]
    if not found:
        return None
    state = tf.train.generate_checkpoint_state_proto("", str(found[0].absolute()))
    state.model_checkpoint_path = str(found[0])
    state.all_model_checkpoint_paths[:] = map(str, reversed(found))
    return state


def stored_slot_key(checkpoint: Checkpoint, key: str) -> str:
    """A slot's key in a checkpoint: MMD-GAN has `Adam_0` and `Adam_1`, and its fork `Adam_dis` and `Adam_gen`."""
    other = _SLOT.sub(lambda found: found[1] + _OTHER_SUFFIX[found[2]] + (found[3] or ""), key)
    return other if key not in checkpoint and other in checkpoint else key


def _stored_value(checkpoint: Checkpoint, key: str, variable: Variable) -> np.ndarray:
    if key == "global_step" and key not in checkpoint:
        return np.array(checkpoint.state.get("step", 0))  # most families count steps in our own state
    if piece := getattr(variable, "_save_slice_info", None):  # a Saver joins a partitioned variable
        spans = (slice(start, start + size) for start, size in zip(piece.var_offset, piece.var_shape))
        return checkpoint[piece.full_name][tuple(spans)]
    return checkpoint[stored_slot_key(checkpoint, key)]


def restore_by_name(
    session: Session, checkpoint: Checkpoint, variables: Sequence[Variable] | Mapping[str, Variable]
) -> None:
    named = isinstance(variables, Mapping)
    state = (
        {key: VariableSlice.whole(x) for key, x in dict(variables).items()} if named else by_name(variables)
    )
    arrays = {key: _stored_value(checkpoint, key, part.variable) for key, part in state.items()}
    # Values are fed to the initialisers, so variables that start from one tensor must go one at a time.
    shared = len({part.variable.initializer.inputs[1].ref() for part in state.values()}) < len(state)
    groups = [{key: part} for key, part in state.items()] if shared else [state]
    for group in groups:
        write_state(session, group, arrays)

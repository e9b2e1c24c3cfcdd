"""Restoring the variables of any graph by their own names, as a Saver would."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tf_gen.compat import Session, Variable, tf
from tf_gen.errors import NotFoundError
from tf_gen.optim.packing import Part, by_name
from tf_gen.run import catalog
from tf_gen.run.checkpoint import Checkpoint
from tf_gen.run.state import write_state


class MissingCheckpointFileError(NotFoundError, FileExistsError):
    """The original raised FileExistsError here, and old scripts catch that."""


def get_ckpt(ckpt_folder: str | os.PathLike[str], ckpt_file: str | None = None) -> Any:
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


def restore_by_name(
    session: Session, prefix: str, variables: Sequence[Variable] | Mapping[str, Variable]
) -> None:
    named = isinstance(variables, Mapping)
    state = {key: Part.whole(x) for key, x in dict(variables).items()} if named else by_name(variables)
    checkpoint = Checkpoint(Path(prefix))
    # Most families count their steps in our own state, not in a variable.
    uncounted = (
        {} if "global_step" in checkpoint else {"global_step": np.array(checkpoint.state.get("step", 0))}
    )
    write_state(
        session, state, {key: uncounted[key] if key in uncounted else checkpoint[key] for key in state}
    )

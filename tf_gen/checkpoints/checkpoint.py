"""Checkpoint files as named arrays: TensorFlow's V2 format, and for reading also the single-file V1."""

from __future__ import annotations

import json
import logging
import os
import re
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tf_gen import atomic
from tf_gen.checkpoints import catalog
from tf_gen.checkpoints.record import FORMAT_VERSION, upgraded_state
from tf_gen.compat import tf
from tf_gen.errors import CheckpointError, DamagedCheckpointError, NotFoundError, SettingError, UserError

log = logging.getLogger(__name__)

# Our own state, as one JSON string. The originals ignore the key.
STATE_KEY = "tf_gen/state"


class Checkpoint:
    """A checkpoint on disk, whose arrays are read by their keys."""

    def __init__(self, prefix: Path) -> None:
        self.prefix = prefix
        try:
            self._reader = tf.train.NewCheckpointReader(self._plain_path())
            shapes = self._reader.get_variable_to_shape_map()
            self._types = self._reader.get_variable_to_dtype_map()
        except (tf.errors.OpError, RuntimeError, ValueError, IndexError) as error:
            raise self._damaged(error) from error
        self.shapes: dict[str, tuple[int, ...]] = {key: tuple(shape) for key, shape in shapes.items()}
        # Empty for an original's checkpoint.
        self.state: dict[str, Any] = {}
        if self.shapes.pop(STATE_KEY, None) is not None:
            self.state = upgraded_state(json.loads(self._tensor(STATE_KEY)), prefix)
        # The split whose scores singled this checkpoint out, if it was opened or exported as the best.
        self.chosen_on: str | None = self.state.get("chosen_on")

    def _plain_path(self) -> str:
        """A path to the checkpoint without brackets or stars, which TensorFlow would take for a pattern."""
        if not re.search(r"[][*?\\]", str(self.prefix.absolute())):
            return str(self.prefix.absolute())
        self._links = tempfile.TemporaryDirectory(prefix="tf_gen-")
        for file in catalog.files_of(self.prefix):
            Path(self._links.name, "model" + file.name[len(self.prefix.name) :]).symlink_to(file.absolute())
        return os.path.join(self._links.name, "model")

    def _damaged(self, error: Exception) -> DamagedCheckpointError:
        reason = str(getattr(error, "message", error)).partition("\n")[0][:160]
        return DamagedCheckpointError(f"{self.prefix} is damaged, incomplete or not a checkpoint ({reason}).")

    def _tensor(self, key: str) -> Any:
        try:
            return self._reader.get_tensor(key)
        except (tf.errors.OpError, RuntimeError, ValueError, IndexError) as error:
            raise self._damaged(error) from error

    def __contains__(self, key: str) -> bool:
        return key in self.shapes

    def is_float(self, key: str) -> bool:
        return bool(self._types[key].is_floating)

    def __getitem__(self, key: str) -> np.ndarray:
        if key not in self:
            raise CheckpointError(f"{self.prefix} has no variable {key}.")
        return np.asarray(self._tensor(key))

    def verify(self) -> None:
        """Check every array's checksum, by reading it."""
        for key in self.shapes:
            self._tensor(key)


def first_whole(prefixes: Iterable[Path]) -> Checkpoint:
    """The first checkpoint that is not damaged, with a warning for each one passed over."""
    *newer, oldest = prefixes
    for prefix in newer:
        try:
            checkpoint = Checkpoint(prefix)
            checkpoint.verify()
        except DamagedCheckpointError as error:
            log.warning("%s Falling back to the checkpoint before it.", error)
        else:
            return checkpoint
    return Checkpoint(oldest)


def open_checkpoint(path: str | os.PathLike[str], step: int | str = "latest") -> Checkpoint:
    """Open a run folder, a folder of checkpoints, a prefix, one of its files, or a trained model by its name."""
    path = catalog.model_path(path)
    if step not in ("latest", "best") and not str(step).isdigit():
        raise SettingError(f"--step must be a number, `best` or `latest`, not {step!r}.")
    prefixes = catalog.candidates(path)
    if step == "latest":
        return first_whole(prefixes)
    return _best(path, prefixes) if step == "best" else _at_step(path, prefixes, int(step))


def _at_step(path: Path, prefixes: list[Path], step: int) -> Checkpoint:
    by_step = {catalog.step_in_name(prefix): prefix for prefix in prefixes}
    if step not in by_step:
        newest = first_whole(prefixes)
        by_step[newest.state.get("step")] = newest.prefix
    if step not in by_step:
        known = ", ".join(map(str, sorted(number for number in by_step if number is not None)))
        raise NotFoundError(f"{path} has no checkpoint of step {step}; it has {known or 'no numbered one'}.")
    return Checkpoint(by_step[step])


def _best(path: Path, prefixes: list[Path]) -> Checkpoint:
    """The checkpoint that the validation images chose; without those, the last one."""
    newest = first_whole(prefixes)
    state = newest.state
    if not state and "best" not in newest.prefix.name:
        raise CheckpointError(f"--step best: {path} records no best checkpoint. Give a step's number.")
    best, split = state.get("best"), "valid"
    if not best and state.get("format") == 1:  # A stored run keeps the choice that it made.
        best, split = state["best_on_test"], "test"
    if not best:
        return newest
    checkpoint = _at_step(path, prefixes, next(iter(best.values()))["step"])
    checkpoint.chosen_on = split
    return checkpoint


def write_checkpoint(
    prefix: Path, arrays: Mapping[str, ArrayLike], state: Mapping[str, Any] | None = None
) -> None:
    """Write a checkpoint atomically: its files are made aside, and the index is moved into place last."""
    values = {key: np.asarray(array) for key, array in arrays.items()}
    if state is not None:
        text = atomic.to_json({"format": FORMAT_VERSION, **state})
        values[STATE_KEY] = np.array(text.encode(), object)
    with atomic.writing(prefix):
        prefix.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=atomic.PARTIAL_PREFIX, dir=prefix.parent) as aside:
            partial = Path(aside, prefix.name).absolute()
            try:
                _save(partial, values)
            except tf.errors.OpError as error:
                reason = error.message.strip().rpartition("; ")[2].partition("\n")[0]
                raise UserError(
                    f"Cannot write {prefix}: {reason}. Earlier checkpoints are intact."
                ) from error
            files = catalog.files_of(partial)
            for file in files:
                atomic.sync(file)
            for file in files:
                file.replace(prefix.parent / file.name)
        atomic.sync(prefix.parent)


def _save(prefix: Path, values: Mapping[str, np.ndarray]) -> None:
    with tf.Graph().as_default():
        inputs = [tf.raw_ops.Placeholder(dtype=tf.as_dtype(array.dtype)) for array in values.values()]
        save = tf.raw_ops.SaveV2(
            prefix=str(prefix), tensor_names=list(values), shape_and_slices=[""] * len(values), tensors=inputs
        )
        config = tf.ConfigProto(device_count={"GPU": 0})
        config.graph_options.rewrite_options.disable_meta_optimizer = True
        with tf.Session(config=config) as session:
            session.run(save, dict(zip(inputs, values.values())))


def name_newest(prefix: Path) -> None:
    """Write TensorFlow's state file, with a relative path so that the folder can move."""
    name = json.dumps(prefix.name, ensure_ascii=False)
    text = f"model_checkpoint_path: {name}\nall_model_checkpoint_paths: {name}\n"
    atomic.write_text(prefix.parent / catalog.STATE_FILE, text)

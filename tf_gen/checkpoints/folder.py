"""A run folder: run.json, the log, the checkpoints and their legacy names."""

from __future__ import annotations

import json
import logging
import os
import shutil
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike

from tf_gen import atomic
from tf_gen.checkpoints import catalog
from tf_gen.checkpoints.checkpoint import (
    Checkpoint,
    name_newest,
    write_checkpoint,
)
from tf_gen.checkpoints.lock import LOCK_NAME, exclusive
from tf_gen.checkpoints.record import FORMAT_VERSION, RECORD_NAME, read_record
from tf_gen.errors import DamagedCheckpointError

log = logging.getLogger(__name__)

# Patterns of the names that every run writes, beside its checkpoints.
RUN_FILES = (RECORD_NAME, "log.jsonl", "curves.png", "timeline.json", "samples/step-*.png")
# The originals keep their checkpoints at most this many folders down.
_LEGACY_DEPTH = 2


def _log_line(text: bytes) -> dict[str, Any] | None:
    """Parse a line of the log, or give None. A line that a kill cut short may have run into a sound one."""
    try:
        line = json.loads(text[max(0, text.rfind(b'{"step"')) :])
    except ValueError:
        return None
    if not text.endswith(b"\n") or not isinstance(line, dict) or not isinstance(line.get("step"), int):
        return None
    return {name: x for name, x in line.items() if x is None or isinstance(x, int | float)}


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.record_file = path / RECORD_NAME
        self.log_file = path / "log.jsonl"
        self.curves_file = path / "curves.png"
        self.samples = path / "samples"

    @classmethod
    def around(cls, prefix: Path) -> RunFolder:
        """The folder that a checkpoint belongs to."""
        return cls(catalog.run_folder(prefix))

    def read_record(self) -> dict[str, Any]:
        return read_record(self.path)

    def write_record(self, record: Mapping[str, Any]) -> None:
        atomic.write_text(self.record_file, atomic.to_json({"format": FORMAT_VERSION, **record}, 2) + "\n")

    def _log_lines(self) -> Iterator[tuple[dict[str, Any], int]]:
        elapsed = 0.0
        with suppress(FileNotFoundError), open(self.log_file, "rb") as file:
            for line in filter(None, map(_log_line, file)):
                elapsed = line["time"] = line.get("time") or elapsed
                yield line, file.tell()

    def read_log(self) -> Iterator[dict[str, Any]]:
        """Give each sound line of log.jsonl. A damaged line costs only itself."""
        return (line for line, _ in self._log_lines())

    def rewind_log(self, step: int) -> Iterator[dict[str, Any]]:
        """Give the lines up to `step`, and then cut off those after it."""
        kept = 0
        for line, end in self._log_lines():
            if line["step"] <= step:
                kept = end
                yield line
        with atomic.writing(self.log_file), open(self.log_file, "ab") as file:
            file.truncate(kept)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Create the folder and lock it. A job that ends before it has begun a run leaves nothing behind."""
        lock = self.path / LOCK_NAME
        new = [path for path in (lock, *lock.absolute().parents) if not path.exists()]
        with atomic.writing(self.path):
            self.path.mkdir(parents=True, exist_ok=True)
        try:
            with exclusive(self.path):
                try:
                    yield
                finally:
                    if new and not (self.record_file.exists() and self.log_file.exists()):
                        lock.unlink(missing_ok=True)
        finally:
            with suppress(OSError):  # a folder that holds anything stays
                for folder in new[1:]:
                    folder.rmdir()

    def checkpoints(self) -> dict[int, Path]:
        return catalog.own_checkpoints(self.path)

    def save(self, step: int, arrays: Mapping[str, ArrayLike], state: Mapping[str, Any]) -> Path:
        prefix = catalog.own_prefix(self.path, step)
        write_checkpoint(prefix, arrays, state)
        return prefix

    def prune(self, keep: int, spared: Collection[int]) -> None:
        """Remove all but the newest `keep` checkpoints and the `spared` steps. With 0, all are kept."""
        old = list(self.checkpoints().items())[:-keep] if keep else []
        remove_checkpoints([prefix for step, prefix in old if step not in spared])

    def clear_after(self, step: int) -> None:
        """Tidy up after a kill, and set aside the damaged checkpoints that a resume has passed over."""
        own = self.path / catalog.OWN_FOLDER
        folders = [own, *self._legacy_folders(self.path, _LEGACY_DEPTH)]
        for leftover in [x for folder in folders for x in folder.glob(f"{atomic.PARTIAL_PREFIX}*")]:
            if leftover.is_dir():
                shutil.rmtree(leftover)
            else:
                leftover.unlink()
        for file in _files_of([prefix for later, prefix in self.checkpoints().items() if later > step]):
            (own / "damaged").mkdir(exist_ok=True)
            file.replace(own / "damaged" / file.name)

    @classmethod
    def _legacy_folders(cls, folder: Path, depth: int) -> Iterator[Path]:
        """Give the folder and those below it, leaving out any other run that lies inside."""
        yield folder
        if not depth or not folder.is_dir():
            return
        for inner in sorted(folder.iterdir()):
            if (
                inner.name == catalog.OWN_FOLDER
                or inner.name.startswith(".")
                or not os.access(inner, os.R_OK | os.X_OK)
            ):
                continue
            if inner.is_dir() and not any(
                (inner / name).exists() for name in (RECORD_NAME, catalog.OWN_FOLDER)
            ):
                yield from cls._legacy_folders(inner, depth - 1)

    def _legacy_prefixes(self, depth: int) -> list[Path]:
        return [x for folder in self._legacy_folders(self.path, depth) for x in catalog.prefixes_in(folder)]

    def originals(self) -> list[Path]:
        """List the checkpoints in this folder that an original program wrote."""
        return [prefix for prefix in self._legacy_prefixes(1) if not self.wrote(prefix)]

    def legacy_checkpoints(self, family: str) -> dict[int, Path]:
        """List, by step, the legacy names from which a run of this family could resume."""
        found = {}
        for prefix in self._legacy_prefixes(_LEGACY_DEPTH):
            with suppress(DamagedCheckpointError):
                state = Checkpoint(prefix).state
                if state.get("family") == family and state.get("step") and "draw" in state:
                    found[state["step"]] = prefix
        return found

    def adopt(self, prefix: Path, step: int) -> None:
        """Make a checkpoint that survived only under its legacy name one of the run's own again."""
        if prefix != catalog.own_prefix(self.path, step):
            _link(prefix, catalog.own_prefix(self.path, step))

    def wrote(self, prefix: Path) -> bool:
        """Whether tf_gen wrote a checkpoint, and not an original program."""
        try:
            return bool(Checkpoint(prefix).state)
        except DamagedCheckpointError:
            # A kill can leave a name's two files from different saves; the index still shows our key.
            index = Path(f"{prefix}.index")
            return index.is_file() and b"tf_gen/state" in index.read_bytes()

    def link(self, prefix: Path, name: str, seed: Path | None = None) -> bool:
        """Give a checkpoint a legacy name too. It takes the name only from this run, or from our `seed` of it."""
        target = self.path / name
        if catalog.exists(target):
            is_seed = seed is not None and seed.resolve() == target.resolve()
            if not (self.wrote(target) and (is_seed or _same_run(prefix, target))):
                return False
        _link(prefix, target)
        name_newest(target)
        return True


def _files_of(prefixes: Collection[Path]) -> list[Path]:
    """The files of some checkpoints, each one's index first. A folder is listed only once."""
    listings = {folder: catalog.files_by_prefix(folder) for folder in {prefix.parent for prefix in prefixes}}
    return [
        x for prefix in prefixes for x in reversed(listings[prefix.parent].get(prefix, ())) if x.is_file()
    ]


def remove_checkpoints(prefixes: Collection[Path]) -> None:
    for file in _files_of(prefixes):
        file.unlink()


def _link(prefix: Path, target: Path) -> None:
    for file in catalog.files_of(prefix):
        atomic.link_or_copy(file, target.with_name(target.name + file.name[len(prefix.name) :]))


def _same_run(own: Path, other: Path) -> bool:
    try:
        ours, theirs = Checkpoint(own).state, Checkpoint(other).state
    except DamagedCheckpointError:
        return True  # a kill left the name with files of two saves
    return "draw" in theirs and all(ours[key] == theirs[key] for key in ("family", "data"))

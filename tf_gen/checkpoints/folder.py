"""A run folder: run.json, the checkpoints and their legacy names."""

from __future__ import annotations

import json
import shutil
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tf_gen import atomic
from tf_gen.checkpoints import catalog
from tf_gen.checkpoints.checkpoint import (
    FORMAT_VERSION,
    Checkpoint,
    DamagedCheckpointError,
    check_format,
    name_newest,
    write_checkpoint,
)
from tf_gen.checkpoints.lock import exclusive
from tf_gen.errors import CheckpointError


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.record_file = path / "run.json"
        self.log_file = path / "log.jsonl"
        self.curves_file = path / "curves.png"
        self.samples = path / "samples"
        self._is_locked = False

    @classmethod
    def around(cls, prefix: Path) -> RunFolder:
        """The folder that a checkpoint belongs to."""
        return cls(prefix.parent.parent if prefix.parent.name == catalog.OWN_FOLDER else prefix.parent)

    def read_record(self) -> dict[str, Any]:
        """run.json, or nothing if there is none."""
        if not self.record_file.is_file():
            return {}
        try:
            record = dict(json.loads(self.record_file.read_bytes()))
        except (ValueError, TypeError) as error:
            raise CheckpointError(
                f"{self.record_file} is damaged ({error}). Delete it: the checkpoints say enough."
            ) from error
        check_format(record.get("format"), self.record_file)
        return record

    def write_record(self, record: Mapping[str, Any]) -> None:
        atomic.write_text(self.record_file, atomic.to_json({"format": FORMAT_VERSION, **record}, 2) + "\n")

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Creates the folder. It may be entered again by the same job."""
        if self._is_locked:
            yield
            return
        with atomic.writing(self.path):
            self.path.mkdir(parents=True, exist_ok=True)
        with exclusive(self.path):
            self._is_locked = True
            try:
                yield
            finally:
                self._is_locked = False

    def checkpoints(self) -> dict[int, Path]:
        return catalog.own_checkpoints(self.path)

    def save(self, step: int, arrays: Mapping[str, Any], state: Mapping[str, Any]) -> Path:
        prefix = catalog.own_prefix(self.path, step)
        write_checkpoint(prefix, arrays, state)
        return prefix

    def prune(self, keep: int, spared: Collection[int]) -> None:
        for step, prefix in list(self.checkpoints().items())[: -keep or 0]:
            if step not in spared:
                remove_checkpoint(prefix)

    def clear_after(self, step: int) -> None:
        """Tidy up after a kill, and set aside the damaged checkpoints that a resume has passed over."""
        own = self.path / catalog.OWN_FOLDER
        for leftover in [x for folder in (self.path, own) for x in folder.glob(f"{atomic.PARTIAL_PREFIX}*")]:
            shutil.rmtree(leftover) if leftover.is_dir() else leftover.unlink()
        for prefix in (prefix for later, prefix in self.checkpoints().items() if later > step):
            (own / "damaged").mkdir(exist_ok=True)
            for file in reversed(catalog.files_of(prefix)):
                file.replace(own / "damaged" / file.name)

    def originals(self) -> list[Path]:
        """The checkpoints in this folder that an original program wrote."""
        folders = [self.path, *(x for x in self.path.iterdir() if x.is_dir())] if self.path.is_dir() else []
        found = (
            x for folder in folders if folder.name != catalog.OWN_FOLDER for x in catalog.prefixes_in(folder)
        )
        return [prefix for prefix in found if not self.wrote(prefix)]

    def wrote(self, prefix: Path) -> bool:
        """Whether a checkpoint is one of our legacy names, and so may be replaced."""
        try:
            return bool(Checkpoint(prefix).state)
        except DamagedCheckpointError:
            # A kill can leave a name's two files from different saves; the index still shows our key.
            index = Path(f"{prefix}.index")
            return index.is_file() and b"tf_gen/state" in index.read_bytes()

    def link(self, prefix: Path, name: str) -> bool:
        """Give a checkpoint a legacy name too, unless an original's checkpoint has that name."""
        target = self.path / name
        if catalog.exists(target) and not self.wrote(target):
            return False
        for file in catalog.files_of(prefix):
            atomic.link_or_copy(file, target.with_name(target.name + file.name[len(prefix.name) :]))
        name_newest(target)
        return True


def remove_checkpoint(prefix: Path) -> None:
    for file in reversed(catalog.files_of(prefix)):
        file.unlink()

"""Drawing very many samples: in constant memory, over all ranks, and from where an earlier attempt stopped."""

from __future__ import annotations

import hashlib
import json
import logging
import os
import shutil
import zlib
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tf_gen import atomic
from tf_gen.checkpoints.lock import exclusive
from tf_gen.errors import DataError, SettingError
from tf_gen.inference import probe
from tf_gen.parallel.cluster import Cluster
from tf_gen.report.progress import phase
from tf_gen.settings.options import Role

log = logging.getLogger(__name__)


def _digest(arrays: Iterable[np.ndarray]) -> str:
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()


def _checksum(path: Path, end: int, start: int = 0, crc32: int = 0) -> int:
    """The CRC-32 of a file's first `end` bytes, given that of the first `start`."""
    with open(path, "rb") as file:
        file.seek(start)
        while block := file.read(min(1 << 20, end - file.tell())):
            crc32 = zlib.crc32(block, crc32)
    return crc32


@dataclass(frozen=True)
class Request:
    """The arguments of `model.sample`. Sample number i depends on these and on i alone."""

    model: Any
    count: int
    labels: Any
    seed: int
    temperature: float
    options: Mapping[str, Any]

    def draw(self, first: int, count: int) -> np.ndarray:
        labels, count = self.labels, min(count, self.count - first)
        if np.ndim(labels) and len(labels) > 1:
            if len(labels) != self.count:
                raise DataError(f"There are {len(labels)} labels for {self.count} images.")
            labels = labels[first : first + count]
        return self.model.sample(count, labels, self.seed, self.temperature, first=first, **self.options)

    def identity(self) -> dict[str, Any]:
        """All that decides the images, under the names that a user knows."""
        config, arrays = self.model.config, self.model.arrays
        settings = config.settings(Role.WEIGHTS, Role.RUN)
        settings |= {x: getattr(config, x, None) for x in ("precision", "take_max", "image_size")}
        facts = {
            "weights (MODEL, --step, --weights)": _digest(arrays[name] for name in sorted(arrays)),
            **{f"--{name}": value for name, value in (settings | dict(self.options)).items()},
            "--family": config.FAMILY,
            "-n": self.count,
            "--seed": self.seed,
            "--temperature": self.temperature,
            "--label": None if self.labels is None else _digest([np.asarray(self.labels)]),
        }
        return json.loads(atomic.to_json(facts))


class _Store:
    """A folder with one npy file that fills up, and a note of how much of it is sound."""

    def __init__(self, folder: Path, request: Request, batch: int) -> None:
        self.images, self._note, self._count = folder / "images.npy", folder / "job.json", request.count
        self._state: dict[str, Any] = {"identity": request.identity(), "batch": batch, "done": 0, "bytes": 0}
        self._state |= {"crc32": 0, "probe": request.model.sampler_probe()}
        if not self._note.exists():
            return
        try:
            earlier = json.loads(self._note.read_bytes())
            changed = [
                name for name, x in self._state["identity"].items() if earlier["identity"].get(name) != x
            ]
            if not (changed or probe.agree(self._state["probe"], earlier["probe"])):
                changed = ["code (--family)"]
            is_whole = _checksum(self.images, earlier["bytes"]) == earlier["crc32"]
        except (ValueError, LookupError, TypeError, FileNotFoundError):
            changed, is_whole = [], False
        if not is_whole:
            raise DataError(
                f"The unfinished samples in {folder} are damaged. Delete that folder to start again."
            )
        if changed:
            raise SettingError(
                f"{folder} holds {earlier['done']:,} unfinished samples that were drawn with other "
                f"{' and '.join(changed)}. Run that command again, name another output, or delete that folder."
            )
        self._state = {**earlier, "batch": min(batch, earlier["batch"])}
        log.info("Going on from the %s samples in %s.", f"{earlier['done']:,}", folder)

    @property
    def position(self) -> tuple[int, int]:
        """How many samples there are, and the batch size to go on with."""
        return self._state["done"], self._state["batch"]

    def append(self, images: np.ndarray) -> None:
        with atomic.writing(self.images), open(self.images, "ab") as file:
            file.truncate(self._state["bytes"])
            if not self._state["done"]:
                header = {"descr": "|u1", "fortran_order": False, "shape": (self._count, *images.shape[1:])}
                np.lib.format.write_array_header_1_0(file, header)
            file.write(images.tobytes())
            file.flush()
            os.fsync(file.fileno())
        size = self.images.stat().st_size
        crc32 = _checksum(self.images, size, self._state["bytes"], self._state["crc32"])
        self._state.update(done=self._state["done"] + len(images), bytes=size, crc32=crc32)
        atomic.write_text(self._note, json.dumps(self._state))


def run(
    request: Request, folder: Path, cluster: Cluster, deliver: Callable[[np.ndarray | Path], None]
) -> None:
    """Draw the samples. Rank 0 then calls `deliver` with them, or with the npy file in `folder` that holds them."""
    model, count = request.model, request.count
    plans = cluster.collect(model.sampling_plan(count, cluster.size, **request.options))
    batch, batches = min(size for size, _ in plans), min(at_once // size for size, at_once in plans)
    if cluster.size == 1 and count <= batch * batches and not folder.exists():
        deliver(request.draw(0, count))
        return
    with ExitStack() as stack:
        stores: list[_Store] = []

        def begin() -> tuple[int, int]:
            with atomic.writing(folder):
                folder.mkdir(parents=True, exist_ok=True)
            stack.callback(_remove_if_empty, folder)
            stack.enter_context(exclusive(folder, "name another output"))
            stores.append(_Store(folder, request, batch))
            return stores[0].position

        # Every batch holds the same samples however many ranks there are, so the images are the same bit for bit.
        done, model.sampling_batch = cluster.from_chief(begin)
        share, model.show_progress = batches * model.sampling_batch, False
        with phase("sampling", count, shown=cluster.is_chief, done=done) as bar:
            for start in range(done, count, share * cluster.size):
                first = start + cluster.rank * share
                pieces = cluster.collect(request.draw(first, share) if first < count else None)
                images = np.concatenate([piece for piece in pieces if piece is not None])
                cluster.from_chief(lambda images=images: stores[0].append(images))  # type: ignore[misc]
                bar.update(len(images))
        cluster.from_chief(lambda: deliver(stores[0].images))
        if cluster.is_chief:
            for name in ("job.json", "images.npy"):
                (folder / name).unlink()


def _remove_if_empty(folder: Path) -> None:
    if all(path.name.startswith((".lock", atomic.PARTIAL_PREFIX)) for path in folder.iterdir()):
        shutil.rmtree(folder, ignore_errors=True)

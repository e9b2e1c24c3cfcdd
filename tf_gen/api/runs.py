"""`tf_gen.train` and `tf_gen.open_run`: training, and the run folder that comes of it."""

from __future__ import annotations

import gc
import os
import signal
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from tf_gen.api.loading import ModelRequest, load_request
from tf_gen.api.ranks import STOPPED_BY_SIGNAL, in_cluster, rank_count
from tf_gen.checkpoints.folder import RunFolder
from tf_gen.data import in_memory
from tf_gen.data.in_memory import DataSource
from tf_gen.errors import NotFoundError, SettingError
from tf_gen.finding import Named, find_family
from tf_gen.models import Family
from tf_gen.parallel.cluster import Cluster
from tf_gen.report.tables import facts_html, facts_text
from tf_gen.session.loop import Loop
from tf_gen.training import trainer
from tf_gen.training.hooks import Callback
from tf_gen.training.modes import Invocation


class Run:
    """A run folder. Each attribute is read afresh, so it follows a run that is still training."""

    def __init__(
        self, path: Path, family: Named | None = None, objects: Mapping[str, Any] | None = None
    ) -> None:
        """`objects` are the data that `train` was given, which the folder cannot name."""
        self.path, self._family, self._objects = path, family, objects or {}
        self._folder = RunFolder(path.absolute())

    @property
    def step(self) -> int:
        """The step of the newest checkpoint, or 0 before the first."""
        return max(self._folder.checkpoints(), default=0)

    @property
    def complete(self) -> bool:
        """Whether the run has reached its end."""
        return bool(self._folder.read_record().get("complete"))

    @property
    def settings(self) -> dict[str, Any]:
        """Every setting, under its long flag."""
        return self._folder.read_record().get("settings", {})

    @property
    def history(self) -> list[dict[str, Any]]:
        """The log, with a dict for each step. It suits `pandas.DataFrame`."""
        return list(self._folder.read_log())

    def request(self, step: int | str, **settings: Any) -> ModelRequest:
        family = settings.pop("family", self._family)
        return ModelRequest(self._folder.path, step, family, lambda _: settings, self._objects)

    def load(self, step: int | str = "latest", **settings: Any) -> Any:
        """The model at a step: a number, "best" or "latest". `settings` are those of `tf_gen.load`."""
        return load_request(self.request(step, **settings))

    def __fspath__(self) -> str:
        return str(self.path)

    def _facts(self) -> dict[str, Any]:
        scores: dict[str, Any] = {}
        for line in self.history:
            scores |= {
                k: x for k, x in line.items() if k.startswith(("test_", "valid_")) and isinstance(x, float)
            }
        family = self._folder.read_record().get("family")
        shown = {name: f"{x:.4f}" for name, x in scores.items()}
        return {
            "run": str(self.path),
            "family": family,
            "step": self.step,
            "complete": self.complete,
            **shown,
        }

    def __repr__(self) -> str:
        return facts_text(self._facts())

    def _repr_html_(self) -> str:
        return facts_html(self._facts())


def open_run(path: str | os.PathLike[str], family: Named | None = None) -> Run:
    """Open a run folder, even while it trains. For a family of your own, `family` is its file or its `FAMILY`."""
    folder = RunFolder(Path(path).expanduser())
    if not (folder.record_file.is_file() or folder.checkpoints()):
        raise NotFoundError(f"{path} is not a run folder: it has no {folder.record_file.name}.")
    return Run(folder.path, family)


def run_family(
    family: Family, typed: Mapping[str, Any], cluster: Cluster, callbacks: Iterable[Callback] = ()
) -> Loop | None:
    """Do what a trainer's flags ask for: train or resume, or else run one of the original's other modes."""
    config = family.config.of(family.config.explicit(typed, cluster.size))
    if config.trains:
        return trainer.train(family.config, family.training, typed, cluster, callbacks=list(callbacks))
    family.training.RUN_MODE(Invocation(family.training, config, typed, cluster))
    return None


def train(
    family: Named,
    data: DataSource | None = None,
    run_dir: str | os.PathLike[str] | None = None,
    callbacks: Iterable[Callback] = (),
    **flags: Any,
) -> Run:
    """Train a family, or resume its run, as the command does. `flags` are the trainer's long flags.

    `family` is a name, a .py file or a `Family`. Each callback gets each row of the log, and ends the run after
    a save by returning True. An interrupt saves, and then raises KeyboardInterrupt.
    """
    family, callbacks = find_family(family), [callbacks] if callable(callbacks) else list(callbacks)
    kind = family.config
    given = {name: x for name, x in {"data": data, "run_dir": run_dir}.items() if x is not None}
    given = kind.with_stored_names({**given, **flags})
    inputs = {name: given[name] for name in ("data", "valid", "data_B") if name in given}
    with in_memory.named(inputs) as names:
        typed = {**given, **names}
        config = kind.of(kind.explicit(typed, rank_count(typed)))
        if config.visible_gpus is not None:
            raise SettingError(
                "In Python, choose the GPUs with CUDA_VISIBLE_DEVICES, before TensorFlow starts."
            )
        with in_cluster("tf_gen.train", config.cluster, kind) as cluster:
            loop = run_family(family, typed, cluster, callbacks)
    stopped_by = loop and loop.signal
    del loop
    gc.collect()  # A graph is full of cycles, and would stay in memory beside the next run's.
    if stopped_by == signal.SIGINT:
        raise KeyboardInterrupt
    if stopped_by:
        raise SystemExit(STOPPED_BY_SIGNAL)
    return Run(config.folder, family, inputs)

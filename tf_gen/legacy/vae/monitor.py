"""`Monitor`: means of named tensors over an epoch's batches, printed and logged."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tf_gen.compat import Session, Tensor
from tf_gen.errors import UserError
from tf_gen.models.vae.original_files import epoch_line
from tf_gen.report.progress import say


class Monitor:
    def __init__(
        self,
        dict: Mapping[str, Tensor],
        config_str: str = "",
        log_file_path: str | os.PathLike[str] = "logfile",
    ) -> None:
        """Unlike the original, it never empties an existing log."""
        self.dict, self.config_str, self.log_file_path = {**dict}, config_str, log_file_path
        self.current_epoch = 0
        self.past_epoch_stats: list[Mapping[str, float]] = []
        self._batches: list[Mapping[str, Any]] = []
        path = Path(log_file_path)
        if not (path.is_file() and f"{config_str}\n" in path.read_text(errors="replace")):
            path.parent.mkdir(parents=True, exist_ok=True)
            self._append(config_str)

    def _append(self, line: str) -> None:
        with open(self.log_file_path, "a", encoding="utf-8") as file:
            file.write(line + "\n")

    def evaluate(self, sess: Session, feed_dict: Mapping[Any, Any] | None = None) -> None:
        """Record one batch."""
        self._batches.append(sess.run(self.dict, feed_dict=feed_dict))

    def summarise_epoch(
        self, keys: Sequence[str] | None = None, time: float = 0.0, log: bool = True
    ) -> Mapping[str, float]:
        """Average the batches recorded since the last call, print the line, and return the means."""
        if not self._batches:
            raise UserError("The Monitor has no batch to summarise: call evaluate first.")
        means = {key: float(np.mean([batch[key] for batch in self._batches])) for key in self.dict}
        line = epoch_line(self.current_epoch, time, {key: means[key] for key in keys or means})
        say(line)
        if log:
            self._append(line)
        self.past_epoch_stats.append(means)
        self._batches, self.current_epoch = [], self.current_epoch + 1
        return means

"""Time the original programs against ours, with their steps taken in turn. Nothing else should be running.

    python benchmarks/originals.py --python PYTHON --checkouts DIR [FAMILY ...]

A step is the time in the session's updates, so it leaves out what either program does between them. The start runs from
the command to the end of the first step. Memory is the process's peak. Both programs run on the CPU.
"""

from __future__ import annotations

import contextlib
import json
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from original_runs import ENVIRONMENT, HERE, PAIRS, Arrays, parse, parser_for

from tf_gen.cli.startup import start_tensorflow
from tf_gen.data.reading import open_dataset
from tf_gen.data.transforms import fitted, with_channels


def _arrays(side: int) -> Arrays:
    """The built-in images, in colour and at the papers' sizes."""
    x = with_channels(fitted(open_dataset("sample").split("train")[:640], (side, side)), 3)
    y = np.zeros(len(x), np.uint8)
    return {"x_train": x[:512], "y_train": y[:512], "x_test": x[512:], "y_test": y[512:]}


class Paced:
    """A training process, which is stopped except while it takes a step."""

    def __init__(self, python: str, updates: int, command: Sequence[str], folder: Path, name: str) -> None:
        self._report, self._output = folder / f"{name}.jsonl", folder / f"{name}.txt"
        line = [python, HERE / "paced.py", self._report, str(updates), *command]
        began = time.perf_counter()
        with open(self._output, "w") as output:
            self._process = subprocess.Popen(line, cwd=folder, env=ENVIRONMENT, stdout=output, stderr=output)
        try:
            self._wait()
        except BaseException:
            self.close()
            raise
        self.start = time.perf_counter() - began

    def _wait(self) -> None:
        if not os.WIFSTOPPED(os.waitpid(self._process.pid, os.WUNTRACED)[1]):
            raise SystemExit(f"{self._output.stem} ended:\n{self._output.read_text()[-3000:]}")
        self.latest = json.loads(self._report.read_text().splitlines()[-1])

    def step(self) -> float:
        self._process.send_signal(signal.SIGCONT)
        self._wait()
        return self.latest["step"]

    def close(self) -> None:
        self._process.kill()
        self._process.wait()


@contextlib.contextmanager
def _both(name: str, python: str, checkouts: Path) -> Iterator[tuple[Paced, Paced]]:
    pair = PAIRS[name]
    with tempfile.TemporaryDirectory() as scratch, contextlib.ExitStack() as stack:
        theirs, ours = Path(scratch, "theirs"), Path(scratch, "ours")
        pair.lay_out(theirs, _arrays(pair.side), checkouts)
        pair.lay_out(ours, _arrays(pair.side))

        def started(title: str, python: str, script: Path, flags: str, folder: Path) -> Paced:
            command = [str(script), *pair.flags.split(), *flags.split()]
            return stack.enter_context(
                contextlib.closing(Paced(python, pair.updates, command, folder, title))
            )

        own = started("tf_gen", sys.executable, HERE.parent / "bin" / f"train_{name}", pair.ours, ours)
        yield started("the original", python, theirs / pair.script, pair.theirs, theirs), own


def compare(name: str, python: str, checkouts: Path, steps: int) -> None:
    with _both(name, python, checkouts) as (theirs, ours):
        pairs = [(theirs.step(), ours.step()) for _ in range(steps)]
    ratios = [their / our for their, our in pairs]
    their_step, our_step = map(statistics.median, zip(*pairs))
    print(
        f"{name}: a step {statistics.median(ratios):.2f} times as fast ({min(ratios):.2f} to {max(ratios):.2f}; "
        f"{our_step:.2f} s against {their_step:.2f} s); first step done {theirs.start / ours.start:.1f} times sooner "
        f"({ours.start:.0f} s against {theirs.start:.0f} s); "
        f"peak {ours.latest['memory']:.2f} GB against {theirs.latest['memory']:.2f} GB",
        flush=True,
    )


if __name__ == "__main__":
    parser = parser_for(__doc__, PAIRS)
    parser.add_argument("--steps", type=int, default=5, help="timed steps of each program (default: 5)")
    arguments = parse(parser, PAIRS)
    if arguments.steps < 1:
        parser.error("--steps must be at least 1")
    start_tensorflow()
    for family in arguments.families:
        compare(family, arguments.python, arguments.checkouts, arguments.steps)

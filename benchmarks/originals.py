"""Time the original programs against ours, with their steps taken in turn. Nothing else should be running.

    python benchmarks/originals.py --python PYTHON --checkouts DIR [FAMILY ...]

PYTHON is a Python 3.7 after
    pip install tensorflow==1.15.5 'protobuf<3.21' 'scipy<1.3' pillow imageio matplotlib toposort cached_property tqdm
DIR holds clones of openai/pixel-cnn, neocxi/pixelsnail-public, openai/glow, richardwth/MMD-GAN, Prinsphield/GeneGAN
and Prinsphield/DNA-GAN. They are copied, and stay as they are.

A step is the time in the session's updates, so it leaves out what either program does between them. The start runs from
the command to the end of the first step. Memory is the process's peak. Both programs run on the CPU.
"""

from __future__ import annotations

import argparse
import contextlib
import json
import os
import re
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from original_runs import PAIRS

from tf_gen.cli.startup import start_tensorflow

HERE = Path(__file__).resolve().parent
# It is copied before TensorFlow 2 is imported, which sets variables that would change the originals' TensorFlow.
ENVIRONMENT = {**os.environ, "CUDA_VISIBLE_DEVICES": "", "MPLBACKEND": "agg", "TF_GEN_OFFLINE": "1"}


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
        shutil.copytree(checkouts / pair.checkout, theirs, ignore=shutil.ignore_patterns(".git"))
        for file, edits in pair.edits.items():
            for pattern, replacement in edits.items():
                (theirs / file).write_text(re.sub(pattern, replacement, (theirs / file).read_text()))
        ours.mkdir()
        for folder in (theirs, ours):
            pair.write_data(folder)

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
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("families", nargs="*", metavar="FAMILY", help=", ".join(PAIRS))
    parser.add_argument("--python", required=True, help="a Python 3.7 with TensorFlow 1.15.5")
    parser.add_argument("--checkouts", required=True, type=Path, metavar="DIR")
    parser.add_argument("--steps", type=int, default=5, help="timed steps of each program (default: 5)")
    arguments = parser.parse_args()
    for family in arguments.families or PAIRS:
        if family not in PAIRS:
            parser.error(f"there is no family {family}; the names are {', '.join(PAIRS)}")
        if not (checkout := arguments.checkouts / PAIRS[family].checkout).is_dir():
            parser.error(f"{checkout} is missing")
    if not (python := shutil.which(arguments.python)):
        parser.error(f"there is no program {arguments.python}")
    if arguments.steps < 1:
        parser.error("--steps must be at least 1")
    start_tensorflow()
    for family in arguments.families or PAIRS:
        compare(family, os.path.abspath(python), arguments.checkouts, arguments.steps)

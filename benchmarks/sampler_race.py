"""Time PixelCNN++'s sampler in turn with fast-pixel-cnn and with our earlier commits. Nothing else should be running.

    python benchmarks/sampler_race.py --python PYTHON --checkout fast-pixel-cnn --commits 961c988 d47b0ef

All restore one checkpoint of the paper's CIFAR-10 size, and stay loaded. PYTHON is that of `originals.py`, and the
checkout is a clone of https://github.com/PrajitR/fast-pixel-cnn, whose `generate.py` runs as it is.
"""

from __future__ import annotations

import argparse
import contextlib
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
from original_runs import ENVIRONMENT

from tf_gen.checkpoints.checkpoint import open_checkpoint, write_checkpoint

ROOT = Path(__file__).resolve().parent.parent
# What the commands set for themselves, so that each commit runs at its best.
AS_A_COMMAND = {
    "MALLOC_ARENA_MAX": "1",
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": str(2**40),
    "TF_OVERRIDE_GLOBAL_THREADPOOL": "1",
}
# Both programs draw one batch for each line of input, and print how long that took.
OURS = """
import sys, time, tf_gen
model = tf_gen.load(sys.argv[1])
for line in sys.stdin:
    began = time.perf_counter()
    model.sample(int(line))
    print(f"{time.perf_counter() - began:.2f} seconds")
"""
THEIRS = """
import runpy, sys, matplotlib.pyplot
matplotlib.pyplot.savefig = lambda *_: input()
input()
runpy.run_path("generate.py", run_name="__main__")
"""
Draw = Callable[[int], float]


@contextlib.contextmanager
def serving(line: Sequence[str], folder: Path, environment: Mapping[str, str]) -> Iterator[Draw]:
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(line, cwd=folder, env=environment, **pipes) as process:

        def draw(count: int) -> float:
            print(count, file=process.stdin, flush=True)
            output = ""
            for text in process.stdout:
                output += text
                if found := re.search(r"([\d.]+) seconds$", text):
                    return float(found[1])
            raise SystemExit(f"The sampler in {folder} ended:\n{output[-3000:]}")

        try:
            yield draw
        finally:
            process.kill()


def trained_checkpoint(folder: Path) -> str:
    images = np.random.default_rng(0).integers(0, 256, (5, 32, 32, 3), np.uint8)
    np.savez(folder / "images.npz", x_train=images[:4], x_test=images[4:])
    flags = "--data images.npz --nr_gpu 1 --batch_size 1 --init_batch_size 4 --max_steps 1 --save_dir run"
    line = [sys.executable, ROOT / "bin/train_pixelcnn", *flags.split()]
    subprocess.run(line, cwd=folder, check=True, capture_output=True)
    # Without our own state it is like the original's, which every commit reads.
    trained, prefix = open_checkpoint(folder / "run/params_cifar.ckpt"), folder / "params_cifar.ckpt"
    write_checkpoint(prefix, {key: trained[key] for key in trained.shapes if key.startswith("model/")})
    return str(prefix)


def unpacked(commit: str, folder: Path) -> Path:
    archive = subprocess.run(["git", "archive", commit], cwd=ROOT, check=True, capture_output=True).stdout
    (folder / commit).mkdir()
    subprocess.run(["tar", "x"], cwd=folder / commit, input=archive, check=True)
    return folder / commit


def report(count: int, sides: Mapping[str, Draw], rounds: int) -> None:
    turns = [{name: draw(count) for name, draw in sides.items()} for _ in range(rounds)]
    for name in sides:
        ratios = [turn[name] / turn["tf_gen"] for turn in turns]
        print(
            f"{count} samples, {name}: {statistics.median(turn[name] for turn in turns):.1f} s, "
            f"{statistics.median(ratios):.2f} times as long ({min(ratios):.2f} to {max(ratios):.2f})"
        )


def race(given: argparse.Namespace, scratch: Path, stack: contextlib.ExitStack) -> None:
    checkpoint, sides = given.checkpoint or trained_checkpoint(scratch), {}
    for name, tree in {"tf_gen": ROOT, **{x: unpacked(x, scratch) for x in given.commits}}.items():
        began, environment = time.perf_counter(), ENVIRONMENT | AS_A_COMMAND | {"PYTHONPATH": str(tree)}
        sides[name] = stack.enter_context(
            serving([sys.executable, "-uc", OURS, checkpoint], tree, environment)
        )
        sides[name](1)
        first = time.perf_counter() - began
        print(
            f"{name}: the first sample after {first:.1f} s, of which {first - sides[name](1):.1f} s is overhead"
        )
    for count in given.counts:
        with contextlib.ExitStack() as peer:
            if given.checkout:
                # Its batch size is fixed in its graph. Its first batch, like ours, is not timed.
                line = [given.python, "-uc", THEIRS, "--batch_size", str(count), "--checkpoint", checkpoint]
                sides["fast-pixel-cnn"] = peer.enter_context(serving(line, given.checkout, ENVIRONMENT))
                sides["fast-pixel-cnn"](count)
            report(count, sides, given.rounds)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--python", type=os.path.abspath, help="a Python 3.7 with TensorFlow 1.15.5")
    parser.add_argument("--checkout", type=Path, help="of fast-pixel-cnn")
    parser.add_argument("--commits", nargs="*", default=[], help="of tf_gen")
    parser.add_argument("--checkpoint", type=os.path.abspath, help="(default: one from a step of training)")
    parser.add_argument("--counts", nargs="+", type=int, default=[1, 16, 64], help="(default: 1 16 64)")
    parser.add_argument("--rounds", type=int, default=3, help="(default: 3)")
    arguments = parser.parse_args()
    if bool(arguments.python) != bool(arguments.checkout):
        parser.error("give --python and --checkout together")
    sys.stdout.reconfigure(line_buffering=True)
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as processes:
        race(arguments, Path(folder), processes)

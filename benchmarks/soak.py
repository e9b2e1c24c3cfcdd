"""Kills every trainer at random moments, again and again; each run must end as one that was never killed.

    python benchmarks/soak.py [--kills 100] [--seed 0] [--jobs 2]

Every step is saved, so that most kills land in or near a save. It takes about 15 minutes on 2 cores.
"""

from __future__ import annotations

import argparse
import json
import os
import random
import re
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from measure import FAMILY

from tf_gen.cli.startup import start_tensorflow

BIN = Path(__file__).parent.parent / "bin"
LONGEST_SECONDS = 600
# A killed start takes at most about this many steps.
STEPS_PER_KILL = 3
# The trainers run side by side, and exactness holds for equal threads.
ENVIRONMENT = {
    **os.environ,
    "TF_NUM_INTRAOP_THREADS": "1",
    "TF_NUM_INTEROP_THREADS": "1",
    "TF_GEN_OFFLINE": "1",
}


def start(family: str, folder: Path, steps: int) -> subprocess.Popen[bytes]:
    flags = [
        "--preset",
        "tiny",
        "--run_dir",
        str(folder),
        "--checkpoint_steps",
        "1",
        "--max_steps",
        str(steps),
    ]
    with open(folder.with_suffix(".out"), "wb") as output:
        line = [sys.executable, BIN / FAMILY[family].trainer, *flags]
        return subprocess.Popen(line, env=ENVIRONMENT, stdout=output, stderr=subprocess.STDOUT)


def check_status(process: subprocess.Popen[bytes], folder: Path, allowed: set[int]) -> int:
    try:
        status = process.wait(LONGEST_SECONDS)
    finally:
        process.kill()
    if status not in allowed:
        raise RuntimeError(
            f"{folder.name} ended with {status}:\n{folder.with_suffix('.out').read_text()[-2000:]}"
        )
    return status


def lines_of(folder: Path) -> list[dict[str, float]]:
    return [json.loads(line) for line in (folder / "log.jsonl").read_text().splitlines()]


def contents(folder: Path) -> dict[str, object]:
    """The log without its times, and every checkpoint, legacy name and grid of samples."""
    from tf_gen.checkpoints.checkpoint import Checkpoint

    found: dict[str, object] = {"log": [{**line, "time": 0} for line in lines_of(folder)]}
    for index in folder.rglob("*.index"):
        checkpoint = Checkpoint(index.with_suffix(""))
        name = re.sub(
            r"(_\d+){6}", "", str(index.relative_to(folder))
        )  # PixelSNAIL's folder is named by the time
        found[name] = checkpoint.state, {key: checkpoint[key].tobytes() for key in checkpoint.shapes}
    return found | {grid.name: grid.read_bytes() for grid in folder.glob("samples/*.png")}


def soak(family: str, kills: int, root: Path, chance: random.Random) -> Counter[str]:
    unbroken, killed, steps = (
        root / f"{family}-unbroken",
        root / f"{family}-killed",
        STEPS_PER_KILL * kills + 2,
    )
    check_status(start(family, unbroken, steps), unbroken, {0})
    times = [line["time"] for line in lines_of(unbroken)]
    step_seconds, log, tally = (times[-2] - times[0]) / (steps - 2), killed / "log.jsonl", Counter[str]()

    def changed_at() -> int:
        return log.stat().st_mtime_ns if log.exists() and log.stat().st_size else 0

    for _ in range(kills):
        process, while_starting = start(family, killed, steps), chance.random() < 0.15
        deadline = time.monotonic() + (chance.uniform(0, 8) if while_starting else LONGEST_SECONDS)
        # The log changes once as a start cuts it back, and again with the first step.
        seen, changes = changed_at(), 0 if changed_at() else 1
        while changes < 2 and process.poll() is None and time.monotonic() < deadline:
            time.sleep(0.005)
            changes, seen = changes + ((now := changed_at()) != seen), now
        time.sleep(0 if while_starting else chance.uniform(0, (STEPS_PER_KILL - 1) * step_seconds))
        process.kill()
        if check_status(process, killed, {0, -signal.SIGKILL}):
            tally["kills"] += 1
            tally["while starting"] += changes < 2
            tally["in the middle of a write"] += changes == 2 and any(killed.rglob(".partial-*"))
    check_status(start(family, killed, steps), killed, {0})
    expected, found = contents(unbroken), contents(killed)
    differing = [name for name in {*expected, *found} if expected.get(name) != found.get(name)]
    print(
        f"{family}: {dict(tally)}; {len(expected)} items compared; differing: {differing or 'none'}",
        flush=True,
    )
    return tally + Counter({"runs that differ": bool(differing)})


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    for flag, default in (("--kills", 100), ("--seed", 0), ("--jobs", 2)):
        parser.add_argument(flag, type=int, default=default)
    arguments = parser.parse_args()
    start_tensorflow()
    shares = Counter(list(FAMILY)[number % len(FAMILY)] for number in range(arguments.kills))
    with tempfile.TemporaryDirectory() as root, ThreadPoolExecutor(arguments.jobs) as jobs:
        tallies = jobs.map(
            lambda x: soak(x, shares[x], Path(root), random.Random(f"{arguments.seed} {x}")), shares
        )
        total = sum(tallies, Counter[str]())
    print(
        f"in all: {dict(total)}; {total['runs that differ']} of {len(shares)} runs differ from an unbroken one"
    )
    return bool(total["runs that differ"])


if __name__ == "__main__":
    sys.exit(main())

"""Training at the papers' sizes: speed against the machine's yardstick, start-up, and peak memory.

python benchmarks/training.py [memory|glow|pixelcnn|depth ...]

Each setting runs in a process of its own, since only the process's peak shows what was really kept.
"""

from __future__ import annotations

import json
import subprocess
import sys
import time
from typing import Any

from measure import initialised, peak_gigabytes, seconds, yardstick_gflops

# Per image. A training step counts as three.
FORWARD_GFLOP = {"pixelcnn": 49, "glow": 8.1}
GLOW = {"flow_coupling": 1, "learntop": True, "n_batch_train": 16}


def measure_here(family: str, steps: int, settings: dict[str, Any]) -> None:
    began = time.perf_counter()
    with initialised(family, **settings) as (training, session):
        ready = time.perf_counter() - began
        first = seconds(lambda: training.step(session, 0)) if steps else 0
        step = seconds(lambda: training.step(session, 1), steps) if steps else 0
    print(json.dumps({"start": ready + first - step, "step": step, "memory": peak_gigabytes()}))


def measured(family: str, steps: int = 1, **settings: Any) -> dict[str, float]:
    line = [sys.executable, __file__, "--here", json.dumps([family, steps, settings])]
    return json.loads(subprocess.run(line, capture_output=True, text=True, check=True).stdout)


def report(title: str, found: dict[str, float], gflop: float, yardstick: float) -> None:
    print(
        f"{title}: step {found['step']:.1f} s = {3 * gflop / found['step'] / yardstick:.0%} of the yardstick; "
        f"start {found['start']:.0f} s = {found['start'] / found['step']:.1f} steps; peak {found['memory']:.2f} GB",
        flush=True,
    )


def memory(yardstick: float) -> None:
    plain, saving = (measured("pixelcnn", batch_size=16, save_memory=flag) for flag in (False, True))
    for title, found in (("plain", plain), ("--save_memory", saving)):
        report(f"PixelCNN++, batch 16, {title}", found, 16 * FORWARD_GFLOP["pixelcnn"], yardstick)
    kept, slowed = (saving[name] / plain[name] for name in ("memory", "step"))
    print(f"--save_memory: {kept:.2f} of the memory, {slowed:.2f} of the time")


def pixelcnn(yardstick: float) -> None:
    for towers in (1, 8):
        found = measured("pixelcnn", 2 if towers == 1 else 1, batch_size=4, nr_gpu=towers)
        report(f"PixelCNN++, {towers} x batch 4", found, 4 * towers * FORWARD_GFLOP["pixelcnn"], yardstick)


def glow(yardstick: float) -> None:
    for mode, batch in ((0, 16), (1, 16), (2, 16), (2, 64)):
        found = measured("glow", 2, **{**GLOW, "gradient_checkpointing": mode, "n_batch_train": batch})
        report(f"Glow, mode {mode}, batch {batch}", found, batch * FORWARD_GFLOP["glow"], yardstick)


def depth(yardstick: float) -> None:
    times = {blocks: measured("pixelsnail", 0, nr_blocks=blocks)["start"] for blocks in (3, 6, 12)}
    print(
        "PixelSNAIL, built and initialised: " + ", ".join(f"{n} blocks {t:.1f} s" for n, t in times.items())
    )
    print(
        f"a block from 6 to 12 costs {(times[12] - times[6]) / 2 / (times[6] - times[3]):.2f} of one from 3 to 6"
    )


def main(*names: str) -> None:
    yardstick, known = yardstick_gflops(), {work.__name__: work for work in (pixelcnn, memory, glow, depth)}
    print(f"yardstick {yardstick:.0f} GFLOP/s", flush=True)
    for name in names or known:
        known[name](yardstick)


if __name__ == "__main__":
    measure_here(*json.loads(sys.argv[2])) if sys.argv[1:2] == ["--here"] else main(*sys.argv[1:])

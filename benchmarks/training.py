"""Training at the papers' sizes: speed against the machine's yardstick, start-up, and peak memory."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable, Sequence
from typing import Any

from measure import apart, in_turn, initialised, peak_gigabytes, seconds, yardstick_gflops

# Per image. A training step counts as three.
FORWARD_GFLOP = {"pixelcnn": 49, "glow": 8.1}
GLOW = {"flow_coupling": 1, "learntop": True, "n_batch_train": 16}


def measure_here(family: str, steps: int, settings: dict[str, Any]) -> dict[str, float]:
    """`start` runs from before TensorFlow's import to the end of the first step, less an ordinary step."""
    began = time.perf_counter()
    with initialised(family, **settings) as (training, session):
        ready = time.perf_counter() - began
        first = seconds(lambda: training.step(session, 0)) if steps else 0
        # In turn, since a shared machine's speed drifts.
        pairs = [(seconds(lambda: training.step(session, 1)), yardstick_gflops()) for _ in range(steps)]
    times, rates = zip(*pairs or [(0, 0)])
    step = statistics.median(times)
    return {
        "start": ready + first - step,
        "step": step,
        "best": min(times),
        "memory": peak_gigabytes(),
        "yardstick": statistics.median(rates),
    }


def stepping(
    family: str, steps: int = 3, launcher: Sequence[str] = (), **settings: Any
) -> Callable[[], dict[str, float]]:
    return lambda: apart(measure_here, family, steps, settings, launcher=launcher)


def measured(title: str, family: str, images: int, steps: int, **settings: Any) -> dict[str, float]:
    found = apart(measure_here, family, steps, settings)
    share = 3 * images * FORWARD_GFLOP[family] / found["step"] / found["yardstick"]
    print(
        f"{title}: step {found['step']:.1f} s = {share:.0%} of the yardstick ({found['yardstick']:.0f} GFLOP/s); "
        f"start {found['start']:.0f} s = {found['start'] / found['step']:.1f} steps; peak {found['memory']:.2f} GB"
    )
    return found


def pixelcnn() -> None:
    one = measured("PixelCNN++, batch 4", "pixelcnn", 4, 3, batch_size=4)
    eight = measured("PixelCNN++, 8 towers of 4", "pixelcnn", 32, 1, batch_size=4, nr_gpu=8)
    print(f"8 towers: {eight['memory'] / one['memory']:.2f} of one tower's memory")


def glow() -> None:
    peaks = [
        measured(
            f"Glow, mode {mode}, batch {batch}",
            "glow",
            batch,
            3 if batch == 16 else 1,
            **{**GLOW, "gradient_checkpointing": mode, "n_batch_train": batch},
        )["memory"]
        for mode, batch in ((0, 16), (1, 16), (2, 16), (2, 64))
    ]
    print(f"Glow, mode 2: batch 64 takes {peaks[3] / peaks[2]:.2f} of batch 16's memory")


def save_memory() -> None:
    plain, saving = in_turn(
        *(stepping("pixelcnn", 2, batch_size=16, init_batch_size=1, save_memory=x) for x in (False, True))
    )
    for title, found in (("plain", plain), ("--save_memory", saving)):
        print(f"PixelCNN++, batch 16, {title}: step {found['best']:.1f} s; peak {found['memory']:.2f} GB")
    kept, slowed = (saving[name] / plain[name] for name in ("memory", "best"))
    print(f"--save_memory: {kept:.2f} of the memory, {slowed:.2f} of the time")


def ranks() -> None:
    """mpirun pins each rank to one core."""
    mpirun = ["mpirun", "--allow-run-as-root", "--bind-to", "core", "-np"]
    jobs = (
        stepping("pixelcnn", launcher=[*mpirun, count], batch_size=4, init_batch_size=1) for count in "12"
    )
    one, two = (found["best"] for found in in_turn(*jobs))
    print(
        f"PixelCNN++, batch 4 a rank: a step takes {one:.1f} s on 1 rank of 1 core, {two:.1f} s on 2: "
        f"{2 * one / two:.2f} times the images per second"
    )


def depth() -> None:
    times = {n: apart(measure_here, "pixelsnail", 0, {"nr_blocks": n})["start"] for n in (3, 6, 12)}
    print(
        "PixelSNAIL, built and initialised: " + ", ".join(f"{n} blocks {t:.1f} s" for n, t in times.items())
    )
    print(
        f"a block from 6 to 12 costs {(times[12] - times[6]) / 2 / (times[6] - times[3]):.2f} of one from 3 to 6"
    )


def options() -> None:
    """At the demo's size: on a CPU both are too slow for the paper's."""
    for family in ("pixelcnn", "glow"):
        choices = {"plain": {}, "--jit": {"jit": True}, "--precision bfloat16": {"precision": "bfloat16"}}
        found = in_turn(*(stepping(family, 5, preset="demo", **choice) for choice in choices.values()))
        steps = {name: figures["best"] for name, figures in zip(choices, found)}
        plain = steps.pop("plain")
        print(
            f"{family} demo: " + "; ".join(f"{k} takes {t / plain:.1f} of the time" for k, t in steps.items())
        )

"""The input path: how long a step waits for it, and what ten times the images cost."""

from __future__ import annotations

import io
import itertools
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from measure import FAMILY, apart, initialised, seconds
from PIL import Image

from tf_gen.cli.startup import start_tensorflow

FORMS = ("npy", "TFRecords", "JPEG files")
# What a family needs to train on ten classes of single images.
_NEEDS = {"genegan": {"attribute": "1"}, "dnagan": {"attributes": ("1", "2")}}
_SECONDS_OF_STEPS = 3


def write(folder: Path, form: str, count: int) -> str:
    """The built-in images at 32x32 RGB, repeated up to `count`."""
    start_tensorflow()
    from tf_gen.data.options import ReadOptions
    from tf_gen.data.reading import open_dataset
    from tf_gen.data.writing import write_examples

    source = open_dataset("sample", ReadOptions((32, 32), 3)).split("train")
    images, labels, path = source[:], source.labels, folder / f"{form} {count}"
    if form == "npy":
        stored = np.lib.format.open_memmap(
            path := path.with_suffix(".npy"), "w+", np.uint8, (count, 32, 32, 3)
        )
        for start in range(0, count, len(images)):
            stored[start : start + len(images)] = images[: count - start]
        stored.flush()
    elif form == "TFRecords":
        one_pass = path.with_suffix(".part")
        write_examples(
            one_pass, ({"shape": x.shape, "data": x.tobytes(), "label": y} for x, y in zip(images, labels))
        )
        with open(path := path.with_suffix(".tfrecords"), "wb") as file:
            file.writelines(itertools.repeat(one_pass.read_bytes(), count // len(images)))
    else:
        encoded = [io.BytesIO() for _ in images]
        for image, label, file in zip(images, labels, encoded):
            Image.fromarray(image).save(file, "JPEG")
            (path / str(label)).mkdir(parents=True, exist_ok=True)
        for index, label, file in zip(range(count), itertools.cycle(labels), itertools.cycle(encoded)):
            (path / str(label) / f"{index}.jpg").write_bytes(file.getvalue())
    return str(path)


def share_waited(family: str, data: str) -> float:
    """Of the time of some steps, the share in which an input queue was empty when it was wanted."""
    start_tensorflow()
    from tf_gen.compat import tf
    from tf_gen.data import image_set

    image_set.SMALL_BYTES = 0  # every image is read when it is needed, as in a large set
    needs = {"data_B": data} if family == "glow_joint" else _NEEDS.get(family, {})
    with initialised(family, preset="demo", data=data, **needs) as (training, session):
        sizes = [runner.queue.size() for runner in tf.get_collection(tf.GraphKeys.QUEUE_RUNNERS)]
        training.step(session, 1)
        execute, waits = session.execute, []

        def waiting_first(fetches: Any, feed_dict: Any = None) -> Any:
            if not all(execute(sizes)):
                began = time.perf_counter()
                while not all(execute(sizes)):
                    time.sleep(0.0002)
                waits.append(time.perf_counter() - began)
            return execute(fetches, feed_dict)

        session.execute, began = waiting_first, time.perf_counter()
        for step in itertools.count(2):
            training.step(session, step)
            # Long enough to use up what was fetched ahead.
            if step > 10 and time.perf_counter() - began > _SECONDS_OF_STEPS:
                break
        return sum(waits) / (time.perf_counter() - began)


def waiting() -> None:
    """At the demos' sizes, whose steps are far shorter than the papers'."""
    with tempfile.TemporaryDirectory() as folder:
        for form in FORMS[1:]:
            data = write(Path(folder), form, 2000)
            shares = {family: share_waited(family, data) for family in FAMILY}
            print(
                f"waiting for {form}: " + ", ".join(f"{name} {share:.1%}" for name, share in shares.items())
            )


def _resident_megabytes() -> dict[str, float]:
    fields = dict(line.split(":") for line in Path("/proc/self/status").read_text().splitlines())
    return {name: int(fields[name].split()[0]) / 1000 for name in ("RssAnon", "RssFile")}


def stepping(data: str) -> dict[str, float]:
    with initialised("glow", preset="tiny", data=data, n_batch_train=64) as (training, session):
        times = [seconds(lambda: training.step(session, 1)) for _ in range(200)]
        return {"step": statistics.mean(times[20:]), **_resident_megabytes()}


def scale() -> None:
    """The tiny Glow, whose step is mostly input."""
    counts = (50_000, 500_000)
    for form in FORMS:
        with tempfile.TemporaryDirectory() as folder:
            few, many = (apart(stepping, write(Path(folder), form, count)) for count in counts)
        own, mapped = (many[name] - few[name] for name in ("RssAnon", "RssFile"))
        print(
            f"{form}, ten times the images: a step takes {many['step'] / few['step']:.2f} of the time "
            f"({1000 * many['step']:.0f} ms); {own:.0f} MB more memory = {1e6 * own / (counts[1] - counts[0]):.0f} "
            f"bytes an image of 3,072; {mapped:.0f} MB more of mapped files"
        )


def _write_records(folder: Path, count: int, is_encoded: bool, is_split: bool) -> str:
    """Records of 32x32 RGB images that all differ, in ten shards."""
    start_tensorflow()
    from tf_gen.data.writing import write_examples

    def example(number: int) -> dict[str, object]:
        image = np.full((32, 32, 3), number % 200 + 50, np.uint8)
        image[0, 0] = list(number.to_bytes(3, "little"))
        if not is_encoded:
            return {"shape": image.shape, "data": image.tobytes(), "label": number % 10}
        Image.fromarray(image).save(stream := io.BytesIO(), "PNG", compress_level=1)
        return {"image": stream.getvalue(), "label": number % 10}

    for shard in range(10):
        place = folder / ("train" if is_split else "") / f"{shard}.tfrecords"
        write_examples(place, map(example, range(shard, count, 10)))
    if is_split:
        write_examples(folder / "test" / "0.tfrecords", map(example, range(count, count + 100)))
    return str(folder)


def _seconds_of_a_start(data: str, run_dir: str) -> float:
    """The CPU time of a whole training command, which takes one step."""
    line = [sys.executable, "-m", "tf_gen", "train", "glow", "--preset", "tiny", "--depth", "1"]
    line += ["--max_steps", "1", "--n_test", "64", "--data", data, "--run_dir", run_dir]
    before = os.times()
    subprocess.run(
        line, env={**os.environ, "TF_GEN_CACHE": f"{data}/.cache"}, check=True, capture_output=True
    )
    after = os.times()
    return after.children_user + after.children_system - before.children_user - before.children_system


def starting() -> None:
    """A first and a second start on 300,000 records, against the same on 3,000."""
    for name, is_encoded, is_split in (
        ("raw", False, True),
        ("raw, unsplit", False, False),
        ("PNG", True, True),
    ):
        with tempfile.TemporaryDirectory() as folder:
            sets = [_write_records(Path(folder, str(n)), n, is_encoded, is_split) for n in (3_000, 300_000)]
            times = np.array([[_seconds_of_a_start(x, f"{x}-run{turn}") for x in sets] for turn in range(3)])
        (first_few, first_many), (few, many) = times[0], times[1:].min(axis=0)
        print(
            f"{name} records, 100 times as many: the first start takes {first_many / first_few:.2f} times the CPU "
            f"time, and a later one {many / few:.2f} times ({many:.1f} s against {few:.1f} s)"
        )

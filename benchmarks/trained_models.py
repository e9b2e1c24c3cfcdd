"""Put a finished run of a `fashion` preset into the package, and make the figures and the grid of its card.

    tf_gen reproduce glow_fashion
    python benchmarks/trained_models.py runs/glow_fashion

The package's copy is a run folder with the weights of the best step alone, and a log of averages.
"""

from __future__ import annotations

import argparse
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import tf_gen
from tf_gen.atomic import to_json
from tf_gen.checkpoints import catalog
from tf_gen.checkpoints.checkpoint import open_checkpoint
from tf_gen.checkpoints.folder import RunFolder
from tf_gen.cli.startup import start_tensorflow
from tf_gen.report.grids import tile, write_picture

PICTURES = Path(__file__).resolve().parent.parent / "docs" / "images"
STEPS_IN_A_LINE = 50


def thinned(lines: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """Average the training values of many steps into one line. A line with anything else ends its group."""
    group = []
    for line in lines:
        group.append(line)
        if len(group) == STEPS_IN_A_LINE or line.keys() != lines[0].keys() or line is lines[-1]:
            names = [name for name in lines[0] if name.startswith("train_")]
            yield line | {name: float(f"{np.mean([x[name] for x in group]):.6g}") for name in names}
            group = []


def pack(run: RunFolder) -> str:
    record = run.read_record()
    if not record.get("complete") or record["settings"]["preset"] != "fashion":
        raise SystemExit(f"{run.path} is not a finished run of a `fashion` preset.")
    name = f"fashion_{record['family']}"
    packed = RunFolder(catalog.TRAINED / name)
    with tf_gen.load(run.path, "best") as model, tempfile.TemporaryDirectory() as scratch:
        model.export(scratch)
        weights, best = open_checkpoint(scratch), open_checkpoint(run.path, "best").state["best"]
        shutil.rmtree(packed.path, ignore_errors=True)
        packed.save(
            model.step, {key: weights[key] for key in weights.shapes}, {**weights.state, "best": best}
        )
    record["settings"]["run_dir"], record["inputs"] = None, []  # They are not on a user's machine.
    packed.write_record(record)
    packed.log_file.write_text("".join(f"{to_json(x)}\n" for x in thinned(list(run.read_log()))))
    return name


def card(name: str) -> None:
    with tf_gen.load(name) as model:
        grid = tile(model.sample(64), 16, gap=1)
        write_picture(PICTURES / f"{name}.png", grid.repeat(2, 0).repeat(2, 1))
        evaluation = model.score_images(model.data.open(None).split("test"))
        print(name, f"step {model.step},", evaluation.summary, f"standard error {evaluation.standard_error}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("run", type=Path, metavar="RUN")
    folder = parser.parse_args().run
    start_tensorflow()
    card(pack(RunFolder(folder)))

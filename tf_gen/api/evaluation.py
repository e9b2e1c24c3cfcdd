"""What `tf_gen evaluate` does: score a model at one step or at all of them, and write the details."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from tf_gen import outputs
from tf_gen.api.loading import ModelRequest, open_for
from tf_gen.checkpoints import catalog
from tf_gen.errors import DamagedCheckpointError, NotFoundError, SettingError
from tf_gen.inference.evaluation import Scored, choose_images, choose_reference, score
from tf_gen.inference.sample_scores import SampleTest
from tf_gen.report.curves import plot_panels
from tf_gen.report.tables import csv_text
from tf_gen.settings.reading import Reading

log = logging.getLogger(__name__)


def steps_of(request: ModelRequest) -> list[int | str]:
    """The steps that the request names: its own, or for `all` that of every checkpoint."""
    if request.step != "all":
        return [request.step]
    steps = {catalog.step_in_name(prefix) for prefix in catalog.candidates(request.path)}
    return [*sorted(step for step in steps if step is not None)] or ["latest"]


def evaluate(
    request: ModelRequest,
    steps: Sequence[int | str],
    data: str | None,
    split: str | None,
    reading: Reading,
    seed: int,
    test: SampleTest | None = None,
) -> Iterator[Scored]:
    """Score each step on the same images. One that is damaged, or that a live run has pruned, is left out."""
    chosen, reference = None, None
    for step in steps:
        try:
            model, options = open_for("evaluate", replace(request, step=step))
        except (DamagedCheckpointError, NotFoundError) as error:
            if chosen is None and step == steps[-1]:
                raise
            log.warning("Step %s is left out. %s", step, error)
            continue
        with model:
            chosen = chosen or choose_images(
                model, data, split, reading, prefer=model.split_to_score(**options)
            )
            reference = reference or choose_reference(model, test, data, split, reading)
            scored = score(model, chosen, seed, options, reference)
        yield scored


def skipped(steps: Sequence[int | str], results: Sequence[Scored]) -> list[int | str]:
    """The steps that `evaluate` has left out."""
    scored = {x.record["step"] for x in results}
    return [step for step in steps if step not in scored] if len(results) < len(steps) else []


def write_per_image(path: Path, scored: Scored) -> None:
    per_image, chosen = scored.evaluation.per_image, scored.chosen
    if not per_image:
        raise SettingError("--per_image: this family scores a whole set of images, not each one.")
    if path.suffix == ".npy":
        outputs.write_arrays(path, next(iter(per_image.values())))
    else:
        names = {"file": chosen.images.names} if chosen.images.names else {}
        outputs.write_text(path, csv_text({"index": chosen.rows, **names, **per_image}))


def plot_steps(path: Path, results: Sequence[Scored]) -> None:
    records = [x.record for x in results]
    steps, split = [record["step"] or 0 for record in records], records[0]["split"]
    panels = {name: {split: (steps, [x.scores[name] for x in results])} for name in results[-1].scores}
    with outputs.writing(path) as partial:
        plot_panels(partial, panels)
    log.info("Wrote the plot to %s.", path)

"""Score a model on every image of a data set: bits/dim, or the family's own scores."""

from __future__ import annotations

import argparse
import logging
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tf_gen.checkpoints import catalog
from tf_gen.cli.data_arguments import add_data_arguments, open_images
from tf_gen.cli.flags import Parser
from tf_gen.cli.model_arguments import add_model_arguments, open_model
from tf_gen.errors import SettingError

if TYPE_CHECKING:
    from tf_gen.data.image_set import ImageSet
    from tf_gen.inference.model import Evaluation

log = logging.getLogger(__name__)


def add_arguments(parser: Parser) -> None:
    add_model_arguments(parser, steps="N, best, latest, or all for a table and a plot")
    add_data_arguments(parser)
    parser.add_argument("--per_image", type=Path, metavar="F", help="each image's score, to F.npy or F.csv")
    parser.add_argument(
        "--plot", type=Path, metavar="F", help="with --step all (default: evaluation.png in MODEL)"
    )
    parser.add_argument("--seed", type=int, default=0, help="of any noise in the score (default: 0)")
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def _write_per_image(path: Path, evaluation: Evaluation, images: ImageSet) -> None:
    from tf_gen import atomic
    from tf_gen.report.tables import csv_text

    if not evaluation.per_image:
        raise SettingError("--per_image: this family scores a whole set of images, not each one.")
    if path.suffix == ".npy":
        atomic.write_arrays(path, next(iter(evaluation.per_image.values())))
    else:
        names = {"file": images.names} if images.names else {}
        atomic.write_text(path, csv_text({"index": range(len(images)), **names, **evaluation.per_image}))


def _steps(arguments: argparse.Namespace) -> list[Any]:
    if arguments.step != "all":
        return [arguments.step]
    if arguments.per_image:
        raise SettingError("--per_image needs one --step, not all.")
    steps = {catalog.step_in_name(prefix) for prefix in catalog.candidates(arguments.model.expanduser())}
    return [*sorted(step for step in steps if step is not None)] or ["latest"]


def _plot(arguments: argparse.Namespace, results: list[dict[str, Any]], scores: list[str]) -> Path:
    from tf_gen import atomic
    from tf_gen.report.curves import plot_panels

    model = arguments.model.expanduser()
    path = arguments.plot or (model if model.is_dir() else model.parent) / "evaluation.png"
    steps, split = [result["step"] or 0 for result in results], results[0]["split"]
    with atomic.replacing(path) as partial:
        plot_panels(
            partial, {name: {split: (steps, [result[name] for result in results])} for name in scores}
        )
    log.info("Wrote the plot to %s.", path)
    return path


def run(arguments: argparse.Namespace) -> None:
    from tf_gen.atomic import to_json
    from tf_gen.report.progress import scores_text

    if arguments.per_image and arguments.per_image.suffix not in (".npy", ".csv"):
        raise SettingError(f"--per_image must end in .npy or .csv, not {arguments.per_image}.")
    results: list[dict[str, Any]] = []
    for step in _steps(arguments):
        model, options = open_model(arguments, step=step)
        with model:
            if not results:
                images, source = open_images(arguments, model)
            evaluation = model.evaluate(images, arguments.seed, **options)
        conditions = {
            "weights": model.weights,
            "bit_depth": model.bit_depth,
            "precision": arguments.precision,
        }
        results.append(
            {"family": model.family, "step": model.step, **evaluation.summary, **source, **conditions}
            | {"data_fingerprint": images.fingerprint, "seed": arguments.seed}
        )
        if not arguments.json:
            where = f"{model.family}{'' if model.step is None else f' at step {model.step}'}"
            print(
                f"{where}, {model.weights} weights, split {source['split']}: {scores_text(evaluation.summary)}"
            )
    if arguments.per_image:
        _write_per_image(arguments.per_image, evaluation, images)
    answer = results[-1]
    if arguments.step == "all":
        scores = [name for name, value in evaluation.summary.items() if isinstance(value, float)]
        answer = {**answer, "steps": results, "plot": str(_plot(arguments, results, scores))}
    if arguments.json:
        print(to_json(answer))

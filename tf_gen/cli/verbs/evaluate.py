"""Score a model on every image of a data set: bits/dim, or the family's own scores."""

from __future__ import annotations

import argparse
import logging
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tf_gen.checkpoints import catalog
from tf_gen.cli.data_arguments import add_data_arguments, open_images, seed
from tf_gen.cli.flags import Parser
from tf_gen.cli.model_arguments import add_model_arguments, open_model
from tf_gen.errors import DamagedCheckpointError, NotFoundError, SettingError, UserError

if TYPE_CHECKING:
    from tf_gen.inference.held_out import ChosenImages
    from tf_gen.inference.model import Evaluation

log = logging.getLogger(__name__)

PLOT_SUFFIXES = (".png", ".jpg", ".jpeg", ".pdf", ".svg", ".svgz", ".eps", ".ps", ".tif", ".tiff", ".webp")


def add_arguments(parser: Parser) -> None:
    add_model_arguments(parser, steps="N, best, latest, or all for a table and a plot")
    add_data_arguments(parser)
    parser.add_argument("--per_image", type=Path, metavar="F", help="each image's score, to F.npy or F.csv")
    parser.add_argument(
        "--plot", type=Path, metavar="F", help="with --step all (default: evaluation.png in MODEL)"
    )
    parser.add_argument("--seed", type=seed, default=0, help="of any noise in the score (default: 0)")
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def _write_per_image(path: Path, evaluation: Evaluation, chosen: ChosenImages) -> None:
    from tf_gen import atomic
    from tf_gen.report.tables import csv_text

    if not evaluation.per_image:
        raise SettingError("--per_image: this family scores a whole set of images, not each one.")
    if path.suffix == ".npy":
        atomic.write_arrays(path, next(iter(evaluation.per_image.values())))
    else:
        names = {"file": chosen.images.names} if chosen.images.names else {}
        atomic.write_text(path, csv_text({"index": chosen.rows, **names, **evaluation.per_image}))


def _steps(arguments: argparse.Namespace) -> list[Any]:
    if arguments.step != "all":
        return [arguments.step]
    if arguments.per_image:
        raise SettingError("--per_image needs one --step, not all.")
    steps = {catalog.step_in_name(prefix) for prefix in catalog.candidates(arguments.model)}
    return [*sorted(step for step in steps if step is not None)] or ["latest"]


def plot_path(arguments: argparse.Namespace, default: Path) -> Path | None:
    """Choose the plot's place. One that was not asked for must not stand in the way of the figures."""
    from tf_gen.atomic import check_writable

    path = arguments.plot or default
    if path.suffix.lower() not in PLOT_SUFFIXES:
        raise SettingError(f"--plot must end in {', '.join(PLOT_SUFFIXES)}, not {path}.")
    try:
        check_writable(path)
    except UserError as error:
        if arguments.plot:
            raise
        log.warning("%s There will be no plot; --plot names another place.", error)
        return None
    return path


def _plot(path: Path, results: list[dict[str, Any]], evaluation: Evaluation) -> None:
    from tf_gen import atomic
    from tf_gen.report.curves import plot_panels

    steps, split = [result["step"] or 0 for result in results], results[0]["split"]
    scores = [name for name, value in evaluation.summary.items() if isinstance(value, float)]
    with atomic.replacing(path) as partial:
        plot_panels(
            partial, {name: {split: (steps, [result[name] for result in results])} for name in scores}
        )
    log.info("Wrote the plot to %s.", path)


def scored(
    arguments: argparse.Namespace,
    model: Any,
    evaluation: Evaluation,
    chosen: ChosenImages,
    options: dict[str, Any],
) -> dict[str, Any]:
    """Give the scores, with all that they depend on."""
    return {
        "family": model.family,
        "step": model.step,
        **evaluation.summary,
        "standard_error": evaluation.standard_error,
        "parameters": model.parameter_count,
        **chosen.facts,
        **(
            {"bits_per_dim_is": model.score_meaning(**options)}
            if "bits_per_dim" in evaluation.summary
            else {}
        ),
        "weights": model.weights,
        "bit_depth": model.bit_depth,
        "precision": arguments.precision,
        "data_fingerprint": chosen.images.fingerprint,
        "seed": arguments.seed,
        "unused_variables": model.unused_variables,
    }


def run(arguments: argparse.Namespace) -> None:
    from tf_gen.atomic import check_writable, to_json
    from tf_gen.report.progress import scores_text

    if arguments.per_image:
        if arguments.per_image.suffix not in (".npy", ".csv"):
            raise SettingError(f"--per_image must end in .npy or .csv, not {arguments.per_image}.")
        check_writable(arguments.per_image)
    steps, is_table = _steps(arguments), arguments.step == "all"
    home = arguments.model if arguments.model.is_dir() else arguments.model.parent
    home = Path() if home.is_relative_to(catalog.TRAINED) else home
    plot = plot_path(arguments, home / "evaluation.png") if is_table else None
    results: list[dict[str, Any]] = []
    skipped = []
    for step in steps:
        try:
            model, options = open_model(arguments, step=step)
        except (DamagedCheckpointError, NotFoundError) as error:  # a live run may have pruned it meanwhile
            skipped.append(step)
            if len(skipped) == len(steps):
                raise
            log.warning("Step %s is left out. %s", step, error)
            continue
        with model:
            if not results:
                chosen = open_images(arguments, model)
            evaluation = model.evaluate(chosen.images, arguments.seed, **options)
        results.append(scored(arguments, model, evaluation, chosen, options))
        if not arguments.json:
            where = f"{model.family}{'' if model.step is None else f' at step {model.step}'}"
            split = "held out by the run" if chosen.facts["held_out"] else f"split {chosen.facts['split']}"
            print(f"{where}, {model.weights} weights, {split}: {scores_text(evaluation.summary)}", flush=True)
    if "bits_per_dim_is" in results[-1]:
        log.info("Bits/dim is %s.", results[-1]["bits_per_dim_is"])
    table = {"steps": results, "skipped": skipped, "plot": plot and str(plot)} if is_table else {}
    if arguments.json:
        print(to_json({**results[-1], **table}), flush=True)
    if arguments.per_image:
        _write_per_image(arguments.per_image, evaluation, chosen)
    if plot:
        _plot(plot, results, evaluation)

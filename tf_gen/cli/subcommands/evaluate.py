"""Score a model on every image of a data set: bits/dim, or the family's own scores."""

from __future__ import annotations

import argparse
import logging
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tf_gen import outputs
from tf_gen.checkpoints import catalog
from tf_gen.cli.data_arguments import add_data_arguments, open_images, seed
from tf_gen.cli.flags import Parser, add_overwrite
from tf_gen.cli.model_arguments import add_model_arguments, open_model, outputs_of
from tf_gen.errors import DamagedCheckpointError, NotFoundError, SettingError, UserError
from tf_gen.outputs import Outputs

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
    add_overwrite(parser)


def _write_per_image(path: Path, evaluation: Evaluation, chosen: ChosenImages) -> None:
    from tf_gen.report.tables import csv_text

    if not evaluation.per_image:
        raise SettingError("--per_image: this family scores a whole set of images, not each one.")
    if path.suffix == ".npy":
        outputs.write_arrays(path, next(iter(evaluation.per_image.values())))
    else:
        names = {"file": chosen.images.names} if chosen.images.names else {}
        outputs.write_text(path, csv_text({"index": chosen.rows, **names, **evaluation.per_image}))


def _steps(arguments: argparse.Namespace) -> list[Any]:
    if arguments.step != "all":
        return [arguments.step]
    if arguments.per_image:
        raise SettingError("--per_image needs one --step, not all.")
    steps = {catalog.step_in_name(prefix) for prefix in catalog.candidates(arguments.model)}
    return [*sorted(step for step in steps if step is not None)] or ["latest"]


def plot_path(arguments: argparse.Namespace, default: Path, claims: Outputs) -> Path | None:
    """Choose the plot's place. One that was not asked for must not stand in the way of the figures."""
    path = arguments.plot or default
    if path.suffix.lower() not in PLOT_SUFFIXES:
        raise SettingError(f"--plot must end in {', '.join(PLOT_SUFFIXES)}, not {path}.")
    try:
        claims.claim(path)
    except UserError as error:
        if arguments.plot:
            raise
        log.warning("%s There will be no plot; --plot names another place.", error)
        return None
    return path


def _plot(path: Path, results: list[dict[str, Any]], evaluation: Evaluation) -> None:
    from tf_gen.report.curves import plot_panels

    steps, split = [result["step"] or 0 for result in results], results[0]["split"]
    scores = [name for name, value in evaluation.summary.items() if isinstance(value, float)]
    with outputs.writing(path) as partial:
        plot_panels(
            partial, {name: {split: (steps, [result[name] for result in results])} for name in scores}
        )
    log.info("Wrote the plot to %s.", path)


def _line(result: dict[str, Any], scores: str) -> str:
    """The scores, after all that a reader needs to know about them."""
    parts = [result["family"] if result["step"] is None else f"{result['family']} at step {result['step']}"]
    if result["chosen_on"] == "test":
        parts.append("chosen on the test images")
    parts += [
        f"{result['weights']} weights",
        "held out by the run" if result["held_out"] else f"split {result['split']}",
    ]
    if result["trained_on"]:
        parts.append(f"trained on {result['trained_on']:,} of these images")
    return f"{', '.join(parts)}: {scores}"


def run(arguments: argparse.Namespace) -> None:
    from tf_gen.atomic import to_json
    from tf_gen.report.progress import scores_text

    claims = outputs_of(arguments)
    if arguments.per_image:
        if arguments.per_image.suffix not in (".npy", ".csv"):
            raise SettingError(f"--per_image must end in .npy or .csv, not {arguments.per_image}.")
        claims.claim(arguments.per_image)
    steps, is_table = _steps(arguments), arguments.step == "all"
    home = arguments.model if arguments.model.is_dir() else arguments.model.parent
    home = Path() if home.is_relative_to(catalog.TRAINED) else home
    plot = plot_path(arguments, home / "evaluation.png", claims) if is_table else None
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
                chosen = open_images(arguments, model, prefer=model.split_to_score(**options))
            evaluation = model.score_images(chosen.images, arguments.seed, **options)
        results.append(model.figure_record(evaluation, chosen.images, chosen.facts, arguments.seed, options))
        if not arguments.json:
            print(_line(results[-1], scores_text(evaluation.summary)), flush=True)
    if "bits_per_dim_is" in results[-1]:
        log.info("Bits/dim is %s.", results[-1]["bits_per_dim_is"])
    table = {"steps": results, "skipped": skipped, "plot": plot and str(plot)} if is_table else {}
    if arguments.json:
        print(to_json({**results[-1], **table}), flush=True)
    if arguments.per_image:
        _write_per_image(arguments.per_image, evaluation, chosen)
    if plot:
        _plot(plot, results, evaluation)

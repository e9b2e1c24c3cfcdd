"""Score a model on every image of a data set: bits/dim, or the family's own scores."""

from __future__ import annotations

import argparse
import logging
from pathlib import Path
from typing import Any

from tf_gen.checkpoints import catalog
from tf_gen.cli.data_arguments import add_data_arguments, reading_of, seed
from tf_gen.cli.flags import Parser, add_overwrite
from tf_gen.cli.model_arguments import (
    add_model_arguments,
    add_network_arguments,
    model_request,
    outputs_of,
    sample_test,
)
from tf_gen.errors import SettingError, UserError
from tf_gen.outputs import Outputs

log = logging.getLogger(__name__)

PLOT_SUFFIXES = (".png", ".jpg", ".jpeg", ".pdf", ".svg", ".svgz", ".eps", ".ps", ".tif", ".tiff", ".webp")


def add_arguments(parser: Parser) -> None:
    add_model_arguments(parser, "evaluate", steps="N, best, latest, or all for a table and a plot")
    add_data_arguments(parser)
    add_network_arguments(parser)
    parser.add_argument("--per_image", type=Path, metavar="F", help="each image's score, to F.npy or F.csv")
    parser.add_argument(
        "--plot", type=Path, metavar="F", help="with --step all (default: evaluation.png in MODEL)"
    )
    parser.add_argument("--seed", type=seed, default=0, help="of any noise in the score (default: 0)")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    add_overwrite(parser)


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
    is_table = arguments.step == "all"
    if is_table and arguments.per_image:
        raise SettingError("--per_image needs one --step, not all.")
    home = arguments.model if arguments.model.is_dir() else arguments.model.parent
    home = Path() if home.is_relative_to(catalog.TRAINED) else home
    plot = plot_path(arguments, home / "evaluation.png", claims) if is_table else None
    reading, test, request = reading_of(arguments), sample_test(arguments), model_request(arguments)
    from tf_gen.api import evaluation

    steps, results = evaluation.steps_of(request), []
    for scored in evaluation.evaluate(
        request, steps, arguments.data, arguments.split, reading, arguments.seed, test
    ):
        results.append(scored)
        if not arguments.json:
            print(_line(scored.record, scores_text(scored.evaluation.summary)), flush=True)
            if test:
                print(f"Its samples: {scores_text(scored.record['sample_scores'])}", flush=True)
    if "bits_per_dim_is" in scored.record:
        log.info("Bits/dim is %s.", scored.record["bits_per_dim_is"])
    if arguments.json:
        table = {
            "steps": [x.record for x in results],
            "skipped": evaluation.skipped(steps, results),
            "plot": plot and str(plot),
        }
        print(to_json(scored.record | table if is_table else scored.record), flush=True)
    if arguments.per_image:
        evaluation.write_per_image(arguments.per_image, scored)
    if plot:
        evaluation.plot_steps(plot, results)

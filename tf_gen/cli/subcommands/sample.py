"""Draw new images from a model.

A large job uses every GPU and every rank. If it is interrupted, the same command goes on where it stopped.
"""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING

from tf_gen.cli.command import ranks, team
from tf_gen.cli.data_arguments import count, scale, seed
from tf_gen.cli.flags import Parser, add_overwrite
from tf_gen.cli.model_arguments import add_model_arguments, check_before_tensorflow, open_model, outputs_of
from tf_gen.settings.config import CLUSTERS

if TYPE_CHECKING:
    from tf_gen.api.images import Drawing


def add_drawing_arguments(parser: Parser, default_output: str) -> None:
    where = f"F.png (a grid), F.npz, F.npy or DIR/; may be repeated (default: {default_output})"
    parser.add_argument("-o", "--output", action="append", metavar="F", help=where)
    parser.add_argument("--seed", type=seed, default=0, help="(default: 0)")
    parser.add_argument("--temperature", type=float, default=1.0, help="scales the noise (default: 1)")
    parser.add_argument(
        "--label", help="for a conditional model: a class by name or number, or F.npy with vectors"
    )
    parser.add_argument(
        "--scale", type=scale, default=1, metavar="N", help="enlarge a grid N times, unsmoothed"
    )
    add_overwrite(parser)
    parser.set_defaults(default_output=default_output)


def claimed_targets(arguments: argparse.Namespace) -> list[str]:
    from tf_gen.report.image_files import claim_images

    claims = outputs_of(arguments)
    return [claim_images(x, claims, arguments.count) for x in arguments.output or [arguments.default_output]]


def drawing_of(arguments: argparse.Namespace, targets: list[str]) -> Drawing:
    from tf_gen.api.images import Drawing

    return Drawing(
        targets, arguments.count, arguments.label, arguments.seed, arguments.temperature, arguments.scale
    )


def add_arguments(parser: Parser) -> None:
    add_model_arguments(parser, "sample")
    parser.add_argument("-n", "--count", type=count, default=16, help="how many (default: 16)")
    add_drawing_arguments(parser, "samples.png")
    parser.add_argument("--cluster", choices=CLUSTERS, default="auto", help="how ranks talk (default: auto)")


def run(arguments: argparse.Namespace) -> None:
    targets = claimed_targets(arguments)
    check_before_tensorflow(arguments)
    with ranks("tf_gen", arguments.cluster, or_alone=True) as cluster:
        from tf_gen.api.images import sample

        cluster = team(cluster, arguments)
        model, options = open_model(arguments, cluster)
        with model:
            sample(model, drawing_of(arguments, targets), options, cluster)

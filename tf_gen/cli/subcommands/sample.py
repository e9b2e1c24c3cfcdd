"""Draw new images from a model.

A large job uses every GPU and every rank. If it is interrupted, the same command goes on where it stopped.
"""

from __future__ import annotations

import argparse
import functools
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tf_gen.cli.data_arguments import count, seed
from tf_gen.cli.flags import Parser, add_overwrite
from tf_gen.cli.model_arguments import add_model_arguments, check_before_tensorflow, open_model, outputs_of
from tf_gen.cli.ranks import ranks
from tf_gen.settings.config import CLUSTERS

if TYPE_CHECKING:
    import numpy as np


def add_drawing_arguments(parser: Parser, default_output: str) -> None:
    where = f"F.png (a grid), F.npz, F.npy or DIR/; may be repeated (default: {default_output})"
    parser.add_argument("-o", "--output", action="append", metavar="F", help=where)
    parser.add_argument("--seed", type=seed, default=0, help="(default: 0)")
    parser.add_argument("--temperature", type=float, default=1.0, help="scales the noise (default: 1)")
    parser.add_argument(
        "--label", help="for a conditional model: a class by name or number, or F.npy with vectors"
    )
    add_overwrite(parser)
    parser.set_defaults(default_output=default_output)


def targets(arguments: argparse.Namespace) -> list[str]:
    from tf_gen.report.image_files import claim_images

    claims = outputs_of(arguments)
    return [claim_images(x, claims, arguments.count) for x in arguments.output or [arguments.default_output]]


def chosen_label(arguments: argparse.Namespace, model: Any) -> Any:
    import numpy as np

    from tf_gen.data.formats.numpy_files import load_array

    if arguments.label is None or not arguments.label.endswith((".npy", ".npz")):
        return None if arguments.label is None else model.label_number(arguments.label)
    given = load_array(arguments.label)
    return np.atleast_2d(given) if model.config.vector_labels or given.dtype.kind == "f" else given


def add_arguments(parser: Parser) -> None:
    add_model_arguments(parser)
    parser.add_argument("-n", "--count", type=count, default=16, help="how many (default: 16)")
    add_drawing_arguments(parser, "samples.png")
    parser.add_argument("--cluster", choices=CLUSTERS, default="auto", help="how ranks talk (default: auto)")


def _save(outputs: list[str], images: np.ndarray | Path) -> None:
    from tf_gen.report.image_files import save_images, save_stored_images

    for target in outputs:
        if isinstance(images, Path):
            save_stored_images(target, images)
        else:
            save_images(target, images)


def _team(cluster: Any, arguments: argparse.Namespace) -> Any:
    """Ranks that were given different commands, such as a seed and an output each, work apart."""
    commands = cluster.collect((os.getcwd(), repr(arguments)))
    return cluster if len(set(commands)) == 1 else cluster.apart()


def run(arguments: argparse.Namespace) -> None:
    outputs = targets(arguments)
    first = Path(os.path.abspath(outputs[0]))
    check_before_tensorflow(arguments)
    with ranks("tf_gen", arguments.cluster, or_alone=True) as cluster:
        from tf_gen.inference import sample_job

        cluster = _team(cluster, arguments)
        model, options = open_model(arguments, "sample", cluster=cluster)
        with model:
            label = chosen_label(arguments, model)
            request = sample_job.Request(
                model, arguments.count, label, arguments.seed, arguments.temperature, options
            )
            folder = first.parent / f"{first.name}.unfinished"
            sample_job.run(request, folder, cluster, functools.partial(_save, outputs))

"""Draw new images from a model."""

from __future__ import annotations

import argparse
from typing import Any

from tf_gen.cli.data_arguments import count, seed
from tf_gen.cli.flags import Parser
from tf_gen.cli.model_arguments import add_model_arguments, open_model


def add_drawing_arguments(parser: Parser, default_output: str) -> None:
    where = f"F.png (a sheet), F.npz, F.npy or DIR/; may be repeated (default: {default_output})"
    parser.add_argument("-o", "--output", action="append", metavar="F", help=where)
    parser.add_argument("--seed", type=seed, default=0, help="(default: 0)")
    parser.add_argument("--temperature", type=float, default=1.0, help="scales the noise (default: 1)")
    parser.add_argument(
        "--label", help="for a conditional model: a class by name or number, or F.npy with vectors"
    )
    parser.set_defaults(default_output=default_output)


def targets(arguments: argparse.Namespace) -> list[str]:
    from tf_gen.report.image_files import checked_target

    return [checked_target(x, arguments.count) for x in arguments.output or [arguments.default_output]]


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


def run(arguments: argparse.Namespace) -> None:
    from tf_gen.report.image_files import save_images

    outputs = targets(arguments)
    model, options = open_model(arguments, "sample")
    with model:
        images = model.sample(
            arguments.count, chosen_label(arguments, model), arguments.seed, arguments.temperature, **options
        )
    for target in outputs:
        save_images(target, images)

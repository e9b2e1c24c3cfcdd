"""Complete partly hidden images. A grid shows each original, what the model saw, and the completion."""

from __future__ import annotations

import argparse

from tf_gen.cli.data_arguments import add_data_arguments, count, reading_of
from tf_gen.cli.flags import Parser
from tf_gen.cli.model_arguments import add_model_arguments, open_model
from tf_gen.cli.subcommands.sample import add_drawing_arguments, claimed_targets, drawing_of


def add_arguments(parser: Parser) -> None:
    add_model_arguments(parser, "inpaint")
    add_data_arguments(parser)
    parser.add_argument(
        "--mask",
        required=True,
        help="what to hide: a name such as bottom_half, center, random_rec or random_blobs; an npy or npz "
        "file (1 = observed); or a picture (black = hidden, white or transparent = observed)",
    )
    parser.add_argument("-n", "--count", type=count, help="the first N (default: all; 16 on a grid)")
    add_drawing_arguments(parser, "inpainted.png")


def run(arguments: argparse.Namespace) -> None:
    targets, reading = claimed_targets(arguments), reading_of(arguments)
    model, options = open_model(arguments)
    from tf_gen.api.images import inpaint
    from tf_gen.inference.evaluation import choose_images

    with model:
        needs = {"needs_labels": arguments.label is None, "accepts_trained": True}
        images = choose_images(model, arguments.data, arguments.split, reading, **needs).images
        inpaint(model, images, arguments.mask, drawing_of(arguments, targets), options)

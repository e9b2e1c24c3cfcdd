"""Complete partly hidden images. A grid shows each original, what the model saw, and the completion."""

from __future__ import annotations

import argparse

from tf_gen.cli.data_arguments import add_data_arguments, count, open_images
from tf_gen.cli.flags import Parser
from tf_gen.cli.model_arguments import add_model_arguments, open_model
from tf_gen.cli.subcommands.sample import add_drawing_arguments, chosen_label, targets

GRID_IMAGES, TRIPLES_IN_A_ROW, HOLE_GREY = 16, 4, 128


def add_arguments(parser: Parser) -> None:
    add_model_arguments(parser)
    add_data_arguments(parser)
    parser.add_argument(
        "--mask",
        required=True,
        help="what to hide: a name such as bottom_half, center, random_rec or random_blobs; an npy or npz "
        "file (1 = observed); or a picture (black = hidden, white or transparent = observed)",
    )
    parser.add_argument(
        "-n", "--count", type=count, help=f"the first N (default: all; {GRID_IMAGES} on a grid)"
    )
    add_drawing_arguments(parser, "inpainted.png")


def run(arguments: argparse.Namespace) -> None:
    import numpy as np

    from tf_gen.data.masks import open_masks
    from tf_gen.report.image_files import is_grid, save_images

    outputs = targets(arguments)
    model, options = open_model(arguments, "inpaint")
    with model:
        images = open_images(
            arguments, model, needs_labels=arguments.label is None, accepts_trained=True
        ).images
        chosen = slice(arguments.count or (GRID_IMAGES if all(map(is_grid, outputs)) else None))
        x = images[chosen]
        masks = open_masks(arguments.mask, len(x), x.shape[1:3], arguments.seed)
        y = chosen_label(arguments, model)
        if y is None and model.classes:
            y = images.conditions(chosen)
        completed = model.inpaint(x, masks, arguments.seed, y, arguments.temperature, **options)
    triples = np.stack([x, np.where(masks[..., None], x, np.uint8(HOLE_GREY)), completed], axis=1)
    for target in outputs:
        shown = triples.reshape(-1, *x.shape[1:]) if is_grid(target) else completed
        save_images(target, shown, columns=3 * min(len(x), TRIPLES_IN_A_ROW))

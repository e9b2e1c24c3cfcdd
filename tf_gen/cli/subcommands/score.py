"""Compare generated images with real ones by IS, FID and KID, under a named protocol."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING, Any

from tf_gen.cli.data_arguments import add_reading_arguments, read_options, seed
from tf_gen.cli.flags import Parser
from tf_gen.cli.startup import start_tensorflow
from tf_gen.errors import DataError
from tf_gen.metrics.protocols import DOWNLOAD, INCEPTION_HELP, PROTOCOLS

if TYPE_CHECKING:
    from tf_gen.data.image_set import ImageSet
    from tf_gen.metrics.scoring import Reader


def add_arguments(parser: Parser) -> None:
    parser.add_argument(
        "real", metavar="REAL", help="images in any supported form, or an npz with mu and sigma"
    )
    parser.add_argument("generated", metavar="GENERATED", help="images in any supported form; all are used")
    parser.add_argument("--inception", default=DOWNLOAD, metavar="F", help=f"{INCEPTION_HELP} (the default)")
    parser.add_argument(
        "--protocol", choices=tuple(PROTOCOLS), help="default: standard, or for TF-GAN's graph mmd_gan"
    )
    parser.add_argument(
        "--split",
        help="of REAL: train, valid, test or all (default: train, as in the papers, or all if unsplit)",
    )
    add_reading_arguments(parser)
    parser.add_argument("--seed", type=seed, default=0, help="of IS's splits and KID's subsets (default: 0)")
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def _real_images(arguments: argparse.Namespace, arrays: dict[str, Any]) -> tuple[ImageSet | None, str | None]:
    from tf_gen.data.reading import open_dataset
    from tf_gen.metrics.scoring import has_statistics

    if has_statistics(arrays) and not any(x is not None and len(x.shape) > 2 for x in arrays.values()):
        return None, None
    dataset = open_dataset(arguments.real, read_options(arguments))
    split = arguments.split or ("train" if "train" in dataset.splits else dataset.default_split)
    return dataset.split(split), split


def _unrounded(arguments: argparse.Namespace, images: ImageSet) -> Reader | None:
    """The generated images as they are stored, if that is one NHWC array of floats in [-1, 1]."""
    import numpy as np

    from tf_gen.data.transforms import from_signed_unit
    from tf_gen.metrics.scoring import CHUNK, arrays_in

    first = np.arange(min(CHUNK, len(images)))
    for array in arrays_in(arguments.generated).values():
        is_candidate = (
            array is not None and array.dtype.kind == "f" and array.shape == (len(images), *images.shape)
        )
        # The reader has worked out the range: it is [-1, 1] if that gives the same pixels.
        if is_candidate and np.abs(from_signed_unit(array[first]).astype(int) - images[first]).max() <= 1:
            return array.__getitem__
    return None


def run(arguments: argparse.Namespace) -> None:
    start_tensorflow()
    from tf_gen.atomic import to_json
    from tf_gen.compat import use_precision
    from tf_gen.data.image_set import shape_text
    from tf_gen.data.reading import open_dataset
    from tf_gen.metrics.inception import Inception
    from tf_gen.metrics.scoring import Scorer, arrays_in, has_statistics
    from tf_gen.report.progress import scores_text

    arrays = arrays_in(arguments.real)
    real, split = _real_images(arguments, arrays)
    generated = open_dataset(arguments.generated, read_options(arguments)).split("all")
    if real is not None and real.shape[:2] != generated.shape[:2]:
        raise DataError(
            f"The real images are {shape_text(real.shape)} and the generated ones {shape_text(generated.shape)}, "
            "which alone would move the scores. --resize makes them alike."
        )
    use_precision("float32")
    with Inception.find(arguments.inception) as network:
        protocol = PROTOCOLS[arguments.protocol or ("mmd_gan" if network.form == "tfgan" else "standard")]
        scorer = Scorer(network, protocol, show_progress=True)
        statistics = scorer.real(real, arguments.real if has_statistics(arrays) else None)
        read = _unrounded(arguments, generated) or generated.__getitem__
        scores = scorer.compare(statistics, read, len(generated), arguments.seed)
    scores["protocol"]["real_split"] = split
    sources = {"real": arguments.real, "generated": arguments.generated}
    print(to_json({**scores, **sources}) if arguments.json else scores_text(scores))

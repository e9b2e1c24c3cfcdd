"""Say what a model is (family, settings, steps), or a data set (format, count, shape, labels)."""

from __future__ import annotations

import argparse
import logging
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tf_gen.checkpoints import catalog
from tf_gen.cli.data_arguments import add_reading_arguments, read_options
from tf_gen.cli.flags import Parser, add_overwrite
from tf_gen.cli.model_arguments import add_model_arguments, open_model
from tf_gen.errors import NotFoundError, SettingError, UnknownSizeError
from tf_gen.settings.options import Role

if TYPE_CHECKING:
    from tf_gen.data.image_set import Dataset, ImageSet

log = logging.getLogger(__name__)

_PREVIEWED, _LISTED = 16, 50


def add_arguments(parser: Parser) -> None:
    add_model_arguments(parser)
    add_reading_arguments(parser)
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.add_argument(
        "-o", "--output", type=Path, metavar="F.png", help="for data: draw the first images with their labels"
    )
    add_overwrite(parser)


def _model_facts(arguments: argparse.Namespace, prefixes: list[Path]) -> dict[str, Any]:
    model, _ = open_model(arguments, only_to_describe=True)
    model.close()
    from tf_gen.checkpoints.folder import RunFolder

    record = RunFolder.around(prefixes[0]).read_record()
    # Of an original's checkpoint only the architecture is known.
    settings = model.config.settings() if record else model.config.settings(Role.WEIGHTS)
    settings |= dict.fromkeys(model.unknown & settings.keys())
    try:
        image_shape = model.image_shape
    except UnknownSizeError:
        image_shape = None
    return {
        "kind": "model",
        "family": model.family,
        "step": model.step,
        "steps": sorted({step for x in prefixes if (step := catalog.step_in_name(x)) is not None}),
        "weights": model.weights,
        "image_shape": image_shape,
        "parameters": model.parameter_count,
        **{name: record[name] for name in ("format", "complete", "best", "parent") if name in record},
        "settings": settings,
    }


def _captions(images: ImageSet, count: int) -> list[str]:
    if images.labels is None:
        return [""] * count
    labels = images.labels[:count].tolist()
    return [f"{x}: {images.class_names[x]}" if images.class_names else str(x) for x in labels]


def _write_preview(path: Path, dataset: Dataset) -> None:
    from tf_gen.report.grids import captioned
    from tf_gen.report.image_files import save_picture

    firsts = {name: images[:_PREVIEWED] for name, images in dataset.splits.items()}
    save_picture(
        path, captioned({name: (x, _captions(dataset.splits[name], len(x))) for name, x in firsts.items()})
    )
    log.info("Wrote %s.", path)


def _data_facts(arguments: argparse.Namespace) -> dict[str, Any]:
    import numpy as np

    from tf_gen.data.reading import open_dataset
    from tf_gen.outputs import Outputs
    from tf_gen.report.image_files import is_grid

    if arguments.family_flags:
        raise SettingError(f"{arguments.model} is no model, so it takes no {arguments.family_flags[0]}.")
    options, preview = read_options(arguments), arguments.output
    if preview:
        if not is_grid(str(preview)):
            raise SettingError(f"-o {preview} must end in .png or .jpg.")
        if arguments.model.is_dir() and preview.resolve().is_relative_to(arguments.model.resolve()):
            raise SettingError(f"-o {preview} would become part of the data. Name a place outside it.")
        Outputs(arguments.overwrite, [arguments.model, options.label_source[0]]).claim(preview)
    dataset = open_dataset(str(arguments.model), options).mapped(lambda images: images.without_damaged())
    if preview:
        _write_preview(preview, dataset)
    left_out = list(dataset.left_out)
    if left_out[_LISTED:] and not arguments.json:
        left_out[_LISTED:] = [f"and {len(left_out) - _LISTED:,} more (see --json)"]
    splits = {
        name: {
            "count": len(images),
            "shape": images.shape,
            "labels": None if images.labels is None else len(np.unique(images.labels)),
            "fingerprint": images.fingerprint,
            **({"label_fault": images.label_fault} if images.label_fault else {}),
        }
        for name, images in dataset.splits.items()
    }
    first = next(iter(dataset.splits.values()))
    return {
        "kind": "data",
        "format": dataset.format,
        "count": sum(map(len, dataset.splits.values())),
        "shape": first.shape,
        "labels": next(iter(splits.values()))["labels"],
        "class_names": list(dataset.class_names),
        "attributes": list(first.attributes),
        "splits": splits,
        "left_out": left_out,
    }


def run(arguments: argparse.Namespace) -> None:
    from tf_gen.atomic import to_json
    from tf_gen.report.tables import facts_text

    path = arguments.model
    try:
        prefixes = catalog.candidates(path)
    except NotFoundError:
        if (path / "run.json").exists():
            raise
        prefixes = []
    is_model = prefixes and (path.is_dir() or catalog.is_checkpoint(prefixes[0]))
    if is_model and arguments.output:
        raise SettingError(f"-o draws data, and {path} is a model. `tf_gen sample` draws its images.")
    facts = _model_facts(arguments, prefixes) if is_model else _data_facts(arguments)
    print(to_json(facts) if arguments.json else facts_text(facts))

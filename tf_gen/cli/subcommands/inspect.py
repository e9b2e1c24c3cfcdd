"""Say what a model is (family, settings, steps), or a data set (format, count, shape, labels)."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import Any

from tf_gen.checkpoints import catalog
from tf_gen.cli.data_arguments import add_reading_arguments, read_options
from tf_gen.cli.flags import Parser, add_overwrite
from tf_gen.cli.model_arguments import add_model_arguments, open_model
from tf_gen.errors import NotFoundError, SettingError
from tf_gen.outputs import Outputs

_LISTED = 50


def add_arguments(parser: Parser) -> None:
    add_model_arguments(parser, "inspect")
    add_reading_arguments(parser)
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.add_argument(
        "-o", "--output", type=Path, metavar="F.png", help="for data: draw the first images with their labels"
    )
    add_overwrite(parser)


def _model_facts(arguments: argparse.Namespace, prefixes: list[Path]) -> dict[str, Any]:
    from tf_gen.api.inspection import model_facts

    with open_model(arguments)[0] as model:
        return model_facts(model, prefixes)


def _data_facts(arguments: argparse.Namespace) -> dict[str, Any]:
    from tf_gen.api.inspection import data_facts, write_preview
    from tf_gen.data.reading import open_dataset
    from tf_gen.report.image_files import is_grid

    if arguments.other_flags:
        raise SettingError(f"{arguments.model} is no model, so it takes no {arguments.other_flags[0]}.")
    options, preview = read_options(arguments), arguments.output
    if preview:
        if not is_grid(str(preview)):
            raise SettingError(f"-o {preview} must end in .png or .jpg.")
        if arguments.model.is_dir() and preview.resolve().is_relative_to(arguments.model.resolve()):
            raise SettingError(f"-o {preview} would become part of the data. Name a place outside it.")
        Outputs(arguments.overwrite, [arguments.model, options.label_source[0]]).claim(preview)
    dataset = open_dataset(str(arguments.model), options).mapped(lambda images: images.without_damaged())
    if preview:
        write_preview(preview, dataset)
    facts = data_facts(dataset)
    if (unlisted := len(dataset.left_out) - _LISTED) > 0 and not arguments.json:
        facts["left_out"][_LISTED:] = [f"and {unlisted:,} more (see --json)"]
    return facts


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

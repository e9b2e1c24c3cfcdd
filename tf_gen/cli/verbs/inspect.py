"""Say what a model is (family, settings, steps), or a data set (format, count, shape, labels)."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import Any

from tf_gen.checkpoints import catalog
from tf_gen.cli.data_arguments import add_reading_arguments, read_options
from tf_gen.cli.flags import Parser
from tf_gen.cli.model_arguments import add_model_arguments, open_model
from tf_gen.errors import NotFoundError, SettingError, UnknownSizeError
from tf_gen.settings.options import Role


def add_arguments(parser: Parser) -> None:
    add_model_arguments(parser)
    add_reading_arguments(parser)
    parser.add_argument("--json", action="store_true", help="print one JSON object")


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


def _data_facts(arguments: argparse.Namespace) -> dict[str, Any]:
    import numpy as np

    from tf_gen.data.reading import open_dataset

    if arguments.family_flags:
        raise SettingError(f"{arguments.model} is no model, so it takes no {arguments.family_flags[0]}.")
    dataset = open_dataset(str(arguments.model), read_options(arguments))
    dataset = dataset.mapped(lambda images: images.without_damaged())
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
    facts = _model_facts(arguments, prefixes) if is_model else _data_facts(arguments)
    print(to_json(facts) if arguments.json else facts_text(facts))

"""Compare generated images, or a model's samples, with real ones on the features of Inception or DINOv2."""

from __future__ import annotations

import argparse
from contextlib import ExitStack
from typing import Any

from tf_gen.checkpoints import catalog
from tf_gen.cli.command import ranks, team
from tf_gen.cli.data_arguments import add_reading_arguments
from tf_gen.cli.flags import Parser, add_options, add_overwrite
from tf_gen.cli.model_arguments import add_loading_arguments, model_help, open_model
from tf_gen.errors import SettingError
from tf_gen.settings.config import CLUSTERS
from tf_gen.settings.reading import Reading
from tf_gen.settings.scoring import NETWORK_HELP, Scoring

_OF_A_MODEL = ("--family", "--step", "--weights", "--batch_size", "--precision")
_STORED = "an npz with `features`, or with `mu` and `sigma`"


def add_arguments(parser: Parser) -> None:
    parser.add_argument("real", metavar="REAL", help=f"images in any supported form, or {_STORED}")
    parser.add_argument("generated", metavar="GENERATED", help=f"the same, or a model: {model_help()}")
    parser.add_argument("--network", metavar="NAME", help=f"{NETWORK_HELP} (default: inception)")
    add_options(parser, Scoring)
    add_reading_arguments(parser)
    parser.add_argument("--family", metavar="F", help="for a model of your own, the .py file that defines it")
    # A model is sampled as `tf_gen sample` would sample it, with that subcommand's flags.
    add_loading_arguments(parser, "sample", "N, best or latest")
    parser.add_argument("--cluster", choices=CLUSTERS, default="auto", help="how ranks talk (default: auto)")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    add_overwrite(parser)


def _refuse_model_flags(arguments: argparse.Namespace) -> None:
    parser = Parser()
    add_arguments(parser)
    for flag in (word.partition("=")[0] for word in arguments.words):
        if flag in _OF_A_MODEL:
            raise SettingError(f"{flag} is for a model, and {arguments.generated} is no model.")
    parser.parse_all(arguments.words)


def run(arguments: argparse.Namespace) -> None:
    typed = vars(arguments)
    options = {name: typed[name] for name in (*Scoring.options(), *Reading.options()) if name in typed}
    Reading.of(Scoring.taken_from(options)[1])  # A mistake is reported before TensorFlow starts.
    if not (is_model := catalog.is_model(arguments.generated)):
        _refuse_model_flags(arguments)
    with ranks("tf_gen", arguments.cluster, or_alone=True) as cluster, ExitStack() as stack:
        from tf_gen.api.scoring import score
        from tf_gen.atomic import to_json
        from tf_gen.report.progress import scores_text

        cluster = team(cluster, arguments)
        generated: Any = arguments.generated
        if is_model:
            own = argparse.Namespace(**typed, model=catalog.model_path(generated))
            generated, sampler_options = open_model(own, cluster)
            stack.enter_context(generated)
            options |= sampler_options
        options |= {"overwrite": arguments.overwrite, "cluster": cluster, "show_progress": True}
        result = score(arguments.real, generated, arguments.network, **options)
        result["generated"] = arguments.generated
        if cluster.is_chief:
            shown = {name: x for name, x in result.items() if name not in ("real", "generated", "neighbours")}
            print(to_json(result) if arguments.json else scores_text(shown))

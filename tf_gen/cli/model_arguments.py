"""What the subcommands that take a MODEL share. Flags that a subcommand does not know are the family's."""

from __future__ import annotations

import argparse
import os
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

from tf_gen.checkpoints import catalog
from tf_gen.checkpoints.record import RECORD_NAME, read_record
from tf_gen.cli.flags import Parser, add_options
from tf_gen.cli.startup import start_tensorflow
from tf_gen.errors import SettingError, did_you_mean
from tf_gen.finding import ENTRY_POINTS
from tf_gen.models import FAMILIES, Family
from tf_gen.outputs import Outputs
from tf_gen.settings.config import PRECISIONS


def add_model_arguments(parser: Parser, steps: str = "N, best or latest") -> None:
    """Add MODEL, and the flags that say how to load it."""
    parser.add_argument("model", metavar="MODEL", type=catalog.model_path, help=model_help())
    add_loading_arguments(parser, steps)


def model_help() -> str:
    return f"a run folder, a folder, a checkpoint, or one of {', '.join(catalog.trained_names())}"


def add_loading_arguments(parser: Parser, steps: str = "N, best or latest") -> None:
    parser.add_argument("--step", default="latest", help=f"{steps} (default: latest)")
    parser.add_argument("--family", metavar="F", help="for a model of your own, the .py file that defines it")
    parser.add_argument("--weights", choices=("ema", "raw"), help="default: those of the published figure")
    parser.add_argument("--batch_size", type=int, metavar="N", help="images at a time; it changes no result")
    parser.add_argument(
        "--precision", choices=PRECISIONS, default="float32", help="of the networks' products"
    )
    parser.set_defaults(takes_family_flags=True)


def family_parser(family: Family, subcommand: str) -> Parser:
    parser = Parser(prog=f"tf_gen {subcommand}", add_help=False, conflict_handler="resolve")
    options = family.config.options()
    names = [name for name in options if options[name].is_flag or name == "image_shape"]
    add_options(parser, family.config, names, short_flags=False)
    if subcommand in family.config.SUBCOMMAND_OPTIONS:
        add_options(parser, family.config.SUBCOMMAND_OPTIONS[subcommand])
    return parser


def describe_family_flags(parser: Parser, subcommand: str) -> None:
    users: dict[Any, list[str]] = {}
    for family in FAMILIES:
        if subcommand in family.config.SUBCOMMAND_OPTIONS:
            users.setdefault(family.config.SUBCOMMAND_OPTIONS[subcommand], []).append(family.name)
    sections = [
        "What a checkpoint cannot show is given with the trainer's long flags, or --image_shape H W.\n"
    ]
    for kind, names in users.items():
        own = Parser(usage=argparse.SUPPRESS, add_help=False)
        add_options(own.add_argument_group(f"for {', '.join(names)}"), kind)
        sections.append(own.format_help())
    parser.epilog, parser.formatter_class = "\n".join(sections), argparse.RawDescriptionHelpFormatter


def check_before_tensorflow(arguments: argparse.Namespace) -> None:
    known = {flag for x in FAMILIES for flag in family_parser(x, arguments.subcommand).flags}
    for flag in (word.partition("=")[0] for word in arguments.family_flags if word.startswith("--")):
        # Another family's flags are not known before its code has run.
        if flag not in known and not (arguments.family or entry_points(group=ENTRY_POINTS)):
            raise SettingError(f"Unknown argument {flag}.{did_you_mean(flag, known)}")
    catalog.candidates(arguments.model)


def outputs_of(arguments: argparse.Namespace, *models: Path) -> Outputs:
    """The rule for a command's outputs, which needs no TensorFlow. It protects the inputs of the runs too."""
    typed = [getattr(arguments, name, None) for name in ("data", "mask", "label", "labels", "family")]
    typed += [word.rpartition("=")[2] for word in arguments.family_flags]
    inputs = [x for x in typed if x and (x == getattr(arguments, "data", None) or os.path.isfile(x))]
    for model in models or [arguments.model]:
        folder = catalog.run_folder(catalog.candidates(model)[0])
        record = read_record(folder)
        inputs += [folder / RECORD_NAME, *record.get("inputs", ())]
        inputs += [record.get("settings", {}).get(name) for name in ("data", "valid")]
    return Outputs(arguments.overwrite, inputs)


def open_model(
    arguments: argparse.Namespace,
    method: str | None = None,
    step: int | str | None = None,
    cluster: Any = None,
    only_to_describe: bool = False,
) -> tuple[Any, dict[str, Any]]:
    """The model, which must have `method`; and the values of the family's own flags for this subcommand."""
    check_before_tensorflow(arguments)
    start_tensorflow()
    from tf_gen.api.loading import family_of, load_checkpoint
    from tf_gen.checkpoints.checkpoint import open_checkpoint
    from tf_gen.parallel.devices import Devices
    from tf_gen.report.progress import phase

    checkpoint = open_checkpoint(arguments.model, arguments.step if step is None else step)
    family = family_of(checkpoint, arguments.family)
    if method and not hasattr(family.model, method):
        raise SettingError(f"{arguments.model} is a {family.name} model, which cannot {method}.")
    settings = family_parser(family, arguments.subcommand).parse_all(arguments.family_flags)
    options = {}
    if kind := family.config.SUBCOMMAND_OPTIONS.get(arguments.subcommand):
        options = kind.of(
            {name: settings.pop(name) for name in kind.options() if name in settings}
        ).settings()
    common = {name: getattr(arguments, name) for name in ("weights", "batch_size", "precision")}
    is_chief = cluster is None or cluster.is_chief
    devices = Devices.find(cluster.local_rank, cluster.local_size) if cluster else None
    with phase("loading the model", shown=is_chief):
        model = load_checkpoint(checkpoint, devices, only_to_describe, family=family, **settings, **common)
    model.show_progress = is_chief
    return model, options

"""What the subcommands that take a MODEL share. Flags that a subcommand does not know are the family's."""

from __future__ import annotations

import argparse
import os
from importlib.metadata import entry_points
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tf_gen.checkpoints import catalog
from tf_gen.checkpoints.record import RECORD_NAME, read_record
from tf_gen.cli.flags import Parser, add_options
from tf_gen.cli.startup import start_tensorflow
from tf_gen.errors import SettingError, did_you_mean
from tf_gen.finding import ENTRY_POINTS
from tf_gen.models import FAMILIES, Family
from tf_gen.outputs import Outputs
from tf_gen.settings.config import PRECISIONS
from tf_gen.settings.scoring import NETWORK_HELP, ModelScoring

if TYPE_CHECKING:
    from tf_gen.api.loading import ModelRequest
    from tf_gen.inference.sample_scores import SampleTest
    from tf_gen.parallel.cluster import Cluster


def add_model_arguments(parser: Parser, subcommand: str, steps: str = "N, best or latest") -> None:
    """Add MODEL, and the flags that say how to load it."""
    name, text = "MODEL", model_help()
    if subcommand == "inspect":
        name, text = "MODEL|DATA", f"{text}; or images in any supported form"
    parser.add_argument("model", metavar=name, type=catalog.model_path, help=text)
    parser.add_argument("--family", metavar="F", help="for a model of your own, the .py file that defines it")
    add_loading_arguments(parser, subcommand, steps)


def model_help() -> str:
    return f"a run folder, a folder, a checkpoint, or one of {', '.join(catalog.trained_names())}"


def add_loading_arguments(parser: Parser, subcommand: str, steps: str) -> None:
    parser.add_argument("--step", default="latest", help=f"{steps} (default: latest)")
    parser.add_argument("--weights", choices=("ema", "raw"), help="default: those of the published figure")
    parser.add_argument("--batch_size", type=int, metavar="N", help="images at a time; it changes no result")
    parser.add_argument(
        "--precision", choices=PRECISIONS, default="float32", help="of the networks' products"
    )
    parser.set_defaults(subcommand=subcommand)
    parser.keeps_other_flags = True
    _describe_family_flags(parser, subcommand)


def add_network_arguments(parser: Parser) -> None:
    group = parser.add_argument_group("scores of samples; but for MMD-GAN's own, they need --network")
    group.add_argument("--network", metavar="NAME", help=f"also score samples, by {NETWORK_HELP}")
    add_options(group, ModelScoring)


def sample_test(arguments: argparse.Namespace) -> SampleTest | None:
    """What --network asks for. Without it the flags that go with it are the family's, so call this first."""
    typed = {name: x for name, x in vars(arguments).items() if name in ModelScoring.options()}
    options = ModelScoring.of(typed)
    if arguments.network is None:
        if "network_precision" in typed:
            raise SettingError("--network_precision needs --network.")
        arguments.other_flags += [f"--{name}={value}" for name, value in typed.items()]
        return None
    start_tensorflow()
    from tf_gen.inference.sample_scores import SampleTest

    return SampleTest(arguments.network, options)


def family_parser(family: Family, subcommand: str) -> Parser:
    parser = Parser(prog=f"tf_gen {subcommand}", add_help=False, conflict_handler="resolve")
    options = family.config.options()
    names = [name for name in options if options[name].is_flag or name == "image_shape"]
    add_options(parser, family.config, names, short_flags=False)
    if subcommand in family.config.SUBCOMMAND_OPTIONS:
        add_options(parser, family.config.SUBCOMMAND_OPTIONS[subcommand])
    return parser


def _describe_family_flags(parser: Parser, subcommand: str) -> None:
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


def check_before_tensorflow(arguments: argparse.Namespace, path: Path | None = None) -> None:
    known = {flag for x in FAMILIES for flag in family_parser(x, arguments.subcommand).flags}
    for flag in (word.partition("=")[0] for word in arguments.other_flags if word.startswith("--")):
        # Another family's flags are not known before its code has run.
        if flag not in known and not (arguments.family or entry_points(group=ENTRY_POINTS)):
            raise SettingError(f"Unknown argument {flag}.{did_you_mean(flag, known)}")
    catalog.candidates(path or arguments.model)


def outputs_of(arguments: argparse.Namespace, *models: Path) -> Outputs:
    """The rule for a command's outputs, which needs no TensorFlow. It protects the inputs of the runs too."""
    typed = [
        getattr(arguments, name, None)
        for name in ("data", "mask", "label", "labels", "inception", "reference")
    ]
    typed += arguments.family if isinstance(arguments.family, list) else [arguments.family]
    typed += [word.rpartition("=")[2] for word in arguments.other_flags]
    inputs = [x for x in typed if x and (x == getattr(arguments, "data", None) or os.path.isfile(x))]
    for model in models or [arguments.model]:
        folder = catalog.run_folder(catalog.candidates(model)[0])
        record = read_record(folder)
        inputs += [folder / RECORD_NAME, *record.get("inputs", ())]
        inputs += [record.get("settings", {}).get(name) for name in ("data", "valid")]
    return Outputs(arguments.overwrite, inputs)


def model_request(arguments: argparse.Namespace, path: Path | None = None) -> ModelRequest:
    """Check the command's MODEL, or `path` in its place, start TensorFlow, and say how to open the model."""
    check_before_tensorflow(arguments, path)
    start_tensorflow()
    from tf_gen.api.loading import ModelRequest

    def keywords(family: Family) -> dict[str, Any]:
        common = {name: getattr(arguments, name) for name in ("weights", "batch_size", "precision")}
        return family_parser(family, arguments.subcommand).parse_all(arguments.other_flags) | common

    return ModelRequest(path or arguments.model, arguments.step, None if path else arguments.family, keywords)


def open_model(arguments: argparse.Namespace, cluster: Cluster | None = None) -> tuple[Any, dict[str, Any]]:
    """The command's MODEL, and the values of its family's own flags for this subcommand."""
    request = model_request(arguments)
    from tf_gen.api.loading import open_for

    return open_for(arguments.subcommand, request, cluster)

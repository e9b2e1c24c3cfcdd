"""Every `train_<family>` command. The family is the one that the program is named after."""

from __future__ import annotations

import argparse
import json
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from tf_gen.api.ranks import STOPPED_BY_SIGNAL, rank_count
from tf_gen.checkpoints.record import settings_in_force
from tf_gen.cli.command import ranks, run_command
from tf_gen.cli.flags import Parser, add_options, expand_prefixes, read_settings
from tf_gen.errors import SettingError
from tf_gen.models import FAMILIES, Family
from tf_gen.settings.config import RunConfig
from tf_gen.settings.reading import Reading

if TYPE_CHECKING:
    from tf_gen.parallel.cluster import Cluster

_OWN_PRESETS = {
    "demo": "a small model on the built-in images, which takes minutes on a CPU",
    "tiny": "the smallest model for a few steps, to try a command",
    "fashion": "the trained model that comes with tf_gen, on all of Fashion-MNIST",
}


def _presets_text(kind: type[RunConfig]) -> str:
    lines = ["presets (--dry_run prints all the settings of one):"]
    width = max(map(len, kind.PRESETS), default=0)
    for name, settings in kind.PRESETS.items():
        text, figure = _OWN_PRESETS.get(name, "a full-sized run"), kind.FIGURES.get(name)
        if (towers := settings.get("total_towers") or 1) > 1:
            text += f", on {towers} towers in all"
        if figure and figure.value is not None:
            whose = "our own" if name in _OWN_PRESETS else "the published"
            text += f"; {whose} {figure.score} is {figure.value:.2f}"
        lines.append(f"  {name:{width}}  {text}")
    return "\n".join(lines)


def build_parser(family: Family) -> Parser:
    kind = family.config
    parser = Parser(prog=family.trainer, description=kind.__doc__, usage="%(prog)s [SETTINGS.json] [flags]")
    parser.epilog, parser.formatter_class = _presets_text(kind), argparse.RawDescriptionHelpFormatter
    flags = {name: details for name, details in kind.options().items() if details.is_flag}
    add_options(
        parser.add_argument_group("the original's flags"), kind, [x for x in flags if flags[x].original]
    )
    ours = parser.add_argument_group("further flags")
    reading = flags.keys() & Reading.options().keys()
    add_options(ours, kind, [name for name in flags.keys() - reading if not flags[name].original])
    add_options(parser.add_argument_group("how the images are read"), kind, reading)
    for alias, names in kind.aliases().items():
        same = f"sets {' and '.join(map(kind.spelling, names))}"
        ours.add_argument(f"--{alias}", metavar="X", default=argparse.SUPPRESS, help=same)
    ours.add_argument(
        "--config", metavar="FILE", type=Path, help="a JSON file of settings; flags override it"
    )
    ours.add_argument("--dry_run", action="store_true", help="print the settings as JSON, and write nothing")
    return parser


class Request(NamedTuple):
    # What the user gave. A flag beats the JSON file.
    typed: dict[str, Any]
    dry_run: bool


def parse(family: Family, argv: Sequence[str]) -> Request:
    if argv and not argv[0].startswith("-"):
        argv = ["--config", *argv]
    typed = build_parser(family).parse_all(
        expand_prefixes(argv, family.config, ["--config", "--dry_run", "--help"])
    )
    file, dry_run = typed.pop("config"), typed.pop("dry_run")
    from_file = read_settings(file, family.config) if file else {}
    if typed.keys() & {"run_dir", family.config.FOLDER_SETTING}:
        from_file = {k: v for k, v in from_file.items() if k not in ("run_dir", family.config.FOLDER_SETTING)}
    return Request({**from_file, **family.config.without_aliases(typed)}, dry_run)


@contextmanager
def joined(program: str, config: RunConfig) -> Iterator[Cluster]:
    """Start TensorFlow, and give this process's cluster. An exception within ends all of its ranks."""
    if config.visible_gpus is not None:
        os.environ["CUDA_VISIBLE_DEVICES"] = config.visible_gpus
    with ranks(program, config.cluster, type(config)) as cluster:
        yield cluster


def run_family(family: Family, typed: Mapping[str, Any]) -> int:
    config = family.config.of(family.config.explicit(typed, rank_count(typed)))
    with joined(family.trainer, config) as cluster:
        from tf_gen.api import runs

        loop = runs.run_family(family, typed, cluster)
        return STOPPED_BY_SIGNAL if loop and loop.halted else 0


def print_settings(family: Family, typed: Mapping[str, Any]) -> int:
    config = settings_in_force(family.config, typed, rank_count(typed))
    print(json.dumps({**config.settings(), "run_dir": str(config.folder)}, indent=2))
    return 0


def run_trainer(family: Family, argv: Sequence[str]) -> int:
    typed, dry_run = parse(family, argv)
    return print_settings(family, typed) if dry_run else run_family(family, typed)


def main(argv: Sequence[str] | None = None, program: str | None = None) -> int:
    name = program or Path(sys.argv[0]).stem

    def command() -> int:
        family = next((family for family in FAMILIES if family.trainer == name), None)
        if family is None:
            raise SettingError(f"The trainers are {', '.join(family.trainer for family in FAMILIES)}.")
        return run_trainer(family, sys.argv[1:] if argv is None else argv)

    return run_command(name, command)

"""The two promises: programs that follow the manual keep working, and released run folders keep opening.

promised.json lists what the manual shows. `model.` is what `tf_gen.load` returns, `module.` what `as_module` returns,
and `X().a` an attribute of an instance. A name leaves the list only with an upgrade step in CHANGELOG.md.
"""

import configparser
import importlib
import inspect
import json
import pkgutil
import re
import shutil
from pathlib import Path

import pytest

from tests.support import FAMILY, ROOT, log_of
from tf_gen.cli.flags import Parser, add_options
from tf_gen.cli.subcommands import SUBCOMMANDS
from tf_gen.cli.train import build_parser

HERE = Path(__file__).parent
PROMISED = json.loads((HERE / "promised.json").read_text())


def parameters(function):
    """Each parameter as `name`, `name=default`, or with a leading * if it cannot be given by position."""

    def text(parameter):
        plain = isinstance(parameter.default, int | float | str | tuple | list | type(None))
        default = (
            "" if parameter.default is parameter.empty else f"={parameter.default!r}" if plain else "=..."
        )
        return "*" * (parameter.kind >= parameter.VAR_POSITIONAL) + parameter.name + default

    return [text(parameter) for parameter in inspect.signature(function).parameters.values()]


def owners_of(name):
    """The objects of which one must have the rest of a promised name, and that rest."""
    first, _, rest = name.partition(".")
    if found := re.fullmatch(r"family\((\w+)\)", first):
        return [FAMILY[found[1]].network], rest.removeprefix("network.")
    if first in ("model", "module"):
        return [x.model if first == "model" else x.model.METHODS for x in FAMILY.values()], rest
    if first == "dataset":
        return [pkgutil.resolve_name("tf_gen.data.image_set.Dataset")], rest
    owner, _, rest = name.partition("().") if "()." in name else name.rpartition(".")
    return [pkgutil.resolve_name(owner)], rest


def has(owner, attribute):
    """Whether the object has the attribute, or its code gives it to an instance."""
    if hasattr(owner, attribute) or attribute in getattr(owner, "NAMES", ()):
        return True
    if inspect.ismodule(owner):
        return False
    classes = [x for x in getattr(owner, "__mro__", ()) if x.__module__.startswith("tf_gen")]
    code = "".join(
        map(
            inspect.getsource,
            classes or [importlib.import_module("tf_gen.legacy.flow_objects"), inspect.getmodule(owner)],
        )
    )
    return bool(re.search(rf"(self\.|def |\n +){attribute}\b|\b{attribute}=", code))


def test_every_name_that_the_manual_shows_exists():
    named = {name: owners_of(name) for name in PROMISED["names"]}
    assert [
        k for k, (owners, rest) in named.items() if not any(has(x, rest.partition(".")[0]) for x in owners)
    ] == []


def test_parameters_keep_their_places_and_defaults():
    for name, promised in PROMISED["signatures"].items():
        today, by_position = (
            parameters(pkgutil.resolve_name(name)),
            [x for x in promised if not x.startswith("*")],
        )
        assert today[: len(by_position)] == by_position, name
        assert {x.lstrip("*") for x in promised} <= {x.lstrip("*") for x in today}, name
        assert all("=" in x or x.startswith("*") for x in today[len(by_position) :]), name
    for name, keywords in PROMISED["keywords"].items():
        owners, method = owners_of(name)
        today = {
            x
            for owner in owners
            if hasattr(owner, method)
            for x in inspect.signature(getattr(owner, method)).parameters
        }
        assert set(keywords) <= today, name


def test_every_command_and_flag_that_the_manual_shows_exists():
    scripts, parser = configparser.ConfigParser(), Parser(conflict_handler="resolve")
    scripts.read(ROOT / "setup.cfg")
    targets = dict(
        x.split(" = ") for x in scripts["options.entry_points"]["console_scripts"].strip().splitlines()
    )
    assert all(callable(pkgutil.resolve_name(target)) for target in targets.values())
    for line in PROMISED["commands"]:
        program, *words = line.split()
        if program == "python":
            assert importlib.util.find_spec(f"{words[1]}.__main__")
        else:
            assert program in targets and set(words) <= SUBCOMMANDS.keys()
    flags = {"--nccl", "--no_nccl"}  # install_horovod's, which tests/parallel runs
    for family in FAMILY.values():
        own = build_parser(family).flags
        assert set(PROMISED["original_flags"][family.trainer]) <= own.keys()
        flags |= own.keys()
        for options in family.config.SUBCOMMAND_OPTIONS.values():
            add_options(parser, options)
            flags |= parser.flags.keys()
    for subcommand in SUBCOMMANDS:
        importlib.import_module(f"tf_gen.cli.subcommands.{subcommand}").add_arguments(parser := Parser())
        flags |= parser.flags.keys()
    assert set(PROMISED["flags"]) - flags == set()


def test_a_run_folder_of_format_1_opens_scores_the_same_and_resumes(command):
    """It was written by `train_glow --preset tiny --ycond --weight_y 0.1 --max_steps 5`."""
    shutil.copytree(HERE / "format_1", "run")
    logged = log_of("run")[-1]["test_bits_per_dim"]
    assert command("tf_gen", "evaluate", "run", "--json").json()["bits_per_dim"] == pytest.approx(
        logged, abs=1e-5
    )
    command("train_glow", "--preset", "tiny", "--weight_y", 0.1, "--run_dir", "run", "--max_steps", 6)
    assert [line["step"] for line in log_of("run")] == [1, 2, 3, 4, 5, 6]

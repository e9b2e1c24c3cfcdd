"""Every flag that a message suggests exists in each command that can give the message.

The messages are read from the source, so that those which no test provokes are covered too.
"""

import ast
import functools
import importlib
import re

import pytest

from tests.support import FAMILY, ROOT
from tf_gen.cli.flags import Parser
from tf_gen.cli.model_arguments import family_parser
from tf_gen.cli.subcommands import SUBCOMMANDS
from tf_gen.cli.train import build_parser

FLAG = re.compile(r"(?<![\w-])--[a-zA-Z][\w-]*")
TRAINERS = [family.trainer for family in FAMILY.values()]
READERS = [*TRAINERS, "evaluate", "inpaint", "edit", "inspect", "prepare", "score"]
# For a module or a folder, the commands that must all take its flags. The longest match counts.
COMMANDS = {
    "data": READERS,
    "data/alignment": ["prepare"],
    "data/downloads": [*TRAINERS, "evaluate"],
    "data/masks": ["inpaint"],
    "data/pairs": ["train_glow_joint"],
    "data/sources": [*TRAINERS, "evaluate"],
    "data/splits": TRAINERS,
    "inference/data": [*TRAINERS, "evaluate", "inpaint"],
    "metrics": ["score"],
    "metrics/inception": ["score", "train_mmd_gan"],
    "settings": TRAINERS,
    "training": TRAINERS,
    "report/grids": ["sample", "inpaint"],
    "report": [*TRAINERS, "sample"],
    **{f"models/{name}": [family.trainer] for name, family in FAMILY.items()},
    "models/gene_gan": ["train_genegan"],
    "models/dna_gan": ["train_dnagan"],
    **{
        f"cli/subcommands/{subcommand}": [subcommand]
        for subcommand in ("evaluate", "inpaint", "inspect", "prepare", "sample", "score")
    },
}
# These modules serve whichever command calls them, so it is enough that some subcommand of the family has the flag.
OF_THE_SUBCOMMANDS = ("model", "commands", "config")
# A message with one of these flags is given only to a command that has it.
ONLY_IF_TAKEN = {
    "data/annotations": {"--skip_missing", "--attribute_table"},
    "models/dual/data": {"--resnet_nonlinearity"},
    "data/image_set": {"--split"},
    "data/layout/labels": {"--label"},
    "metrics/inception": {"--protocol"},
    "metrics/protocols": {"--protocol"},
    "models/vae/data": {"--mask"},
}


@functools.cache
def flags_of(command, family=None):
    if command in TRAINERS:
        return set(build_parser(next(x for x in FAMILY.values() if x.trainer == command)).flags)
    parser = Parser()
    importlib.import_module(f"tf_gen.cli.subcommands.{command}").add_arguments(parser)
    own = set(parser.flags)
    # `inspect` takes a family's flags for a model, but not for data.
    if not parser.get_default("subcommand") or command == "inspect":
        return own
    families = [x for x in FAMILY.values() if family in (None, x.trainer)]
    return own | set.intersection(*(set(family_parser(x, command).flags) for x in families))


def messages(path):
    """The strings of a module, without its docstrings and the definitions of its flags."""

    def strings(node):
        name = isinstance(node, ast.Call) and ast.unparse(node.func)
        if (name and name.endswith(("option", "add_argument"))) or (
            isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
        ):
            return
        if isinstance(node, ast.JoinedStr):
            yield "".join(x.value if isinstance(x, ast.Constant) else "{}" for x in node.values)
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            yield node.value
        else:
            for child in ast.iter_child_nodes(node):
                yield from strings(child)

    return strings(ast.parse(path.read_text(encoding="utf-8")))


def unknown_flags(module, text):
    """A flag that is quoted along with another command must be that command's."""
    taken = ONLY_IF_TAKEN.get(module, set())
    for quoted in re.findall(r"`(?:tf_gen |(?=train_))(\w+)([^`]*)`", text):
        if quoted[0] in (*SUBCOMMANDS, *TRAINERS):
            yield from (
                (quoted[0], x) for x in FLAG.findall(quoted[1]) if x not in flags_of(quoted[0]) | taken
            )
    flags = set(FLAG.findall(re.sub(r"`(tf_gen |train_)[^`]*`|--\w*\{\}", "", text))) - taken
    for command in COMMANDS[max((x for x in COMMANDS if f"{module}/".startswith(f"{x}/")), key=len)]:
        known = flags_of(command)
        if module.endswith(OF_THE_SUBCOMMANDS):
            known = known.union(*(flags_of(x, command) for x in ("evaluate", "sample", "inpaint", "edit")))
        yield from ((command, flag) for flag in flags - known)


def test_every_suggested_flag_exists():
    modules = {
        x.relative_to(ROOT / "tf_gen").with_suffix("").as_posix(): x for x in ROOT.glob("tf_gen/**/*.py")
    }
    texts = [
        (module, text)
        for module, path in modules.items()
        if f"{module}/".startswith(tuple(f"{x}/" for x in COMMANDS))
        for text in messages(path)
        if FLAG.search(text)
    ]
    assert len(texts) > 150
    wrong = [
        f"{module}: {text} {found}" for module, text in texts if (found := list(unknown_flags(module, text)))
    ]
    assert not wrong, "\n".join(wrong)


@pytest.mark.parametrize("text", ["Use --crop.", "`tf_gen score --crop` crops."])
def test_a_flag_of_another_command_is_noticed(text):
    assert {flag for _, flag in unknown_flags("data/files", text)} == {"--crop"}

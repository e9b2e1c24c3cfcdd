"""`tf_gen SUBCOMMAND`. Each is a module of this package, with `add_arguments(parser)` and `run(arguments)`."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Sequence

from tf_gen import __version__
from tf_gen.api.ranks import explaining_memory
from tf_gen.cli.command import run_command
from tf_gen.cli.flags import Parser
from tf_gen.errors import SettingError, did_you_mean

SUBCOMMANDS = {
    "train": "train a model: `tf_gen train pixelcnn --preset demo` is `train_pixelcnn --preset demo`",
    "evaluate": "score a model on every image of a data set",
    "compare": "put several models in one table, and plot their learning curves together",
    "sample": "draw new images",
    "inpaint": "complete partly hidden images",
    "edit": "swap, interpolate, translate, traverse, or change an attribute",
    "inspect": "say what a model or a data set is",
    "export": "write a small copy of a model, or a SavedModel, ONNX or StableHLO",
    "run": "run an unmodified TensorFlow 1 script",
    "prepare": "resize, crop or convert a data set",
    "score": "compare two sets of images by IS, FID and KID",
    "reproduce": "a paper's run, from its data to its figure",
    "doctor": "check versions, devices, MPI and Horovod",
}


def _overview() -> str:
    subcommands = "\n".join(f"  {name:10} {summary}" for name, summary in SUBCOMMANDS.items())
    return f"usage: tf_gen SUBCOMMAND ...\n\n{subcommands}\n\n`tf_gen SUBCOMMAND --help` says more."


def _command(argv: Sequence[str]) -> int | None:
    if argv and argv[0] in ("-h", "--help", "--version"):
        print(f"tf_gen {__version__}" if argv[0] == "--version" else _overview())
        return 0
    if not argv or argv[0] not in SUBCOMMANDS:
        hint = did_you_mean(argv[0], SUBCOMMANDS) if argv else ""
        raise SettingError(f"The first argument must be one of {', '.join(SUBCOMMANDS)}.{hint}")
    name, subcommand = argv[0], importlib.import_module(f"{__name__}.{argv[0]}")
    parser = Parser(prog=f"tf_gen {name}", description=subcommand.__doc__)
    subcommand.add_arguments(parser)
    arguments = parser.parse(argv[1:])
    with explaining_memory(flags=[x for x in ("--batch_size", "--resize") if x in parser.flags]):
        return subcommand.run(arguments)


def main(argv: Sequence[str] | None = None) -> int:
    return run_command("tf_gen", lambda: _command(sys.argv[1:] if argv is None else argv))

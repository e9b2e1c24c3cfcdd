"""Run an unmodified TensorFlow 1 script, with your rights, as `python SCRIPT` would."""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from tf_gen.cli.flags import Parser
from tf_gen.cli.script_process import command_line
from tf_gen.errors import NotFoundError, SettingError


def add_arguments(parser: Parser) -> None:
    parser.usage = "tf_gen run SCRIPT [its arguments] | -m MODULE [its arguments] | --check DIR"
    # A script's arguments are not ours to parse.
    parser.rewrite = lambda words: [] if _runs_a_script(words) else words
    parser.add_argument(
        "--check", metavar="DIR", help="run nothing; list the removed names in DIR, and which are supplied"
    )


def _check(project: str | None) -> int:
    if project is None:
        raise SettingError("Give a script and its arguments, or --check DIR.")
    done = subprocess.run(command_line("--check", project), capture_output=True, text=True)
    print(done.stdout, end="")
    print(done.stderr, end="", file=sys.stderr)
    return done.returncode


def _runs_a_script(words: Sequence[str]) -> bool:
    return bool(words) and (not words[0].startswith("-") or (words[0] == "-m" and len(words) > 1))


def run(arguments: argparse.Namespace) -> int:
    words = arguments.words
    if not _runs_a_script(words):
        return _check(arguments.check)
    if words[0] != "-m" and not Path(words[0]).is_file():
        raise NotFoundError(f"There is no script at {words[0]}.")
    # The script gets a fresh interpreter in this very process, so its signals and exit status are its own.
    os.execv(sys.executable, command_line(*words))

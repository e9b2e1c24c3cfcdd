"""Run an unmodified TensorFlow 1 script, with your rights, as `python SCRIPT` would."""

from __future__ import annotations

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


def run_line(parser: Parser, words: Sequence[str]) -> int:
    is_module = len(words) > 1 and words[0] == "-m"
    if not is_module and (not words or words[0].startswith("-")):
        return _check(parser.parse_all(words)["check"])
    if not is_module and not Path(words[0]).is_file():
        raise NotFoundError(f"There is no script at {words[0]}.")
    # The script gets a fresh interpreter in this very process, so its signals and exit status are its own.
    os.execv(sys.executable, command_line(*words))

"""Runs the build's programs, with this environment first on the path."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Sequence
from pathlib import Path

from tf_gen.errors import UserError


def search_path() -> str:
    """PATH with this environment first, so that its own MPI wins over the system's."""
    return os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", "")])


def find_tool(name: str) -> str | None:
    return shutil.which(name, path=search_path())


def missing_prerequisites() -> list[str]:
    missing = [tool for tool in ("g++", "make", "cmake") if not find_tool(tool)]
    if not Path(sysconfig.get_path("include"), "Python.h").exists():
        missing.append("python3-dev")
    return missing


def run_tool(what: str, command: Sequence[str], timeout: float | None = None, **variables: str) -> str:
    """Return the program's standard output. After a failure, all that it wrote is left in a file."""
    environment = {**os.environ, "PATH": search_path(), **variables}
    try:
        done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=timeout)
    except subprocess.TimeoutExpired as error:
        raise UserError(f"{what} did not end within {timeout} seconds.") from error
    if done.returncode:
        with tempfile.NamedTemporaryFile("w", prefix="install_horovod-", suffix=".log", delete=False) as file:
            file.write(done.stdout + done.stderr)
        raise UserError(f"{what} failed with status {done.returncode}. Its output is in {file.name}.")
    return done.stdout


def run_pip(what: str, *arguments: str, **variables: str) -> None:
    run_tool(what, [sys.executable, "-m", "pip", *arguments], None, **variables)

"""Runs `tf_gen run` in a process of its own, since it replaces the process and its modules."""

import subprocess
import textwrap

from tests.support import Result, spawn


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(textwrap.dedent(text).lstrip("\n"))
    return path


def run(folder, *words, **keywords):
    process = spawn("tf_gen", "run", *words, cwd=folder, stderr=subprocess.PIPE, **keywords)
    out, err = process.communicate(timeout=600)
    return Result(process.returncode, out, err)

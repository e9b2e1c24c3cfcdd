"""Runs a script as `python SCRIPT` would."""

from __future__ import annotations

import builtins
import os
import runpy
import sys
from collections.abc import Sequence
from importlib.machinery import SourceFileLoader
from types import ModuleType, TracebackType


def _report_without_our_frames(
    kind: type[BaseException], error: BaseException, _: TracebackType | None
) -> None:
    frames = error.__traceback__
    while frames and frames.tb_frame.f_globals is not vars(sys.modules["__main__"]):
        frames = frames.tb_next
    if frames or isinstance(error, SyntaxError):
        error.with_traceback(frames)
    sys.__excepthook__(kind, error, error.__traceback__)


def run(argv: Sequence[str]) -> None:
    """`argv` is a script and its arguments, or -m and a module and its arguments."""
    # Unlike runpy's, this module stays `__main__` for the threads and exit handlers that outlast the script.
    main = sys.modules["__main__"] = ModuleType("__main__")
    vars(main)["__builtins__"] = builtins
    sys.excepthook = _report_without_our_frames
    if argv[0] == "-m":
        sys.argv, sys.path[0] = ["-m", *argv[2:]], os.getcwd()
        runpy._run_module_as_main(argv[1])  # type: ignore[attr-defined]
        return
    path = os.path.abspath(argv[0])
    sys.argv, sys.path[0] = list(argv), os.path.dirname(os.path.realpath(path))
    loader = SourceFileLoader("__main__", path)
    vars(main).update(__file__=path, __cached__=None, __loader__=loader)
    exec(loader.source_to_code(loader.get_data(path), path), vars(main))

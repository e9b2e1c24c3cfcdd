"""The process in which `tf_gen run` runs a script. It imports no NumPy or TensorFlow before the script does."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tf_gen.api.quiet import without_chatter
from tf_gen.api.ranks import MISTAKE, report_mistake
from tf_gen.cli.command import run_command
from tf_gen.legacy.tf1 import check, failure, script, supplies
from tf_gen.parallel import driver

_NAME = "tf_gen run"


def command_line(*arguments: str) -> list[str]:
    root = str(Path(__file__).parents[2])
    start = f"import sys; sys.path[0] = {root!r}; from {__name__} import main; main()"
    return [sys.executable, "-c", start, *arguments]


@contextmanager
def _starting_tensorflow() -> Iterator[None]:
    with without_chatter():
        yield
        # Looking for GPUs is noisy too. Where there may be some it must wait, since the script may yet choose them.
        if not driver.expects_gpus() and "CUDA_VISIBLE_DEVICES" not in os.environ:
            sys.modules["tensorflow"].config.list_physical_devices()


def main() -> None:
    supplies.install(_starting_tensorflow)
    if sys.argv[1] == "--check":
        sys.exit(run_command(_NAME, lambda: print(check.report(Path(sys.argv[2])))))
    try:
        script.run(sys.argv[1:])
    except Exception as error:
        if (line := failure.explain(error)) is None:
            raise
        report_mistake(_NAME, line)
        sys.exit(MISTAKE)

"""`python -m tf_gen.conformance FAMILY [flags]`: run every check on a family, with its trainer's flags."""

from __future__ import annotations

import sys
import tempfile

from tf_gen.cli.command import run_command
from tf_gen.cli.train import parse
from tf_gen.conformance import Suite
from tf_gen.errors import SettingError
from tf_gen.finding import find_family


def main() -> None:
    if not sys.argv[1:] or sys.argv[1].startswith("-"):
        raise SettingError(
            "The first argument names the family: python -m tf_gen.conformance FILE.py [flags]"
        )
    named, *flags = sys.argv[1:]
    with tempfile.TemporaryDirectory() as folder:
        suite = Suite(named, folder, **parse(find_family(named), flags).typed)
        for check in Suite.CHECKS:
            getattr(suite, check)()
            print(f"{check}: passed", flush=True)


if __name__ == "__main__":
    sys.exit(run_command("tf_gen.conformance", main))

"""Runs a command of this checkout, in its `.venv` if the current Python has no TensorFlow."""

import importlib
import importlib.util
import os
import sys
from pathlib import Path


def launch(module: str) -> None:
    checkout = Path(__file__).resolve().parent.parent
    environment = checkout / ".venv"
    if importlib.util.find_spec("tensorflow") is None:
        python = environment / "bin" / "python"
        if not python.exists() or Path(sys.prefix).resolve() == environment.resolve():
            print(f"TensorFlow is not installed. Run `make install` in {checkout} first.", file=sys.stderr)
            sys.exit(2)
        os.execv(python, [str(python), *sys.argv])
    sys.path[0] = str(checkout)
    sys.exit(importlib.import_module(module).main())

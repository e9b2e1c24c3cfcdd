"""`python -m tf_gen` is the `tf_gen` command, for scripts that must use their own Python."""

import sys

from tf_gen.cli.subcommands import main

if __name__ == "__main__":
    sys.exit(main())

"""Checks that a family trains soundly: on several towers and ranks, after a kill, and after a divergence.

`python -m tf_gen.conformance FAMILY [flags]` runs them all. In a test, use `Suite`.
"""

from tf_gen.cli.startup import start_tensorflow

# The suite's own processes and this one must compute alike, to the last bit.
start_tensorflow()

from tf_gen.conformance.suite import Suite, check_ranks  # noqa: E402

__all__ = ["Suite", "check_ranks"]

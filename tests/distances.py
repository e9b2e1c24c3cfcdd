"""Prints how far each family is from its original, for the README's table.

python -m pytest -p tests.distances -m 'not slow' -k reference
"""

import collections
import os

import numpy as np

_assert_allclose = np.testing.assert_allclose
# By test folder and compared quantity: the largest difference, and the largest share of the tolerance.
_found = collections.defaultdict(lambda: np.zeros(2))


def _recording(actual, desired, rtol=1e-7, atol=0, err_msg="", **keywords):
    difference = np.abs(np.asarray(actual, np.float64) - desired)
    share = difference / np.maximum(atol + rtol * np.abs(desired), 1e-30)
    key = os.environ["PYTEST_CURRENT_TEST"].split("/")[1], err_msg.partition("/")[0]
    _found[key] = np.fmax(_found[key], [difference.max(initial=0), share.max(initial=0)])
    _assert_allclose(actual, desired, rtol, atol, err_msg=err_msg, **keywords)


def pytest_configure():
    np.testing.assert_allclose = _recording


def pytest_terminal_summary(terminalreporter):
    for (family, quantity), (difference, share) in sorted(_found.items()):
        terminalreporter.write_line(f"{family:12}{quantity:40}{difference:9.1e}{share:7.0%} of the tolerance")

"""Prints how far each family is from its original, for the table of docs/fidelity.md.

python -m pytest -p tests.distances -k reference
"""

import collections
import os

import numpy as np
import pytest

_assert_allclose = np.testing.assert_allclose
# By test folder and compared quantity: the largest difference, and the largest share of the tolerance.
_found = collections.defaultdict(lambda: [0.0, 0.0])


def _record(key, distances):
    _found[key] = np.fmax(_found[key], distances).tolist()


def _recording(actual, desired, rtol=1e-7, atol=0, err_msg="", **keywords):
    _assert_allclose(actual, desired, rtol, atol, err_msg=err_msg, **keywords)
    if "reference" in (test := os.environ["PYTEST_CURRENT_TEST"]):
        difference = np.abs(np.asarray(actual, np.float64) - desired)
        share = difference / np.maximum(atol + rtol * np.abs(desired), 1e-30)
        _record(
            f"{test.split('/')[1]:12}{err_msg.partition('/')[0]}",
            [x.max(initial=0) for x in (difference, share)],
        )


def pytest_configure():
    np.testing.assert_allclose = _recording


def pytest_sessionfinish(session):
    getattr(session.config, "workeroutput", {})["distances"] = dict(_found)


@pytest.hookimpl(optionalhook=True)
def pytest_testnodedown(node):
    for key, distances in node.workeroutput["distances"].items():
        _record(key, distances)


def pytest_terminal_summary(terminalreporter):
    for key, (difference, share) in sorted(_found.items()):
        terminalreporter.write_line(f"{key:52}{difference:9.1e}{share:7.0%} of the tolerance")

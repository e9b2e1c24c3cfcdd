"""Gives each test the same random draws in every run. `--draws N` picks others, to find a test that needs luck.

The commands draw from their own seeds. This is for the library's faces, which like the originals take NumPy's
global state, and fresh entropy in a graph that has no seed.
"""

import itertools
import zlib

import numpy as np
import pytest

from tf_gen.compat import tf

_seeds = itertools.count(1)


def pytest_addoption(parser):
    parser.addoption("--draws", type=int, default=0, help="which random draws the tests get")


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    global _seeds
    first = zlib.crc32(f"{item.nodeid} {item.config.getoption('draws')}".encode()) // 4
    _seeds = itertools.count(first)
    np.random.seed(first)


@pytest.fixture(scope="session", autouse=True)
def seeded_graphs():
    """No two graphs share a seed, so a trainer that forgot its own would still fail to repeat itself."""
    construct = tf.Graph.__init__

    def seeded(graph):
        construct(graph)
        graph.seed = next(_seeds)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tf.Graph, "__init__", seeded)
        yield

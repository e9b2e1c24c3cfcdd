import os

import pytest

from tests.legacy_support import flags, graph  # noqa: F401
from tf_gen.errors import NotFoundError
from tf_gen.metrics import dinov2


@pytest.fixture(scope="session")
def small_weights():
    """The real file of dinov2_small. The tests download nothing, and CI fetches it beforehand."""
    try:
        return dinov2.download("dinov2_small")
    except NotFoundError:
        refuse = pytest.fail if os.environ.get("TF_GEN_REQUIRE_DINOV2") else pytest.skip
        refuse("dinov2_small is not cached; `make dinov2` downloads it")

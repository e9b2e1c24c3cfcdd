from tests.legacy_support import flags, graph  # noqa: F401

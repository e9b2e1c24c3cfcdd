"""`MySession` and the one loop, with tracing, restoring and rollback."""

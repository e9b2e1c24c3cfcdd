"""The trainer, the base `Training`, how a run starts, and the hooks of its loop."""

"""The session, the one training loop and its hooks, checkpoints, and the run folder."""

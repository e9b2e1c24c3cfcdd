"""What training leaves on disk: the run folder, its lock, its catalogue and each checkpoint."""

"""One module per file format. Each has `find`, which names its files, and `read`."""

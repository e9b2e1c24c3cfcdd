"""One module per file format. Each has `read(files, options)`, which gives None if the format is absent."""

"""Every rule that gives data a meaning: its splits, classes, axes and range. Nothing here reads a file."""

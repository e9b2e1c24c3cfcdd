"""The rules that find a data set's splits, classes, axes and range. Nothing here reads a file."""

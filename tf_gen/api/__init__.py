"""Each job once, for Python and for the commands: train, load, evaluate, compare, score and the rest."""

"""Writes a model in the formats that other programs run without tf_gen."""

"""Faster forms of the plain layers. They compute the same values."""

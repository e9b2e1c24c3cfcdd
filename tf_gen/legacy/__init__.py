"""The originals' classes and functions, built on the library's networks, losses and loop."""

"""The base of a new model that a user defines by a network and a loss."""

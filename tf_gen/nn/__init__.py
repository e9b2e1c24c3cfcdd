"""Layers, norms and likelihoods: tensors in, tensors out."""

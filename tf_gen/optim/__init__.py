"""Optimizers, weight averages and gradients."""

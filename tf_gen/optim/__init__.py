"""Optimisers, weight averages and gradients."""

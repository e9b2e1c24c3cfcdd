"""Glow (Kingma and Dhariwal, NeurIPS 2018)."""

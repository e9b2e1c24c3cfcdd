"""Glow (Kingma and Dhariwal, NeurIPS 2018), and two Glows trained jointly on paired images."""

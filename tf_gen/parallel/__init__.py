"""Towers within a process, and the cluster of processes."""

"""Finds the crews at a path by reading its files. Nothing is run."""

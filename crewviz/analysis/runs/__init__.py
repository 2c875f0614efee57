"""Analyses of many runs of one crew: the typical run, the odd ones, and two sets side by side."""

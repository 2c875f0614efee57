"""Notebook displays for results: escaped, free of script, and at home on a light or a dark page."""

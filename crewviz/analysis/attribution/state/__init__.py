"""Finds the text that travelled between the kickoffs of a Flow."""

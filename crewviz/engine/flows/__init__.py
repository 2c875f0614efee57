"""Reads a live Flow: what it declares, what its steps' code names, and the text in its state."""

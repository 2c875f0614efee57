"""Turns a capture into a trace: which call served what, and where each word of it came from."""

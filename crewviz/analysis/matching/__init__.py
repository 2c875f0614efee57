"""Recognises one text in another, for reuse, the trial, Follow, leaks and a Flow's state."""

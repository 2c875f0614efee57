"""Runs as little of a project's Python as yields its crew."""

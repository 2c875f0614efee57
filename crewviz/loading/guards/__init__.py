"""Keeps a project's code from kicking off, connecting, asking or opening stores while it loads."""

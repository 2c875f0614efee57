"""Builds crews that are written as YAML or JSON, and reports their mistakes with line numbers."""

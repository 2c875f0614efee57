"""Crews written as YAML or JSON: built, and checked with line numbers."""

"""Stands in for the packages, models, tools and variables that this machine lacks."""

"""Notebooks as a static website."""

BUILDING = "CREWVIZ_SITE"
"""The environment variable that is set in a kernel whose outputs are for the site."""
PART = "application/vnd.crewviz.part+json"
"""The type of the output that a widget gives there."""

"""Frozen, plain records of a crew and its runs. Nothing here imports CrewAI."""

"""Reads, rehearses and records a live crew. With `loading`, it is the only code that touches CrewAI."""

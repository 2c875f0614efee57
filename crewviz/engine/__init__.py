"""The only place that touches CrewAI: read a crew, rehearse it, record it, load it from disk."""

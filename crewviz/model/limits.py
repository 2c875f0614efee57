"""The largest things that crewviz accepts. Each is far above real use."""

MAX_TASKS = 1_000
"""Tasks in one crew."""

MAX_ANSWER_CHARS = 20_000_000
"""Characters in one scripted answer."""

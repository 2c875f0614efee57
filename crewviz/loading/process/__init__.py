"""Opens a path in a process of its own, run by the project's interpreter.

`client` and `interpreter` run in the caller's process. `start`, `server` and `watchdog` run in the project's, which has
only the standard library and what CrewAI installs. They exchange the pickled `messages`.
"""

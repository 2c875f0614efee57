"""Does sandboxed work in another process: a `worker` run by the project's Python, or a `fork` of the caller.

`client`, `channel` and `interpreter` run in the caller's process. `bootstrap`, `line`, `work` and `watchdog` run in the
other, which may have only the standard library and what CrewAI installs. They exchange `messages` by one `codec`.
"""

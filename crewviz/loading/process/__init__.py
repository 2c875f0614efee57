"""Does sandboxed work in a child process: a `worker` run by the project's Python, or a `fork` of the caller.

`client`, `channel` and `interpreter` run in the caller's process. `bootstrap`, `child_channel`, `work` and `watchdog`
run in the child, which may have only the standard library and what CrewAI installs. They exchange `messages` by one
`codec`.
"""

"""Saves a notebook's variables and puts them back, so that no choice in an exercise sees another's edits.

This runs in the notebook's kernel.
"""

from __future__ import annotations

from pydantic import BaseModel

from crewviz.course.kernel import ipython_shell
from crewviz.engine.rehearsal.snapshot import Snapshot

_saved: list[Snapshot] = []


def save() -> None:
    """Save the variables, and the state of the collections, pydantic models and notebook's objects in them."""
    shell, snapshot = ipython_shell(), Snapshot()
    snapshot.keep_data([shell.user_ns])
    waiting = [value for name, value in shell.user_ns.items() if name not in shell.user_ns_hidden]
    seen: dict[int, object] = {}
    while waiting:
        if id(value := waiting.pop()) in seen:
            continue
        seen[id(value)] = value
        if isinstance(value, BaseModel) or type(value).__module__ == "__main__":
            snapshot.keep(value)
            waiting += getattr(value, "__dict__", {}).values()
        elif isinstance(value, list | tuple | set | dict):
            snapshot.keep_data([value])
            waiting += value.values() if isinstance(value, dict) else value
    _saved[:] = [snapshot]


def restore() -> None:
    """Put back what `save` saved."""
    _saved[0].restore()

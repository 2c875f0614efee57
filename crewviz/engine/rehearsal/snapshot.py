"""Saves the state of CrewAI's objects and puts it back. Rehearsals work in place: callbacks hold the originals."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import is_dataclass
from typing import Any

from pydantic import BaseModel

_PYDANTIC_STATE = ("__dict__", "__pydantic_private__", "__pydantic_extra__", "__pydantic_fields_set__")
_Container = list[Any] | dict[Any, Any] | set[Any]


class Snapshot:
    """Restores contents in place, so that a list which two objects share is still shared afterwards."""

    def __init__(self) -> None:
        self._saved: dict[int, tuple[_Container, _Container]] = {}
        self._attributes: dict[tuple[int, str], tuple[object, object]] = {}

    def keep(self, *objects: object) -> None:
        for kept in objects:
            for name in _PYDANTIC_STATE:
                state = getattr(kept, name, None)
                self._keep_contents(state)
                for value in list(state.values()) if isinstance(state, dict) else ():
                    self._keep_contents(value)

    def keep_data(self, parts: Iterable[object]) -> None:
        """Containers, models and dataclasses, each without what it holds."""
        for part in parts:
            self._keep_contents(part)
            if isinstance(part, BaseModel) or is_dataclass(type(part)):
                for name in _PYDANTIC_STATE:
                    self._keep_contents(getattr(part, name, None))

    def keep_attribute(self, holder: object, name: str) -> None:
        """For an object whose other state is the user's own, and may be in use elsewhere."""
        if hasattr(holder, name):
            self._attributes.setdefault((id(holder), name), (holder, getattr(holder, name)))

    def _keep_contents(self, container: object) -> None:
        if isinstance(container, list | dict | set) and id(container) not in self._saved:
            self._saved[id(container)] = container, container.copy()

    def restore(self) -> None:
        for (_, name), (holder, value) in self._attributes.items():
            setattr(holder, name, value)
        for container, contents in self._saved.values():
            if isinstance(container, list):
                container[:] = contents
            elif isinstance(container, set):
                container.intersection_update(contents)
                container.update(contents)
            else:
                # Never emptied on the way, since another thread may be reading.
                container.update(contents)
                for key in container.keys() - contents:
                    del container[key]

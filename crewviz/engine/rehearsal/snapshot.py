"""Saves the state of CrewAI's objects and puts it back. Rehearsals work in place: callbacks hold the originals."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import is_dataclass
from typing import Any

from pydantic import BaseModel

_PYDANTIC_STATE = ("__dict__", "__pydantic_private__", "__pydantic_extra__", "__pydantic_fields_set__")
_Container = list[Any] | dict[Any, Any] | set[Any]


class Snapshot:
    """The saved state of some objects. It is restored in place, so a list that two objects share stays shared."""

    def __init__(self) -> None:
        self._saved: dict[int, tuple[_Container, _Container]] = {}
        self._attributes: dict[tuple[int, str], tuple[object, object]] = {}

    def keep(self, *objects: object) -> None:
        """Save each object's attributes, and the contents of the lists, dicts and sets that they hold directly."""
        for kept in objects:
            for name in _PYDANTIC_STATE:
                state = getattr(kept, name, None)
                self._keep_contents(state)
                for value in list(state.values()) if isinstance(state, dict) else ():
                    self._keep_contents(value)

    def keep_data(self, parts: Iterable[object]) -> None:
        """Save the top level of each of these containers, pydantic models and dataclasses."""
        for part in parts:
            self._keep_contents(part)
            if isinstance(part, BaseModel) or is_dataclass(type(part)):
                for name in _PYDANTIC_STATE:
                    self._keep_contents(getattr(part, name, None))

    def keep_attribute(self, holder: object, name: str) -> None:
        """Save one attribute of an object whose other state is the user's own, and may be in use elsewhere."""
        if hasattr(holder, name):
            self._attributes.setdefault((id(holder), name), (holder, getattr(holder, name)))

    def _keep_contents(self, container: object) -> None:
        """Save a shallow copy of a list, dict or set, unless one is saved already."""
        if isinstance(container, list | dict | set) and id(container) not in self._saved:
            self._saved[id(container)] = container, container.copy()

    def restore(self) -> None:
        """Put everything back as it was when it was first saved."""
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

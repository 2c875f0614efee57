"""Checks the options that steer a rehearsal of a Flow."""

from __future__ import annotations

import enum
from collections.abc import Mapping

from crewviz.model.errors import InputError

# CrewAI itself gives up on a step after this many.
_MOST_VISITS = 100


def read_routes(routes: object) -> dict[str, tuple[str, ...]]:
    example = "{'review': ['revise', 'publish']}"
    if not isinstance(routes, Mapping | None):
        raise InputError(f"routes must be a dict such as {example}, not {type(routes).__name__}.")
    read = {}
    for router, given in (routes or {}).items():
        labels = given if isinstance(given, list | tuple) else [given]
        labels = [label.value if isinstance(label, enum.Enum) else label for label in labels]
        name = getattr(router, "__name__", router)
        if not (isinstance(name, str) and labels and all(isinstance(label, str) for label in labels)):
            raise InputError(
                f"routes has {router!r:.60}: {given!r:.60}. Give a router's name with a label, or with a label for "
                f"each visit, as in {example}."
            )
        read[str(name)] = tuple(map(str, labels))
    return read


def read_max_visits(visits: object) -> int:
    if isinstance(visits, bool) or not isinstance(visits, int) or not 1 <= visits <= _MOST_VISITS:
        raise InputError(f"max_visits is {visits!r:.60}. Give a whole number from 1 to {_MOST_VISITS}.")
    return visits

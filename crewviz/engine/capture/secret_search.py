"""Finds the secrets in a crew's settings and in the environment, so that attribution can hide them."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache

from crewai import Crew

from crewviz.analysis.secret_rules import secrets_among
from crewviz.engine.crews import agents_of

_SETTINGS = ("llm", "manager_llm", "planning_llm", "function_calling_llm", "embedder", "memory", "tools", "mcps")


def settings_of(crew: Crew) -> Iterator[object]:
    """Yield the models, embedders, memories, tools and MCP servers of a crew, its agents and its tasks."""
    for holder in (crew, *agents_of(crew), *crew.tasks):
        for setting in filter(None, map(vars(holder).get, _SETTINGS)):
            yield from setting if isinstance(setting, list) else [setting]


def secrets_of(holders: Iterable[object]) -> tuple[str, ...]:
    """Return the distinct secrets among these objects' attributes, or these mappings' values."""
    distinct = {id(holder): holder for holder in holders}.values()
    return tuple({key: None for holder in distinct for key in secrets_among(_named_values(holder))})


def secrets_in_environment() -> tuple[str, ...]:
    # Decoding the environment takes longer than all else that a short recording does, and it seldom changes.
    return _search_environment(tuple(getattr(os.environ, "_data", os.environ).items()))


@lru_cache(maxsize=1)
def _search_environment(undecoded: object) -> tuple[str, ...]:
    """Search the environment for secrets. `undecoded` serves only as the cache key."""
    return secrets_of([os.environ])


def _named_values(holder: object) -> Mapping[str, object]:
    """Return a mapping's items or an object's attributes, with pydantic's secret values unwrapped."""
    values = holder if isinstance(holder, Mapping) else getattr(holder, "__dict__", {})
    return {
        name: value.get_secret_value() if hasattr(type(value), "get_secret_value") else value
        for name, value in list(values.items())
        if value is not None
    }

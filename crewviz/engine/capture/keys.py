"""Finds the keys that a crew holds, so that attribution can hide them."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache

from crewai import Crew

from crewviz.analysis.secret_rules import keys_among
from crewviz.engine.crews import agents_of

_SETTINGS = ("llm", "manager_llm", "planning_llm", "function_calling_llm", "embedder", "memory", "tools", "mcps")


def settings_of(crew: Crew) -> Iterator[object]:
    """Its models, embedders, memories, tools and servers."""
    for holder in (crew, *agents_of(crew), *crew.tasks):
        for setting in filter(None, map(vars(holder).get, _SETTINGS)):
            yield from setting if isinstance(setting, list) else [setting]


def keys_of(holders: Iterable[object]) -> tuple[str, ...]:
    distinct = {id(holder): holder for holder in holders}.values()
    return tuple({key: None for holder in distinct for key in keys_among(_named_values(holder))})


def keys_in_environment() -> tuple[str, ...]:
    # Decoding the environment takes longer than all else that a short recording does, and it seldom changes.
    return _keys_in_environment(tuple(getattr(os.environ, "_data", os.environ).items()))


@lru_cache(maxsize=1)
def _keys_in_environment(undecoded: object) -> tuple[str, ...]:
    return keys_of([os.environ])


def _named_values(holder: object) -> Mapping[str, object]:
    values = holder if isinstance(holder, Mapping) else getattr(holder, "__dict__", {})
    return {
        name: value.get_secret_value() if hasattr(type(value), "get_secret_value") else value
        for name, value in list(values.items())
        if value is not None
    }

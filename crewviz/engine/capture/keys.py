"""Finds the keys that a crew holds, so that attribution can hide them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping

from crewai import Crew

from crewviz.analysis.secrets import keys_among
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


def _named_values(holder: object) -> Mapping[str, object]:
    values = holder if isinstance(holder, Mapping) else getattr(holder, "__dict__", {})
    return {
        name: value.get_secret_value() if hasattr(type(value), "get_secret_value") else value
        for name, value in list(values.items())
        if value is not None
    }

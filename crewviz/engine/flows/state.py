"""The text in a Flow's state, and in the values that its steps pass on."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from pydantic import BaseModel

from crewviz.engine import compat
from crewviz.engine.flows.step_code import constants_of
from crewviz.engine.plain_values import plain
from crewviz.model.flow import FlowOutline

_PARTS_OF_AN_OUTPUT = ("raw", "pydantic", "json_dict", "tasks_output")


def fields_of(state: Any) -> dict[str, Any]:
    """Return a Flow's state, whether a dict or a pydantic model, as a dict without its `id`."""
    fields = dict(state) if isinstance(state, Mapping) else {**vars(state), **(state.__pydantic_extra__ or {})}
    return {str(name): value for name, value in fields.items() if name != "id"}


def plain_fields_of(state: Any) -> dict[str, Any]:
    """Return the fields of a state that a person could type as an input: texts, numbers, and lists or dicts of them."""
    typed = (str, int, float, list, dict, type(None))
    fields = fields_of(state).items()
    return {name: plain(value) for name, value in fields if all(isinstance(part, typed) for part in parts_of(value))}


def parts_of(value: object) -> Iterator[Any]:
    """Yield a value and all the data nested in it, each object once. Agents, clients and the like are not opened."""
    waiting, seen = [value], set()
    while waiting:
        value = waiting.pop()
        if id(value) not in seen:
            seen.add(id(value))
            yield value
            waiting += reversed(_contents(value))


def _contents(value: Any) -> list[Any]:
    """Return the values that a container, pydantic model or dataclass holds directly."""
    if isinstance(value, dict):
        return list(value.values())
    if isinstance(value, list | tuple | set | frozenset):
        return list(value)
    if isinstance(value, BaseModel):
        own = vars(value)
        if "raw" in own and type(value).__module__.startswith("crewai."):
            return [own.get(name) for name in _PARTS_OF_AN_OUTPUT]
        is_machinery = any(hasattr(type(value), name) for name in ("kickoff", "call", "run", "recall", "prompt"))
        return [] if is_machinery else [*own.values(), value.__pydantic_extra__]
    if dataclasses.is_dataclass(type(value)):
        return [getattr(value, field.name, None) for field in dataclasses.fields(value)]
    return []


def texts_in(value: object) -> list[str]:
    """Return every non-empty string in a value, at any depth."""
    return [part for part in parts_of(value) if isinstance(part, str) and part]


def leftover_texts(flow: Any, outline: FlowOutline, inputs: object) -> dict[str, list[str]]:
    """Return, by state field, the text that an earlier kickoff's steps wrote and that these inputs do not replace."""
    given = inputs if isinstance(inputs, Mapping) else {}
    # An id asks for a saved state to be carried on with.
    if not compat.FLOW_RUN_COUNTS.of(flow) or "id" in given:
        return {}
    fresh: dict[str, Any] = {}
    with suppress(Exception):  # the user's own default factories run here
        fresh = fields_of(compat.NEW_FLOW_STATE.of(flow)())
    constants = set(constants_of(type(flow), [step.name for step in outline.steps]))
    written = {field for step in outline.steps for field in step.writes}
    any_may_be = any(step.reads_any for step in outline.steps)
    found = {}
    for field, value in fields_of(compat.FLOW_STATE.of(flow)).items():
        if field not in given and (field in written or any_may_be):
            # A class's `initial_state` dict shares its lists with every state that is made from it.
            at_first = (
                constants
                if fresh.get(field) is value and not isinstance(value, str)
                else constants.union(texts_in(fresh.get(field)))
            )
            found[field] = [text for text in texts_in(value) if text not in at_first]
    return {field: texts for field, texts in found.items() if texts}

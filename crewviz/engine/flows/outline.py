"""Reads what a Flow declares. Nothing is run, and a class is not constructed."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice, product
from typing import Any

from crewai import Flow

from crewviz.analysis import versions
from crewviz.analysis.wording import error_text
from crewviz.engine import compat
from crewviz.engine.crewai_version import require_crewai
from crewviz.engine.flows.step_code import read_code
from crewviz.model.errors import InputError
from crewviz.model.flow import FlowOutline, StepOutline

_NAMED_IN_AN_EXPRESSION = re.compile(r"""\b(state|outputs)\b(?:(?:\.get\(|\[)\\?['"](\w+)|\.(\w+))?""")
_MOST_GROUPS = 256


def is_users_flow(flow: object) -> bool:
    """Return whether a Flow object is the user's, and not one of CrewAI's own.

    Every agent's executor is a Flow too, and so are parts of memory.
    """
    kind = type(flow)
    return kind is Flow or not (kind.__module__.startswith("crewai.") or compat.IS_INTERNAL_FLOW.of(kind))


def is_flow(source: object) -> bool:
    """Return whether the source is a Flow: an instance, a class or a `FlowDefinition`."""
    return isinstance(source, Flow | compat.DEFINITION_CLASS.get(Flow)) or (
        isinstance(source, type) and issubclass(source, Flow)
    )


def as_instance(flow: Any) -> Any:
    """Return a Flow object, constructing it from a class or a definition. Raises `InputError` if that fails."""
    if isinstance(flow, Flow):
        return flow
    try:
        return flow() if isinstance(flow, type) else Flow.from_declaration(contents=flow)
    except Exception as error:
        raise InputError(
            f"Constructing the Flow {read_flow_outline(flow).name} failed with {error_text(error)}\n"
            "Construct it yourself and pass the object, or the project's path so that what is missing is stood in for."
        ) from error


def read_flow_outline(flow: Any) -> FlowOutline:
    """Return the outline of a Flow's steps, from an instance, a class or a `FlowDefinition`."""
    require_crewai(versions.FLOWS, "Following a whole Flow")
    kind = flow if isinstance(flow, type) else type(flow)
    if not issubclass(kind, Flow):
        definition, kind = flow, Flow
    elif not compat.DEFINE_FLOW:
        own_name = getattr(flow, "name", None)
        steps = [read_code(step, kind) for step in _from_older_tables(kind)]
        return _outline(own_name if isinstance(own_name, str) else kind.__name__, steps)
    else:
        own = None if flow is kind else compat.FLOW_DEFINITION.of(flow)
        definition = own or compat.DEFINE_FLOW.of(kind)()
    declared = {_from_definition(name, method): method for name, method in definition.methods.items()}
    steps = [
        read_code(step, kind)
        if callable(getattr(kind, step.name, None)) and kind is not Flow
        else _read_action(step, method.do)
        for step, method in declared.items()
    ]
    return _outline(str(definition.name), steps)


def _outline(name: str, steps: list[StepOutline]) -> FlowOutline:
    """Return a Flow's outline. Of the methods that each step calls, only the other steps are kept."""
    names = {step.name for step in steps}
    return FlowOutline(
        name, tuple(replace(step, calls_steps=tuple(sorted(names.intersection(step.calls_steps)))) for step in steps)
    )


def _from_definition(name: str, method: Any) -> StepOutline:
    """Return a step's outline from its entry in a `FlowDefinition`."""
    conditions = [each for each in (method.listen, method.start) if isinstance(each, str | dict)]
    feedback = method.human_feedback
    return StepOutline(
        name=str(name),
        is_start=method.start is True,
        triggers=tuple(dict.fromkeys(_triggers(conditions))),
        needs_all=any(map(_needs_all, conditions)),
        trigger_groups=_groups(conditions) if any(map(_needs_all, conditions)) else (),
        is_router=bool(method.router),
        labels=tuple(map(str, method.emit or (feedback and feedback.emit) or ())),
        asks_a_person=feedback is not None,
    )


def _from_older_tables(kind: type) -> Iterator[StepOutline]:
    """Yield each step's outline from the tables of starts, listeners and routers on an older CrewAI's Flow class."""
    starts, listeners, routers = (name.of(kind) for name in compat.OLD_FLOW_TABLES)
    for name in dict.fromkeys([*starts, *listeners]):
        condition = listeners.get(name, ("OR", []))
        if isinstance(condition, tuple):
            condition = {"type": condition[0], "conditions": condition[1]}
        feedback = compat.OLD_FEEDBACK.of(getattr(kind, name))
        yield StepOutline(
            name=str(name),
            is_start=name in starts,
            triggers=tuple(dict.fromkeys(_triggers(condition))),
            needs_all=_needs_all(condition),
            trigger_groups=_groups(condition) if _needs_all(condition) else (),
            is_router=name in routers,
            labels=tuple((feedback and feedback.emit) or ()),
            asks_a_person=feedback is not None,
        )


def _branches(condition: Any) -> list[Any]:
    """Return the operands of an `and_` or `or_` condition, or an empty list for a single trigger."""
    if isinstance(condition, dict):
        return [branch for value in condition.values() if isinstance(value, list | tuple) for branch in value]
    return list(condition) if isinstance(condition, list) else []


def _triggers(condition: Any) -> Iterator[str]:
    """Yield every step name and route label in a condition, at any depth."""
    if isinstance(condition, str):
        yield str.__str__(condition)
    for branch in _branches(condition):
        yield from _triggers(branch)


def _needs_all(condition: Any) -> bool:
    """Return whether any part of a condition joins several triggers with `and_`."""
    return any(len(group) > 1 for group in _groups(condition))


def _groups(condition: Any) -> tuple[tuple[str, ...], ...]:
    """Return the groups of triggers of which any one, once whole, meets a condition."""
    if isinstance(condition, str):
        return ((str.__str__(condition),),)
    branches = [_groups(branch) for branch in _branches(condition)]
    if isinstance(condition, dict) and branches and ("and" in condition or condition.get("type") == "AND"):
        return tuple(sum(parts, ()) for parts in islice(product(*branches), _MOST_GROUPS))
    return tuple(group for groups in branches for group in groups)


def _read_action(step: StepOutline, action: Any) -> StepOutline:
    """Return a declarative step's outline with what its action reads filled in.

    Such a step names what it reads in its expressions, as `state.topic` or `outputs.draft`.
    """
    named = _NAMED_IN_AN_EXPRESSION.findall(text := repr(action.model_dump()))
    reads = (f"outputs.{key or name}" if root == "outputs" else key or name for root, key, name in named if key or name)
    return replace(
        step,
        has_other_labels=step.is_router and not step.labels,
        argument="input" if action.call in ("code", "script") else None,
        reads=tuple(dict.fromkeys(reads)),
        reads_any="'call': 'code'" in text or ("state", "", "") in named,
        may_fan_out=action.call == "each",
    )

"""Generated crews, and what the real CrewAI tells each of their tasks."""

from __future__ import annotations

import random
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any

from crewviz.api.verbs import record
from crewviz.course.workspace import start

if TYPE_CHECKING:
    from crewai import Task

CREWS = 24
INPUTS = {"town": "Whitby", "days": 3, "meeting_point": "the pier"}
_VERBS = ("scout", "map", "price", "draft", "review", "print")
_OBJECTS = (
    "the trip.",
    "the trip to {town}.",
    "{days} days in {town}.",
    "the walk from {town} back to {town}.",
    "the start at {meeting_point}.",
    'the trip to {town}, as {"stops": 2}.',
    "the trip, leaving {} and { town } alone.",
)


@dataclass(frozen=True)
class Step:
    """One generated task."""

    name: str
    description: str
    context: tuple[int, ...] | None
    unset: bool
    is_async: bool


@dataclass(frozen=True)
class Told:
    description: str
    context: str
    sources: tuple[int, ...]


@dataclass(frozen=True)
class Case:
    number: int
    steps: tuple[Step, ...]
    told: tuple[Told, ...]


def policy(description: str, context: str) -> str:
    """Stands in for the model. Its answer depends on all that it was told, so a mistake shows downstream too."""
    return f"<{description.split(' ')[0].lower()} read {len(description) + len(context)} characters>"


def cases() -> Iterator[Case]:
    """Small and plain crews come first, so that the first difference is the easiest to understand."""
    return map(_case, range(1, CREWS + 1))


def tasks_of(steps: tuple[Step, ...], llm: Any = None) -> list[Task]:
    from crewai import Agent, Task

    tasks: list[Task] = []
    for step in steps:
        listed = None if step.context is None else [tasks[position] for position in step.context]
        options: dict[str, Any] = {} if step.unset else {"context": listed}
        if llm is not None:
            options["agent"] = Agent(role=step.name, goal="Plan a trip", backstory="A guide.", llm=llm)
        options |= {"name": step.name, "description": step.description, "async_execution": step.is_async}
        tasks.append(Task(expected_output="A note", **options))
    return tasks


@cache
def _case(number: int) -> Case:
    start()
    from crewai import Crew

    from crewviz.engine.rehearsal.scripting.scripted_llm import ScriptedLLM

    steps = _steps(number)
    tasks = tasks_of(steps, ScriptedLLM(lambda task, _: policy(task.description, task.prompt_context or "")))
    run = record(Crew(agents=[task.agent for task in tasks if task.agent], tasks=tasks), INPUTS)
    told = []
    for position, task in enumerate(tasks):
        edges = sorted(run.graph.in_edges(position, data=True), key=lambda edge: edge[2]["order"])
        told.append(Told(task.description, task.prompt_context or "", tuple(int(edge[0]) for edge in edges)))
    return Case(number, steps, tuple(told))


def _steps(number: int) -> tuple[Step, ...]:
    chance = random.Random(number)
    size = min(3 + number // 7, len(_VERBS))
    modes = ["unset"] if number == 1 else ["unset", "unset", "list", "list", "none", "empty"]
    steps: list[Step] = []
    for position, verb in enumerate(_VERBS[:size]):
        # CrewAI refuses an async task that lists another of its own batch, and a crew that ends with several.
        is_async = number > 8 and 0 < position < size - 1 and chance.random() < 0.45
        ready = position
        while is_async and steps[ready - 1].is_async:
            ready -= 1
        mode = chance.choice(modes)
        context: tuple[int, ...] | None = () if mode == "empty" else None
        if mode == "list" and ready:
            context = tuple(chance.choices(range(ready), k=chance.randint(1, min(ready, 3))))
        text = chance.choice(_OBJECTS[: 2 + number])
        steps.append(Step(verb, f"{verb.title()} {text}", context, mode == "unset", is_async))
    return tuple(steps)

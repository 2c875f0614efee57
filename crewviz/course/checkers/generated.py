"""Random crews for the engine exercises, with what the real CrewAI tells each of their tasks."""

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
class TaskSpec:
    """The settings of one generated task. `context` holds positions of earlier tasks."""

    name: str
    description: str
    context: tuple[int, ...] | None
    unset: bool
    is_async: bool


@dataclass(frozen=True)
class TaskPrompt:
    """What CrewAI gave one task: its filled description, its context text, and the positions of that text's sources."""

    description: str
    context: str
    sources: tuple[int, ...]


@dataclass(frozen=True)
class GeneratedCrew:
    """A random crew's tasks, and what each was told in a real kickoff."""

    number: int
    specs: tuple[TaskSpec, ...]
    prompts: tuple[TaskPrompt, ...]


def policy(description: str, context: str) -> str:
    """Return a task's answer, in place of a model.

    The answer depends on all that the task was told, so a mistake also shows in later tasks.
    """
    return f"<{description.split(' ')[0].lower()} read {len(description) + len(context)} characters>"


def generated_crews() -> Iterator[GeneratedCrew]:
    """Yield the generated crews, smallest first, so that the first difference is the easiest to understand."""
    return map(_generate_crew, range(1, CREWS + 1))


def build_tasks(specs: tuple[TaskSpec, ...], llm: Any = None) -> list[Task]:
    """Build CrewAI tasks from their settings. With `llm`, each task also gets an agent that uses that model."""
    from crewai import Agent, Task

    tasks: list[Task] = []
    for spec in specs:
        listed = None if spec.context is None else [tasks[position] for position in spec.context]
        options: dict[str, Any] = {} if spec.unset else {"context": listed}
        if llm is not None:
            options["agent"] = Agent(role=spec.name, goal="Plan a trip", backstory="A guide.", llm=llm)
        options |= {"name": spec.name, "description": spec.description, "async_execution": spec.is_async}
        tasks.append(Task(expected_output="A note", **options))
    return tasks


@cache
def _generate_crew(number: int) -> GeneratedCrew:
    """Generate the crew with this number, kick it off offline, and note what each task was told."""
    start()
    from crewai import Crew

    from crewviz.engine.rehearsal.scripting.scripted_llm import ScriptedLLM

    specs = _random_specs(number)
    tasks = build_tasks(specs, ScriptedLLM(lambda task, _: policy(task.description, task.prompt_context or "")))
    run = record(Crew(agents=[task.agent for task in tasks if task.agent], tasks=tasks), INPUTS)
    told = []
    for position, task in enumerate(tasks):
        edges = sorted(run.graph.in_edges(position, data=True), key=lambda edge: edge[2]["order"])
        told.append(TaskPrompt(task.description, task.prompt_context or "", tuple(int(edge[0]) for edge in edges)))
    return GeneratedCrew(number, specs, tuple(told))


def _random_specs(number: int) -> tuple[TaskSpec, ...]:
    """Return random task settings, seeded by `number`. Higher numbers give larger crews with more features."""
    chance = random.Random(number)
    size = min(3 + number // 7, len(_VERBS))
    modes = ["unset"] if number == 1 else ["unset", "unset", "list", "list", "none", "empty"]
    specs: list[TaskSpec] = []
    for position, verb in enumerate(_VERBS[:size]):
        # CrewAI refuses an async task that lists another of its own batch, and a crew that ends with several.
        is_async = number > 8 and 0 < position < size - 1 and chance.random() < 0.45
        ready = position
        while is_async and specs[ready - 1].is_async:
            ready -= 1
        mode = chance.choice(modes)
        context: tuple[int, ...] | None = () if mode == "empty" else None
        if mode == "list" and ready:
            context = tuple(chance.choices(range(ready), k=chance.randint(1, min(ready, 3))))
        text = chance.choice(_OBJECTS[: 2 + number])
        specs.append(TaskSpec(verb, f"{verb.title()} {text}", context, mode == "unset", is_async))
    return tuple(specs)

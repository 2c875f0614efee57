"""A span, and the parts of a run that it can stand for. Every source is read into these records."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

from crewviz.model.calls import Usage
from crewviz.model.capture import Message
from crewviz.model.price import Embeddings
from crewviz.model.trace import Gap


@dataclass(frozen=True, slots=True)
class Agent:
    """What a span says of an agent. Its texts may still hold placeholders."""

    role: str
    goal: str = ""
    backstory: str = ""
    tools: tuple[str, ...] = ()
    model: str = ""
    max_iter: int | None = None


@dataclass(frozen=True, slots=True)
class Task:
    """What one span says of a task, or of an agent's attempt at one. An empty or None field is unknown."""

    id: str = ""
    key: str = ""
    """CrewAI's hash of the description and the expected output, as they were before inputs were filled in."""
    name: str = ""
    description: str = ""
    expected_output: str = ""
    agent: Agent | None = None
    tools: tuple[str, ...] = ()
    is_async: bool | None = None
    context: tuple[str, ...] | Literal["not listed", "unset"] | None = None
    """The descriptions of the tasks that it lists. "not listed" may be unset, or `None`."""
    output: str | None = None
    """The text that it passed on."""
    printed: str | None = None
    """Its answer as Python prints it, which for an output model is not what later tasks get."""
    output_format: str = ""
    conversation: tuple[Message, ...] = ()
    """The messages that CrewAI keeps with the task's output."""


@dataclass(frozen=True, slots=True)
class Crew:
    """A kickoff of a crew."""

    name: str
    inputs: dict[str, Any] = field(default_factory=dict)
    is_managed: bool | None = None
    agents: tuple[Agent, ...] = ()
    declared: tuple[Task, ...] = ()
    """Its tasks as they were written, in order."""
    results: tuple[Task, ...] = ()
    """Its tasks as they ended, in order."""
    task_count: int | None = None
    lacks: tuple[Gap, ...] = ()


@dataclass(frozen=True, slots=True)
class Flow:
    """A kickoff of a Flow."""

    name: str
    inputs: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Step:
    """A visit to a step of a Flow."""

    name: str
    is_router: bool | None = None
    argument: Any = None
    result: Any = None
    state: dict[str, Any] | None = None
    """The Flow's state after the step."""


@dataclass(frozen=True, slots=True)
class Exchange:
    """A request to a model and its reply. It has no messages if the tracer left them out."""

    model: str
    provider: str = ""
    messages: tuple[Message, ...] = ()
    reply: Message | None = None
    usage: Usage | None = None
    tools: tuple[tuple[str, str], ...] = ()
    response_schema: str = ""
    cache_breakpoints: tuple[int, ...] = ()
    service_tier: str | None = None
    is_whole_request: bool = False
    """Whether the tracer kept the request's body, so that a schema which is absent was not sent."""
    is_cut: bool = False


@dataclass(frozen=True, slots=True)
class Tool:
    """A use of a tool."""

    result: str = ""


@dataclass(frozen=True, slots=True)
class Damaged:
    """A span that cannot be read. The run that it belongs to is not opened."""

    reason: str


CUT = Damaged("the file is cut short in the middle of it")
Part = Crew | Flow | Step | Task | Exchange | Tool | Embeddings | Damaged


@dataclass(frozen=True, slots=True)
class Convention:
    """A tracer's way of describing a run, with the remedies for a trace that has no prompts."""

    name: str
    to_trace_calls: str
    to_keep_messages: str


@dataclass(eq=False, slots=True)
class Span:
    """One span. `part` is None for one that says nothing of a crew, such as another service's."""

    trace: str
    id: str
    parent: str = ""
    start: float = 0
    """In seconds since 1970, as is `end`."""
    end: float = 0
    error: str | None = None
    part: Part | None = None
    convention: Convention | None = None
    crewai_version: str = ""
    file: str = ""
    children: list[Span] = field(default_factory=list)
    """In starting order."""

    def walk(self) -> Iterator[Span]:
        """Yield the span and every span below it, each before its children."""
        waiting = [self]
        while waiting:
            yield (span := waiting.pop())
            waiting += reversed(span.children)

    def nearest(self, *kinds: type) -> Iterator[Span]:
        """Yield the spans below this one that stand for one of these kinds, without looking inside those."""
        waiting = self.children[::-1]
        while waiting:
            if isinstance((span := waiting.pop()).part, kinds):
                yield span
            else:
                waiting += reversed(span.children)

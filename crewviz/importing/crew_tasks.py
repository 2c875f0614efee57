"""Works out a crew's tasks from its spans: which calls each made, their order, and their texts as written."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, fields, replace
from itertools import combinations
from typing import Any, NamedTuple

from crewviz.importing.messages import reply_text
from crewviz.importing.prompts import CREWAIS_AGENTS, Prompt, Statement, read_prompt
from crewviz.importing.spans import Agent, Crew, Exchange, Span, Task, Tool
from crewviz.model.limits import MAX_TASKS
from crewviz.model.run_file.codec import require_at_most

PLACEHOLDER = re.compile(r"\{([A-Za-z_][\w-]*)\}", re.ASCII)
_MOST_INPUTS_TRIED = 6
_UNKNOWN = Task()


class Request(NamedTuple):
    """A call to a model, with what its own text says of it."""

    span: Span
    exchange: Exchange
    prompt: Prompt
    is_in_a_tool: bool

    @property
    def is_own_work(self) -> bool:
        """Whether it can be the work of the task's own agent on the task itself."""
        prompt = self.prompt
        is_delegated = prompt.statement is not None and prompt.statement.is_for_a_coworker
        return not (prompt.activity or self.is_in_a_tool or is_delegated) and prompt.agent is not None

    @property
    def reply(self) -> str:
        return reply_text(self.exchange.reply)


@dataclass(eq=False)
class CrewTask:
    """One task of a crew, with everything that the trace says of it. One that has no span did not run."""

    known: Task
    spans: list[Span] = field(default_factory=list)
    requests: list[Request] = field(default_factory=list)
    written: Task | None = None
    """The task as the crew's span lists it, before inputs are filled in."""

    @property
    def own_work(self) -> list[Request]:
        return [request for request in self.requests if request.is_own_work]

    @property
    def statement(self) -> Statement | None:
        """What its first prompt says."""
        return next((each.prompt.statement for each in self.own_work if each.prompt.statement), None)

    @property
    def description(self) -> str:
        """Its description, with inputs filled in if it ran."""
        return self.known.description or (self.statement or self.written or self.known).description

    @property
    def error(self) -> str | None:
        return self.spans[-1].error if self.spans else None


def requests_under(span: Span, agents: Sequence[Agent], description: str = "") -> list[Request]:
    """Return the calls at or below a span, in order. Of a call that only wraps another, the inner one counts."""
    in_tools = {inner for tool in span.nearest(Tool) for inner in tool.walk()}
    calls = [
        (each, each.part)
        for each in span.walk()
        if isinstance(each.part, Exchange) and each.part.messages and not any(each.nearest(Exchange))
    ]
    return [
        Request(each, exchange, read_prompt(exchange.messages, agents, description), each in in_tools)
        for each, exchange in sorted(calls, key=lambda call: call[0].start)
    ]


def agents_under(span: Span) -> list[Agent]:
    """Return the distinct agents that the spans at or below this one describe."""
    described = (each.part.agent for each in span.walk() if isinstance(each.part, Task))
    return list(dict.fromkeys(filter(None, described)))


def read_tasks(span: Span, crew: Crew) -> tuple[list[CrewTask], list[Request]]:
    """Return a crew's tasks in order, and the calls that belong to none of them."""
    listed = [replace(agent, **_filled_texts(agent, crew.inputs)) for agent in crew.agents]
    tasks: list[CrewTask] = []
    crew_calls: list[Request] = []
    for top in sorted(span.nearest(Task, Exchange), key=lambda each: each.start):
        # A task's span holds its agent's, which may say more of it. An agent's span holds only coworkers'.
        inner = next(top.nearest(Task), top) if isinstance(top.part, Task) and top.part.id else top
        known = _merged([top.part, inner.part if isinstance(inner.part, Task) and _is_same_task(top, inner) else None])
        task = CrewTask(known, [top], requests_under(top, [*agents_under(top), *listed], known.description))
        is_crewais = known.agent is not None and known.agent.role in CREWAIS_AGENTS
        if is_crewais or not isinstance(top.part, Task) or _is_planners(task):
            for request in task.requests:
                (owner.requests if (owner := _concerned(request, tasks)) else crew_calls).append(request)
        elif earlier := _attempted_before(task, tasks):
            earlier.spans.append(top)
            earlier.requests += task.requests
            earlier.known = _merged([task.known, earlier.known])
        else:
            tasks.append(task)
            require_at_most(len(tasks), MAX_TASKS, "tasks in one crew")
    require_at_most(len(crew.declared), MAX_TASKS, "tasks in one crew")
    return _in_declared_order(tasks, crew), crew_calls


def _is_same_task(outer: Span, inner: Span) -> bool:
    """Return whether a span inside a task's is an attempt at that task, and not a coworker's or a guardrail's work."""
    assert isinstance(outer.part, Task) and isinstance(inner.part, Task)
    return inner.part.id == outer.part.id or not (inner.part.id or outer.part.agent)


def _merged(parts: Sequence[object]) -> Task:
    """Return what these spans say of one task together. The earliest that knows a field has its way."""
    tasks = [part for part in parts if isinstance(part, Task)]
    values: dict[str, Any] = {}
    for name in (each.name for each in fields(Task)):
        said = [value for task in tasks if (value := getattr(task, name)) != getattr(_UNKNOWN, name)]
        values |= {name: said[0]} if said else {}
    return Task(**values)


def _is_planners(task: CrewTask) -> bool:
    """Return whether this is the task that CrewAI makes up to plan the crew's work."""
    return any(request.prompt.activity == "planning" and request.prompt.agent for request in task.requests)


def _concerned(request: Request, tasks: Sequence[CrewTask]) -> CrewTask | None:
    """Return the task that a call outside every task's span is about: the latest that it states, or quotes."""
    if request.prompt.activity in (None, "planning"):
        stated = request.prompt.statement and request.prompt.statement.description
        return next((task for task in reversed(tasks) if stated and task.description == stated), None)
    text = "".join(message.text[0] for message in request.exchange.messages)
    quoted = (task for task in reversed(tasks) if any(each.reply and each.reply in text for each in task.own_work[-1:]))
    return next(quoted, tasks[-1] if tasks else None)


def _attempted_before(attempt: CrewTask, tasks: Sequence[CrewTask]) -> CrewTask | None:
    """Return the task of which this span is a further attempt. Some tracers give such a task no span of its own."""
    is_retry = attempt.statement is not None and attempt.statement.rejection is not None
    for task in reversed(tasks):
        if (is_retry or task.error) and (task.known.id, task.description) == (attempt.known.id, attempt.description):
            return task
    return None


def _in_declared_order(ran: list[CrewTask], crew: Crew) -> list[CrewTask]:
    """Match the tasks that ran to those that the crew's span lists, and add those that did not run."""
    unmatched, tasks = list(ran), []
    results = crew.results if len(crew.results) == len(crew.declared) else [_UNKNOWN] * len(crew.declared)
    ids = {task.id for task in crew.declared if task.id}
    for written, result in zip(crew.declared, results, strict=True):
        by_id = (each for each in unmatched if written.id and each.known.id == written.id)
        by_text = (each for each in unmatched if each.known.id not in ids and _fits(each, written, crew))
        task = next(by_id, None) or next(by_text, None)
        if task is not None:
            unmatched.remove(task)
        task = task or CrewTask(_UNKNOWN)
        task.known, task.written = _merged([task.known, result]), written
        tasks.append(task)
    # If some task fits none, the order in which they began is the better guide.
    return ran if unmatched else tasks


def _fits(task: CrewTask, written: Task, crew: Crew) -> bool:
    """Return whether a task that ran can be this one. A planner or a callback may have added to its description."""
    roles = [each.agent.role for each in (task.known, written) if each.agent and not crew.is_managed]
    return is_filled_from(task.description, written.description) and (len(roles) < 2 or is_filled_from(*roles))


def is_filled_from(text: str, template: str) -> bool:
    """Return whether the text begins as the template does, with anything in place of each placeholder."""
    first, *others = PLACEHOLDER.split(template)[::2]
    cursor = len(first) if text.startswith(first) else -1
    for stretch in others:
        cursor = -1 if cursor < 0 or (found := text.find(stretch, cursor)) < 0 else found + len(stretch)
    return cursor >= 0


def filled(template: str, inputs: dict[str, Any]) -> str:
    return PLACEHOLDER.sub(lambda found: str(inputs.get(found[1], found[0])), template)


def _filled_texts(agent: Agent, inputs: dict[str, Any]) -> dict[str, Any]:
    return {name: filled(getattr(agent, name), inputs) for name in ("role", "goal", "backstory")}


def as_written(description: str, expected_output: str, key: str, inputs: dict[str, Any]) -> tuple[str, str]:
    """Put the placeholders back into a task's texts, if CrewAI's hash of the task proves where they stood."""
    for texts in _with_placeholders((description, expected_output), inputs) if key else ():
        if hashlib.md5("|".join(texts).encode(errors="replace"), usedforsecurity=False).hexdigest() == key:
            return texts
    return description, expected_output


def _with_placeholders(texts: tuple[str, str], inputs: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """Yield the texts with each choice of the inputs turned back into placeholders, most first."""
    values = {str(value): name for name, value in inputs.items() if str(value) and str(value) in "|".join(texts)}
    longest_first = sorted(values, key=len, reverse=True)
    sizes = range(len(values), 0, -1) if len(values) <= _MOST_INPUTS_TRIED else [len(values)]
    for chosen in (each for size in sizes for each in combinations(longest_first, size)):
        mark = re.compile("|".join(map(re.escape, chosen)))
        description, expected = (mark.sub(lambda found: f"{{{values[found[0]]}}}", text) for text in texts)
        yield description, expected

"""Builds a crew's outline from what its trace declares and what its prompts show."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from crewviz.analysis.context_rule import context_sources, rule_of
from crewviz.importing.call_events import COWORKER_TOOLS, MEMORY_TOOLS
from crewviz.importing.context import Context, is_among, listed_by
from crewviz.importing.crew_tasks import PLACEHOLDER, CrewTask, Request, as_written, filled
from crewviz.importing.prompts import KNOWLEDGE, MEMORIES, json_schema_in
from crewviz.importing.spans import Agent, Crew
from crewviz.model.outline import (
    AgentOutline,
    CrewOutline,
    Function,
    ModelField,
    OutputModel,
    TaskOutline,
    name_from_description,
)

_MANAGER = "Crew Manager"
_JUDGED = re.compile(r"Task result:\n {8}(.*)\n\n {8}Guardrail:\n {8}(.*?)\n\n {8}Your task:", re.DOTALL)
_LISTED_TOOL = re.compile(r"^Tool Name: (.+)", re.MULTILINE)
_PYTHON_TYPES = {
    "string": "str",
    "integer": "int",
    "number": "float",
    "boolean": "bool",
    "object": "dict",
    "null": "None",
}
GUARDRAIL = Function("guardrail", "guardrail")
"""A guardrail that is known only by a retry's prompt."""


def crew_outline(
    crew: Crew, tasks: Sequence[CrewTask], contexts: Sequence[Context], crew_calls: Sequence[Request], version: str
) -> CrewOutline:
    requests = [request for task in tasks for request in task.requests]
    roles = [_role_of(task, crew) for task in tasks]
    is_managed = (
        _MANAGER in roles or _has_other_agent(tasks, roles, crew) if crew.is_managed is None else crew.is_managed
    )
    agents = _agents(crew, tasks, roles, is_managed=is_managed)
    numbers = {role: number for number, role in enumerate(agents)}
    outlines = [
        replace(
            task_outline(task, crew.inputs), agent=numbers.get(role), is_async=is_async, context_rule=rule_of(version)
        )
        for task, role, is_async in zip(tasks, roles, async_flags(tasks), strict=True)
    ]
    for position, task in enumerate(tasks):
        outlines[position] = _with_context(outlines, position, tasks, contexts[position])
        if (
            is_managed
            and task.written
            and task.written.agent
            and task.written.agent.role not in ("None", roles[position])
        ):
            outlines[position] = replace(outlines[position], assignee=task.written.agent.role.strip())
    has_memory = [_has_memory(task) for task in tasks]
    return CrewOutline(
        name=crew.name or "crew",
        tasks=tuple(replace(outline, memory=memory) for outline, memory in zip(outlines, has_memory, strict=True)),
        agents=tuple(agents.values()),
        process="hierarchical" if is_managed else "sequential",
        memory=any(has_memory),
        knowledge=any(each.prompt.activity == "knowledge" for each in requests)
        or any(KNOWLEDGE in _after(task, context) for task, context in zip(tasks, contexts, strict=True)),
        planning=any(request.prompt.activity == "planning" for request in crew_calls),
    )


def task_outline(task: CrewTask, inputs: dict[str, Any]) -> TaskOutline:
    """Return a task's outline, as far as it does not depend on the other tasks."""
    known, statement = task.known, task.statement
    if task.written:
        description, expected = task.written.description, task.written.expected_output
    else:
        expected = known.expected_output or (statement.expected_output if statement else "")
        description, expected = as_written(task.description, expected, known.key, inputs)
    # CrewAI gives a task with no name its description as one.
    is_named = known.name not in ("", description, filled(description, inputs), task.description)
    return TaskOutline(
        name=known.name if is_named else name_from_description(description),
        named=is_named,
        description=description,
        expected_output=expected,
        context_mode="none",
        conditional=is_skipped(task),
        output_model=_output_model(task),
        tools=known.tools or (task.written and task.written.tools) or _tools_seen(task.own_work),
        functions=tuple(dict.fromkeys(guardrail for guardrail, _, _ in guardrail_verdicts(task))),
        placeholders=tuple(
            name for name in dict.fromkeys(PLACEHOLDER.findall(description + expected)) if name in inputs
        ),
    )


def is_skipped(task: CrewTask) -> bool:
    return task.known.output == "" and not task.requests and not task.error


def async_flags(tasks: Sequence[CrewTask]) -> Iterator[bool]:
    """Yield whether each task is async: as the trace says, or else if it overlaps the task before or after."""
    times = [(task.spans[0].start, task.spans[-1].end) if task.spans else (0.0, 0.0) for task in tasks]
    for at, task in enumerate(tasks):
        said = task.written.is_async if task.written and task.known.is_async is None else task.known.is_async
        start, end = times[at]
        beside = [*times[max(at - 1, 0) : at], *times[at + 1 : at + 2]]
        yield any(max(start, begun) < min(end, ended) for begun, ended in beside) if said is None else said


def guardrail_verdicts(task: CrewTask) -> Iterator[tuple[Function, str, str | None]]:
    """Yield each verdict that the prompts show: the guardrail, the answer that it was given, and its complaint."""
    judge: tuple[Function, str] | None = None
    rejecter = None
    for request in task.requests:
        statement = request.prompt.statement
        if request.prompt.activity == "guardrail" and (found := _JUDGED.search(request.exchange.messages[-1].text[0])):
            yield from [(*judge, None)] if judge else ()
            judge = Function("guardrail", "written rule", found[2], judged_by_model=True), found[1]
        elif request.is_own_work and not request.prompt.replies and statement and (found := statement.rejection):
            rejecter = judge[0] if judge else GUARDRAIL
            yield rejecter, found[2], found[1]
            judge = None
    if judge and not task.error:
        yield *judge, None
    elif rejecter and not task.error and task.known.output is not None:
        yield rejecter, task.known.output, None


def _with_context(
    outlines: Sequence[TaskOutline], position: int, tasks: Sequence[CrewTask], found: Context
) -> TaskOutline:
    """Return a task's outline with the `context` that would give it these outputs."""
    task, outline = tasks[position], outlines[position]
    said = task.written.context if task.written and task.known.context is None else task.known.context
    sources = tuple(output.source for output in found.outputs if isinstance(output.source, int))
    if isinstance(said, tuple) and said:
        if task.statement is None:
            sources = tuple(at for at in range(position) if is_among(tasks[at], said))
        is_declared = all(is_among(tasks[at], listed_by(task)) for at in sources)
        return replace(outline, context_mode="explicit", context=sources, context_is_inferred=not is_declared)
    unset = replace(outline, context_mode="all_prior")
    usual = context_sources([*outlines[:position], unset], position)
    told = [output.source for output in found.outputs if output.text.strip()]
    emptied = set(sources).difference(told)
    fits = told == [at for at in usual if isinstance(at, int) and at not in emptied and _said_something(tasks[at])]
    if (
        said == "unset"
        or (fits and said != () and (told or not position))
        or (task.statement is None and said != () and not outline.is_async)
    ):
        return replace(unset, context_is_inferred=said != "unset" and not (said and told))
    mode = "explicit" if found.outputs else "none"
    is_declared = said == () or (said == "not listed" and not found.outputs and not outline.is_async and bool(usual))
    return replace(outline, context_mode=mode, context=sources, context_is_inferred=not is_declared)  # type: ignore[arg-type]


def _said_something(task: CrewTask) -> bool:
    """Return whether a task's output had any text, as far as is known."""
    return bool(task.spans) if task.known.output is None else bool(task.known.output.strip())


def _after(task: CrewTask, context: Context) -> str:
    return task.statement.rest[len(context.text) :] if task.statement else ""


def _has_memory(task: CrewTask) -> bool:
    offered = {name for request in task.own_work[:1] for name, _ in request.exchange.tools}
    is_recalling = task.statement is not None and re.search(MEMORIES, task.statement.rest) is not None
    return is_recalling or MEMORY_TOOLS[0] in offered or any(each.prompt.activity == "memory" for each in task.requests)


def _role_of(task: CrewTask, crew: Crew) -> str:
    """Return the role of the agent that got the task's prompt, with inputs filled in, or "" if that is not known."""
    prompted = next((each.prompt.agent for each in task.own_work), None)
    agent = prompted or task.known.agent or (task.written and task.written.agent)
    return filled(agent.role, crew.inputs).strip() if agent else ""


def _has_other_agent(tasks: Sequence[CrewTask], roles: Sequence[str], crew: Crew) -> bool:
    """Return whether one agent from outside the crew's list took every task, as only a manager does."""
    ran = {role for task, role in zip(tasks, roles, strict=True) if task.own_work}
    listed = {filled(agent.role, crew.inputs).strip() for agent in crew.agents}
    return (
        bool(listed)
        and len(ran) == 1
        and not ran & listed
        and all(_delegates(each.own_work) for each in tasks if each.own_work)
    )


def _agents(
    crew: Crew, tasks: Sequence[CrewTask], roles: Sequence[str], *, is_managed: bool
) -> dict[str, AgentOutline]:
    """Return each agent's outline by its role: those that the crew lists, then any other that is seen at work."""
    written = {filled(agent.role, crew.inputs).strip(): agent for agent in crew.agents}
    work: dict[str, list[Request]] = {role: [] for role in (*written, *filter(None, roles))}
    for request in (each for task in tasks for each in task.requests if not each.prompt.activity):
        if request.prompt.agent and (request.is_own_work or request.prompt.statement):
            work.setdefault(request.prompt.agent.role.strip(), []).append(request)
    return {
        role: replace(
            agent_outline(role, requests, written.get(role)),
            llm_object=number,
            listed=not (is_managed and role in roles),
        )
        for number, (role, requests) in enumerate(work.items())
    }


def agent_outline(role: str, requests: Sequence[Request], written: Agent | None = None) -> AgentOutline:
    """Return an agent's outline, from the calls that it made and from the crew's list of agents."""
    texts = written or next((each.prompt.agent for each in requests), None)
    return AgentOutline(
        role=written.role.strip() if written else role,
        model=requests[0].exchange.model if requests else written.model if written else "",
        delegates=_delegates(requests),
        planning=any(request.prompt.follows_a_plan for request in requests),
        text=f"{texts.goal}\n{texts.backstory}" if texts else "",
        tools=written.tools if written else _tools_seen(requests),
        max_iter=written.max_iter if written and written.max_iter is not None else AgentOutline("").max_iter,
    )


def tools_in(requests: Sequence[Request]) -> dict[str, None]:
    """Return the names of the tools that these calls were offered, or were answered by."""
    names: dict[str, None] = {}
    for request in requests:
        listed = _LISTED_TOOL.findall("".join(request.prompt.agent.tools)) if request.prompt.agent else []
        answered = (each.name for each in request.exchange.messages if each.role == "tool" and each.name)
        names |= dict.fromkeys([*(name for name, _ in request.exchange.tools), *listed, *answered])
    return names


def _tools_seen(requests: Sequence[Request]) -> tuple[str, ...]:
    crewais = (*COWORKER_TOOLS, *MEMORY_TOOLS)
    return tuple(name for name in tools_in(requests) if name.lower().replace(" ", "_") not in crewais)


def _delegates(requests: Sequence[Request]) -> bool:
    return any(name.lower().replace(" ", "_") in COWORKER_TOOLS for name in tools_in(requests))


def _output_model(task: CrewTask) -> OutputModel | None:
    """Read a task's output model from the schema in its prompt, or else from the one sent beside it."""
    in_prompt = task.statement.schema if task.statement else ""
    beside = next((each.exchange.response_schema for each in task.own_work if each.exchange.response_schema), "")
    if not (in_prompt or beside):
        return None
    schema = json_schema_in(in_prompt) or json_schema_in(beside)
    properties = found if isinstance(found := schema.get("properties"), dict) else {}
    return OutputModel(
        str(schema.get("title") or "output model"),
        "output_json" if task.known.output_format == "json" else "output_pydantic" if in_prompt else "response_model",
        tuple(
            ModelField(name, _type_name(each), str(each.get("description") or ""))
            for name, each in properties.items()
            if isinstance(each, dict)
        ),
    )


def _type_name(schema: Any) -> str:
    """Return the Python type that a JSON schema stands for."""
    match schema:
        case {"anyOf": list(choices)}:
            return " | ".join(map(_type_name, choices))
        case {"type": "array", "items": items}:
            return f"list[{_type_name(items)}]"
        case {"$ref": str(name)} | {"type": "object", "properties": _, "title": str(name)}:
            return name.rpartition("/")[2]
        case {"type": str(kind)}:
            return _PYTHON_TYPES.get(kind, kind)
    return "Any"

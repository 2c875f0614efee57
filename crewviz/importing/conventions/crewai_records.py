"""Reads CrewAI's own records of an agent, a task and a task's output, which several sources hold as they are."""

from __future__ import annotations

from typing import Any

from crewviz.engine.request_body import read_body
from crewviz.importing.attributes import Attributes, records_in, text_of, texts_in
from crewviz.importing.messages import plain_messages
from crewviz.importing.spans import Agent, Task


def agent_of(record: dict[str, Any]) -> Agent:
    fields = Attributes(record)
    texts = (fields.text(name) for name in ("role", "goal", "backstory"))
    role, goal, backstory = texts
    return Agent(role, goal, backstory, tool_names(record), fields.text("llm"), fields.count("max_iter"))


def declared_task(record: dict[str, Any]) -> Task:
    """Read a task as a crew's span lists it."""
    fields = Attributes(record)
    is_async = fields.get("async_execution", "async_execution?")
    listed = record.get("context")
    return Task(
        id=fields.text("id"),
        description=fields.text("description"),
        expected_output=fields.text("expected_output"),
        agent=Agent(role) if (role := fields.text("agent_role", "agent")) else None,
        tools=tool_names(record),
        is_async=is_async if isinstance(is_async, bool) else None,
        context=texts_in(listed) if isinstance(listed, list) else "not listed" if "context" in record else None,
    )


def ended_task(output: dict[str, Any]) -> Task:
    """Read a `TaskOutput`."""
    raw = output.get("raw")
    return Task(
        name=text_of(output.get("name")),
        description=text_of(output.get("description")),
        expected_output=text_of(output.get("expected_output")),
        agent=Agent(role) if (role := text_of(output.get("agent"))) else None,
        output=text_of(raw) if isinstance(raw, str) else None,
        output_format=text_of(output.get("output_format")),
        conversation=plain_messages(read_body({"messages": records_in(output.get("messages"))}).messages),
    )


def results_of(crew_output: dict[str, Any]) -> tuple[Task, ...]:
    """Read the tasks of a `CrewOutput`."""
    return tuple(ended_task({**each, "messages": None}) for each in records_in(crew_output.get("tasks_output")))


def tool_names(record: dict[str, Any]) -> tuple[str, ...]:
    named = (text_of(tool.get("name")) for tool in records_in(record.get("tools")))
    return texts_in(record.get("tools_names")) or tuple(filter(None, named))

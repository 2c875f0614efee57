"""The replies in which the scripted model asks for a tool."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any

from pydantic import BaseModel

from crewviz.analysis.tool_use import DELEGATION_TOOL, SCRIPTED_DELEGATION, ToolRequest, plain_tool_name
from crewviz.engine.crew_outline import task_name
from crewviz.engine.rehearsal.scripting.turns import Delegate, ToolCall
from crewviz.engine.rehearsal.scripting.typed_filler import typed_filler
from crewviz.engine.request import Request, tool_name
from crewviz.model.errors import InputError


def tool_key(name: str) -> str:
    """Normalise a tool's name, so that its own name and the one that the model knows it by are equal."""
    return plain_tool_name(tool_name(name))


def offered_tools(request: Request) -> dict[str, Any]:
    """Return the tools that a request's agent can call, by `tool_key`.

    An agent that is kicked off on its own keeps no executor, and its lone task has its tools.
    """
    executor = getattr(request.from_agent, "agent_executor", None)
    tools = (*(getattr(request.from_task, "tools", None) or ()), *(getattr(executor, "original_tools", None) or ()))
    return {tool_key(tool.name): tool for tool in tools}


def as_reply(request: Request, asked: Sequence[ToolRequest], number: object) -> Any:
    """Return tool requests as `BaseLLM.call` would: a list of tool calls, or the text that asks for the first one."""
    if not request.tools:
        return asked[0].as_written()
    ids = [f"call_{number}{f'_{index}' if index else ''}" for index in range(len(asked))]
    return [
        {"id": call_id, "type": "function", "function": {"name": each.name, "arguments": each.arguments}}
        for call_id, each in zip(ids, asked, strict=True)
    ]


def scripted_request(request: Request, turn: ToolCall | Delegate, task: Any) -> ToolRequest:
    """Convert a scripted turn to a tool request. Raises `InputError` if the agent lacks that tool or coworker."""
    if isinstance(turn, Delegate):
        name, arguments = DELEGATION_TOOL, {"task": turn.task, "context": turn.context, "coworker": turn.coworker}
    else:
        name, arguments = tool_key(turn.name), dict(turn.arguments)
    tools = offered_tools(request)
    where = f"The script for {task_name(task)!r}"
    if name not in tools:
        if isinstance(turn, Delegate):
            raise InputError(f"{where} delegates, but its agent cannot. Set allow_delegation=True and add a coworker.")
        raise InputError(f"{where} calls the tool {turn.name!r}. Choose one that it has: {', '.join(tools) or 'none'}.")
    if isinstance(turn, Delegate):
        normal = getattr(tools[name], "sanitize_agent_name", tool_key)
        roles = [agent.role.strip() for agent in tools[name].agents]
        if normal(turn.coworker) not in map(normal, roles):
            raise InputError(f"{where} delegates to {turn.coworker!r}. Choose a coworker it has: {', '.join(roles)}.")
    return ToolRequest(tool_name(tools[name].name), json.dumps(arguments, ensure_ascii=False, default=str))


def assumed_turn(
    request: Request, task: Any, delegates: bool, number: int, seed: str, result_tokens: int
) -> ToolCall | Delegate | None:
    """Make up a task's `number`th tool call or delegation, taking its tools in rotation.

    Return None when it has none left that would let the conversation go on.
    """
    tools = offered_tools(request)
    if delegates:
        if not (coworkers := getattr(tools.get(DELEGATION_TOOL), "agents", None)):
            return None
        # Its own copy on another model is no other coworker.
        own_role = request.from_agent.role.strip()
        coworker = min(coworkers, key=lambda agent: (agent is not task.agent, agent.role.strip() == own_role))
        what, context = SCRIPTED_DELEGATION
        return Delegate(coworker.role.strip(), what.format(number), context, result_tokens)
    own = (tool_key(tool.name) for tool in task.tools or request.from_agent.tools or ())
    usable = [tools[name] for name in own if name in tools and _is_usable(tools[name])]
    if not usable:
        return None
    tool = usable[(number - 1) % len(usable)]
    return ToolCall(tool.name, _made_up_arguments(tool, f"{seed}.{number}"), result_tokens)


def _is_usable(tool: Any) -> bool:
    """Return whether a tool has uses left and returns to the model, without ending the task."""
    most = getattr(tool, "max_usage_count", None)
    return not getattr(tool, "result_as_answer", False) and (most is None or tool.current_usage_count < most)


def _made_up_arguments(tool: Any, mark: str) -> dict[str, Any]:
    """Make up short arguments for a tool, which contain `mark`.

    They must differ each time: CrewAI answers a repeated call from its cache, and then stops the agent.
    """
    schema = getattr(tool, "args_schema", None)
    if not (isinstance(schema, type) and issubclass(schema, BaseModel) and schema.model_fields):
        return {"call": mark}
    fields = schema.model_fields
    try:
        others = json.loads(typed_filler(schema, 1, "", mark))
    except Exception:  # a field of a type that has no JSON schema
        others = {}
    wanted = [name for name, field in fields.items() if field.is_required()] or list(fields)[:1]
    arguments = {name: f"query {mark}" if fields[name].annotation is str else others.get(name) for name in wanted}
    return arguments if f"query {mark}" in arguments.values() else {**arguments, "call": mark}

"""Copies out the texts that CrewAI can build a prompt from, as they stand when a request is made."""

from __future__ import annotations

from typing import Any

from crewviz.engine import compat
from crewviz.engine.capture.lone_crew import LoneCrew
from crewviz.engine.capture.scope import Scope
from crewviz.engine.crew_outline import output_model_of
from crewviz.engine.request import Request, tool_name
from crewviz.model.capture import ActingAgent, AgentTexts, Assignment


def sources_of(scope: Scope, request: Request) -> dict[str, Any]:
    """Return the agent's, task's and crew's texts that a request may be built from, as fields of `CallStarted`."""
    log, conversation = scope.log, scope.conversation
    agent = request.from_agent or (conversation and conversation.agent)
    task = conversation.task if conversation else request.from_task
    executor = (conversation and conversation.executor) or getattr(agent, "agent_executor", None)
    if isinstance(log.crew, LoneCrew) and request.from_task is None:
        executor = compat.KICKOFF_EXECUTOR.of(agent) or executor
    # Only a planner is shown tools as Python prints them, which can be slow.
    prints_tools = scope.activity == "planning" or _has_planning(agent)
    log.texts.log_changes("unseen", only=scope.task)
    tasks = log.tasks if scope.task is None else [log.tasks[scope.task]]
    others = {id(each.agent): each.agent for each in tasks if each.agent is not None and each.agent is not agent}
    return {
        "agent": None if agent is None else log.shared(_acting_agent(agent, executor, prints_tools)),
        "assignment": None if task is None else _assignment(task, scope),
        "crew_agents": tuple(_agent_texts(other, prints_tools) for other in others.values()),
        "crew_tools": tuple(text for each in tasks for text in _tool_mentions(each, prints_tools)),
    }


def _acting_agent(agent: Any, executor: Any, prints_tools: bool) -> ActingAgent:
    """Copy the texts, tools and knowledge of the agent that makes a request."""
    tools = getattr(executor, "original_tools", None) or ()
    names = _text_attribute(executor, "tools_names")

    return ActingAgent(
        texts=_agent_texts(agent, prints_tools),
        tool_names=names,
        tool_list=_text_attribute(executor, "tools_description") if names else "",
        memory_tools=_tool_names_from(tools, compat.MEMORY_TOOLS),
        coworker_tools=_tool_names_from(tools, *compat.COWORKER_TOOLS),
        own_knowledge=_text_attribute(agent, "agent_knowledge_context"),
        crew_knowledge=_text_attribute(agent, "crew_knowledge_context"),
        knowledge_tools=_tool_names_from(tools, compat.KNOWLEDGE_TOOLS),
        plans=_has_planning(agent),
        most_steps=getattr(getattr(agent, "planning_config", None), "max_steps", 0) or 0,
    )


def _tool_names_from(tools: Any, *modules: str) -> tuple[str, ...]:
    """Return the names that the model sees for those tools whose classes are defined in these modules."""
    return tuple(tool_name(tool.name) for tool in tools if type(tool).__module__ in modules)


def _agent_texts(agent: Any, prints_tools: bool) -> AgentTexts:
    """Copy an agent's role, goal, backstory and templates, with the text for its skills, date and tools."""
    skills = date = ""
    if (getattr(agent, "skills", None) or getattr(agent, "inject_date", False)) and compat.PROMPT_BUILDER:
        prompts = compat.PROMPT_BUILDER.get()(agent=agent)
        skills, date = compat.SKILL_BLOCK.of(prompts, str)(), compat.DATE_BLOCK.of(prompts, str)()
    return AgentTexts(
        _text_attribute(agent, "role"),
        _text_attribute(agent, "goal"),
        _text_attribute(agent, "backstory"),
        _text_attribute(agent, "system_template"),
        _text_attribute(agent, "prompt_template"),
        _text_attribute(agent, "response_template"),
        skills,
        date,
        _tool_mentions(agent, prints_tools),
    )


def _assignment(task: Any, scope: Scope) -> Assignment:
    """Copy a task's texts, with the schema, advice and memories that CrewAI has added for this conversation."""
    conversation = scope.conversation
    inputs = compat.KICKOFF_INPUTS.of(getattr(task.agent, "crew", None)) or {}
    payload = inputs.get("crewai_trigger_payload")
    return Assignment(
        description=_text_attribute(task, "description"),
        expected_output=_text_attribute(task, "expected_output"),
        is_crews_own=scope.task is not None and scope.log.tasks[scope.task] is task,
        schema=scope.log.shared(_schema_text(task)),
        statement=conversation.statement if conversation else "",
        trigger_payload="" if payload is None else format(payload),
        advice=conversation.advice if conversation else "",
        recollection=conversation.recollection if conversation else "",
    )


def _schema_text(task: Any) -> str:
    """Return the text that CrewAI adds to a prompt to describe the task's output model, or an empty string."""
    if not output_model_of(task) or (add_schema := compat.ADD_SCHEMA.get()) is None:
        return ""
    takes_wording = "i18n" in add_schema.__code__.co_varnames  # as it did until about 1.14
    return str(add_schema(task, "", compat.TRANSLATIONS.get()()) if takes_wording else add_schema(task, ""))


def _tool_mentions(holder: Any, prints_tools: bool) -> tuple[str, ...]:
    """Return the names of an agent's or task's tools, and with `prints_tools` their `str` and `repr` too."""
    if not (tools := getattr(holder, "tools", None)):
        return ()
    return tuple(text for tool in tools for text in (tool.name, *((str(tool), repr(tool)) if prints_tools else ())))


def _has_planning(agent: Any) -> bool:
    return bool(getattr(agent, "planning_enabled", False))


def _text_attribute(holder: Any, name: str) -> str:
    """Return an attribute as a string, which is empty if the attribute is missing or unset."""
    return str(getattr(holder, name, None) or "")

"""Lets an agent, a task or a model that is used on its own be followed as a crew of one task."""

from __future__ import annotations

from typing import Any

from crewai import Process, Task

from crewviz.engine.plain_values import text_of
from crewviz.engine.request import Request


class LoneCrew:
    """An object with the attributes that crewviz reads of a crew, for an agent, task or model used without one.

    A real `Crew` would change its agents, and open a store.
    """

    __pydantic_private__ = None
    process = Process.sequential
    manager_agent = memory = planning = prompt_file = step_callback = None

    def __init__(self, name: str, tasks: list[Any], agent: Any = None) -> None:
        self.name, self.tasks, self.agents = name, tasks, [agent] if agent else []
        self.task_callback = None


def lone_task(name: str, messages: Any, model: Any, agent: Any = None) -> Task:
    """Build a `Task` that describes a lone request by its last user message. The task is never executed."""
    asked = [message for message in Request(None, messages).messages if message.get("role") == "user"]
    return Task.model_construct(
        name=name,
        description=text_of(asked[-1]) if asked else "",
        expected_output="",
        agent=agent,
        output_pydantic=model,
        tools=list(getattr(agent, "tools", None) or ()),
    )

"""Stands in for the result of a kickoff that comes before the crew that was asked for."""

from __future__ import annotations

from typing import Any

from crewai import Crew
from crewai.tasks.task_output import TaskOutput

from crewviz.loading.attempt import Attempt
from crewviz.loading.stand_ins.placeholders import PlaceholderText


def stand_in_result(attempt: Attempt, crew: Crew, method: str) -> Any:
    """What `method` would return, as far as the code that follows can tell."""
    attempt.may_be_retrying()
    where = attempt.where()
    attempt.stand_in(f"the kickoff at {where}", f"The kickoff at {where} was not run, so its result is a stand-in.")
    result = PlaceholderText("earlier result", attempt.project)
    for task in crew.tasks:
        task.output = TaskOutput(description=task.description, agent="", raw=format(result))
    returned = [result] if "for_each" in method else result
    return _awaited(returned) if method.startswith("a") or method.endswith("async") else returned


async def _awaited(value: Any) -> Any:
    return value

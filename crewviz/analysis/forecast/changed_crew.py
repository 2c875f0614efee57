"""One kickoff's part of a planned change, as the code to paste must speak of it."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence
from itertools import groupby

from crewviz.analysis import versions
from crewviz.analysis.forecast.models import ModelSwitch
from crewviz.analysis.forecast.rewiring import is_summary, summariser_role
from crewviz.analysis.forecast.tool_results import limit_for_all
from crewviz.model.change import PlannedTask
from crewviz.model.trace import Kickoff, Trace


class ChangedCrew:
    """A kickoff with its planned tasks, which go by their positions in the whole plan."""

    def __init__(self, trace: Trace, kickoff: Kickoff, tasks: dict[int, PlannedTask]) -> None:
        self._trace, self.kickoff, self.tasks = trace, kickoff, tasks
        self.switch = ModelSwitch(kickoff, {each.anchor: each.model for each in tasks.values() if each.model})
        limits = {each.anchor: each.max_tool_result for each in tasks.values() if each.max_tool_result}
        self.limit_for_all = limit_for_all(kickoff, limits) if limits else None

    @property
    def new_roles(self) -> list[str]:
        """The roles of the agents that the change adds to the crew: copies on other models, and summarisers."""
        copies = (self.kickoff.outline.agents[agent].role for agent in self.switch.copies)
        return [*copies, *(summariser_role(each.outline) for each in self.tasks.values() if each.original is None)]

    @property
    def gains_coworkers(self) -> bool:
        """Whether the crew's only agent allows delegation, which a second agent would bring into effect."""
        crew = self.kickoff.outline
        return len(crew.agents) == 1 and crew.agents[0].delegates and bool(self.new_roles)

    @property
    def cuts_by_agent(self) -> bool:
        """Whether a task's tool results can be cut only through its agent's tools."""
        is_by_task = not self.limit_for_all and any(each.max_tool_result for each in self.tasks.values())
        return is_by_task and self._trace.crewai_version in versions.AGENTS_TOOLS_COME_FIRST

    def index(self, position: int) -> int:
        """Return a task's index in the crew that ran. For a summary, that of the task which it follows."""
        return self.tasks[position].anchor - self.kickoff.first_task

    def number(self, position: int) -> int:
        """Return a task's place in its crew, from 1. Summaries are not counted, so that no paste alters it."""
        return sum(not is_summary(each) for each in self.kickoff.outline.tasks[: self.index(position) + 1])

    def outside_name(self, node: str) -> str:
        return self._trace.outline.node_name(node)

    def edit_location(self, position: int, comment: str) -> Iterator[str]:
        """Yield a comment that names the line to edit, for a rewired task of a project on disk."""
        task = self.tasks[position].outline
        if place := task.context_place:
            yield f"{comment} {literal(task.name)}: edit {literal(place.line)[1:-1]}"


def changed_crews(trace: Trace, plan: Sequence[PlannedTask]) -> list[ChangedCrew]:
    """Split a plan by kickoff, and return the parts that change something."""
    kickoffs = {kickoff.first_task: kickoff for kickoff in trace.kickoffs if kickoff.outline.tasks}
    groups = (dict(group) for _, group in groupby(enumerate(plan), lambda pair: pair[1].outline.crew_start))
    return [
        ChangedCrew(trace, kickoffs[tasks[min(tasks)].anchor], tasks)
        for tasks in groups
        if any(each.has_code for each in tasks.values())
    ]


def literal(value: object) -> str:
    """Return a literal that Python, YAML and JSON all read, on one line so that it is safe in a comment too."""
    text = json.dumps(value, ensure_ascii=False)
    return re.sub(r"[\x7f-\x9f\u2028\u2029\ud800-\udfff]", lambda found: f"\\u{ord(found[0]):04x}", text)

"""Each task's name and colour, and which of a Flow's tasks are one piece of code run several times."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterable

from crewviz.analysis.task_kinds import task_kinds
from crewviz.analysis.wording import listing
from crewviz.model.outline import NodeId
from crewviz.model.trace import Trace
from crewviz.render.theme import OUTSIDE_COLOUR, shorten, task_colour


class Title(str):
    """A task's number and name. Templates read its colour from it too."""

    colour: str


class TaskLabels:
    """The name, title and colour by which every view shows each task of a run.

    It also knows a Flow's fan-outs: the tasks that one visit to a step ran several times, independently.
    """

    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self._titles: dict[NodeId, Title] = {}
        self._name_counts = Counter(map(self.short_name, range(len(trace.tasks))))
        ranks: dict[Hashable, int] = {}
        self._ranks = [ranks.setdefault(kind, len(ranks)) for kind in task_kinds(trace)]
        repeats: dict[tuple[int, int | None], list[int]] = {}
        for position, run in enumerate(trace.tasks):
            repeats.setdefault((self._ranks[position], run.step), []).append(position)
        self.fan_outs = {group[0]: tuple(group) for group in repeats.values() if self._is_fan_out(group)}
        """The tasks that one visit to a step ran several times, by the first of them."""
        self._leads = {member: lead for lead, members in self.fan_outs.items() for member in members}

    def title(self, node: NodeId) -> Title:
        """Return a task's number and name, such as "2 draft", with its colour attached."""
        if node not in self._titles:
            name = shorten(self._trace.outline.node_name(node), 40)
            self._titles[node] = Title(f"{node + 1} {name}" if isinstance(node, int) else f"{name} (outside the crew)")
            self._titles[node].colour = self.colour(node)
        return self._titles[node]

    def name(self, node: NodeId) -> str:
        """Return a task's name for use in a sentence, with its number only if another task has the same name."""
        name = self.short_name(node)
        return f"{node + 1} {name}" if isinstance(node, int) and self._name_counts[name] > 1 else name

    def short_name(self, node: NodeId) -> str:
        """Return a task's name alone, cut to 36 characters."""
        return shorten(self._trace.outline.node_name(node), 36)

    def names(self, nodes: Iterable[NodeId | None]) -> str:
        """Return several tasks' names as one phrase. A fan-out is named once, with its count."""
        stacks: dict[NodeId, list[NodeId]] = {}
        for node in dict.fromkeys(nodes):
            if node is not None:
                stacks.setdefault(self.lead(node), []).append(node)
        names = [
            self.name(first) if not rest else f"{self.short_name(first)} × {len(rest) + 1}"
            for first, *rest in list(stacks.values())[:4]
        ]
        return listing([*names, *[""] * (len(stacks) - 4)])

    def colour(self, node: NodeId) -> str:
        """Return a task's colour, which stays the same through a loop and across a fan-out."""
        return task_colour(self._ranks[node]) if isinstance(node, int) else OUTSIDE_COLOUR

    def lead(self, node: NodeId) -> NodeId:
        """Return the first task of the fan-out that `node` is in, or `node` itself if it is in none."""
        return self._leads.get(node, node) if isinstance(node, int) else node

    def _is_fan_out(self, group: list[int]) -> bool:
        """Return whether these repeats of a task are several, and none reads another's output.

        Tasks that read one another are a chain, which drawing them as one stack would hide.
        """
        members = set(group)
        return len(group) > 1 and not any(
            segment.kind == "state" and segment.source in members
            for position in group
            for call in self._trace.tasks[position].calls
            for segment in call.segments
        )


def lone_call(trace: Trace, position: int) -> str | None:
    """Return "Agent.kickoff" or "LLM.call" for a task that stands for such a call, or None for a crew's task."""
    return {"agent": "Agent.kickoff", "call": "LLM.call"}.get(trace.kickoff_of(position).kind)

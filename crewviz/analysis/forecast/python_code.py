"""Writes a change as Python that edits a variable `crew`.

The code keeps its names inside one function, and finds tasks by name, so that it stays right beside other pastes.
"""

from __future__ import annotations

import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence

from crewviz.analysis.context_rule import can_isolate
from crewviz.analysis.forecast.changed_crew import ChangedCrew, literal
from crewviz.analysis.forecast.marks import CUT_ATTRIBUTE, SIZE_ATTRIBUTE, TOKEN_PATTERN
from crewviz.analysis.forecast.models import worker_of
from crewviz.analysis.forecast.rewiring import (
    SUMMARISER_BACKSTORY,
    SUMMARISER_GOAL,
    SUMMARY_DESCRIPTION,
    SUMMARY_PREFIX,
    is_summary,
    summariser_role,
)
from crewviz.model.outline import NodeId

_FUNCTION = "_crewviz_change"
# Each is written out only if a statement uses its key.
_DEFINITIONS = {
    "NOT_SPECIFIED": "from crewai.utilities.constants import NOT_SPECIFIED",
    "LLM(": "from crewai import LLM",
    "Task.": "from crewai import Task",
    "task[": "task = {each.name: each for each in crew.tasks}",
    "own[": f'own = [each for each in crew.tasks if not (each.name or "").startswith("{SUMMARY_PREFIX}")]',
    "outside(": """
def outside(opening):
    listed = [other for each in crew.tasks if isinstance(each.context, list) for other in each.context]
    others = [each for each in listed if not any(each is other for other in crew.tasks)]
    return next(each for each in others if " ".join((each.name or each.description).split()).startswith(opening))
""",
    "set_model(": """
def set_model(llm, *tasks):
    for old in {id(each.agent): each.agent for each in tasks}.values():
        new = old.model_copy(update={"llm": llm, "agent_executor": None})
        for each in tasks:
            each.agent = new if each.agent is old else each.agent
        if any(each.agent is old for each in crew.tasks):
            # Other tasks keep the old agent. CrewAI tells the two apart by role.
            while new.role in [agent.role for agent in crew.agents]:
                new.role += " "
            crew.agents.append(new)
        else:
            crew.agents = [new if agent is old else agent for agent in crew.agents]
""",
    "cut_results(": f"""
def cut_results(tool, tokens):
    import asyncio, copy, functools, re

    if getattr(tool, "result_as_answer", False):
        return tool
    tool, name = copy.copy(tool), "func" if "func" in vars(tool) else "_run"
    whole = getattr(getattr(tool, name), "uncut", getattr(tool, name))

    @functools.wraps(whole)
    def run(*args, **kwargs):
        result = whole(*args, **kwargs)
        result = asyncio.run(result) if asyncio.iscoroutine(result) else result
        pieces = re.findall(r"{TOKEN_PATTERN}", str(result))  # About a token each.
        return result if len(pieces) <= tokens else "".join(pieces[:tokens])

    run.uncut, run.{CUT_ATTRIBUTE} = whole, tokens
    vars(tool)[name] = run
    return tool
""",
    "add_summary(": f"""
def add_summary(name, after, role, llm, **fields):
    from crewai import Agent, Task

    agent = Agent(role=role, goal={literal(SUMMARISER_GOAL)}, backstory={literal(SUMMARISER_BACKSTORY)}, llm=llm)
    description = {literal(SUMMARY_DESCRIPTION)}
    old, task[name] = task.get(name), Task(name=name, description=description, agent=agent, **fields)
    # It replaces the summary of an earlier paste.
    crew.agents = [each for each in crew.agents if each.role != role] + [agent]
    crew.tasks = [each for each in crew.tasks if each is not old]
    crew.tasks.insert([each is after for each in crew.tasks].index(True) + 1, task[name])
    for each in crew.tasks:
        if isinstance(each.context, list):
            each.context = [task[name] if other is old else other for other in each.context]
""",
}


def python_lines(crews: Sequence[ChangedCrew], is_one_of_many: bool) -> Iterator[str]:
    """Yield the code for the changed crews. In a Flow it tests which crew it is given, and so fits any kickoff."""
    writers = [_Writer(crew, is_one_of_many) for crew in crews if crew.kickoff.kind == "crew"]
    blocks = dict.fromkeys(filter(None, (writer.block() for writer in writers)))
    if not blocks:
        return
    uses = set().union(*(writer.uses for writer in writers))
    if is_one_of_many:
        yield "# Run this before each kickoff of the crew, wherever the Flow builds it."
    yield f"def {_FUNCTION}(crew):"
    parts = [*(definition for key, definition in _DEFINITIONS.items() if key in uses), *blocks]
    yield textwrap.indent("\n".join(parts).replace("\n\n\n", "\n\n").strip("\n"), "    ")
    yield from ("", "", f"{_FUNCTION}(crew)", f"del {_FUNCTION}")


class _Writer:
    """Writes the statements for one crew, and notes in `uses` which definitions they need."""

    def __init__(self, crew: ChangedCrew, is_one_of_many: bool) -> None:
        self._crew, self._is_one_of_many = crew, is_one_of_many
        self._outline = crew.kickoff.outline
        self._name_counts = Counter(planned.outline.name for planned in crew.tasks.values())
        self.uses: set[str] = set()

    def block(self) -> str:
        """Return the crew's statements, or "" if it has none."""
        lines = "\n".join((*self._models(), *self._cuts(), *self._wiring()))
        if lines and self._crew.gains_coworkers:
            comment = "# It has had no coworker, and must not start to delegate to the new agent."
            lines = f"{comment}\ncrew.agents[0].allow_delegation = False\n{lines}"
        if not (lines and self._is_one_of_many):
            return lines
        self.uses.add("own[")
        names = (literal(each.name) if each.named else "None" for each in self._outline.tasks if not is_summary(each))
        return f"if [each.name for each in own] == [{', '.join(names)}]:\n{textwrap.indent(lines, '    ')}"

    def _use(self, key: str) -> str:
        self.uses.add(key)
        return key

    def _task(self, node: NodeId) -> str:
        """Return the expression for a task of the plan."""
        if isinstance(node, str):
            opening = " ".join(self._crew.outside_name(node).removesuffix("…").split())
            return f"{self._use('outside(')}{literal(opening)})"
        task = self._crew.tasks[node].outline
        if task.named and self._name_counts[task.name] == 1:
            return f"{self._use('task[')}{literal(task.name)}]"
        return f"{self._use('own[')}{self._crew.number(node) - 1}]"

    def _models(self) -> Iterator[str]:
        switch, outline = self._crew.switch, self._outline
        if switch.tasks:
            yield "# A new LLM has none of the old one's settings. Add those that it needs, such as an address."
        for model in dict.fromkeys(switch.tasks.values()):
            llm = f"{self._use('LLM(')}model={literal(model)})"
            tasks = [
                self._task(position)
                for position, planned in self._crew.tasks.items()
                if planned.model == model and worker_of(outline, self._crew.index(position)) is not None
            ]
            # A Flow's other crews may have the same agents.
            if tasks and (switch.copies or self._is_one_of_many):
                yield f"{self._use('set_model(')}{llm}, {', '.join(tasks)})"
            elif not switch.for_all:
                yield from (f"{task}.agent.llm = {llm}" for task in tasks)
            if switch.for_all:
                manager = ", crew.manager_agent" * (outline.process == "hierarchical")
                yield f"for agent in filter(None, [*crew.agents, *(each.agent for each in crew.tasks){manager}]):"
                yield f"    agent.llm = {llm}"
                yield from [f"crew.manager_llm = {llm}"] * (outline.process == "hierarchical")
        for position, planned in self._crew.tasks.items():
            if planned.model and any(each.judged_by_model for each in planned.outline.functions):
                yield f"{self._use('Task.')}model_validate({self._task(position)})  # Its guardrail takes the model."

    def _cuts(self) -> Iterator[str]:
        if limit := self._crew.limit_for_all:
            yield "for each in filter(None, [*crew.agents, *crew.tasks, *(each.agent for each in crew.tasks)]):"
            yield f"    each.tools = [{self._use('cut_results(')}tool, {limit}) for tool in each.tools or []]"
            return
        for position, planned in self._crew.tasks.items():
            if planned.max_tool_result and planned.outline.tools:
                task, cut = self._task(position), f"{self._use('cut_results(')}tool, {planned.max_tool_result})"
                yield f"{task}.tools = [{cut} for tool in {task}.tools or {task}.agent.tools]"
                if self._crew.cuts_by_agent and planned.outline.agent is not None and not planned.outline.assignee:
                    yield f"{task}.agent.tools = [{cut} for tool in {task}.agent.tools]"

    def _wiring(self) -> Iterator[str]:
        for position, planned in self._crew.tasks.items():
            task = planned.outline
            if planned.original is not None and planned.answer_tokens:
                size = f"{self._task(position)}.{SIZE_ATTRIBUTE} = {planned.answer_tokens}"
                yield f"{size}  # Only a rehearsal reads this."
            if not planned.rewired:
                continue
            listed = f"[{', '.join(map(self._task, task.context))}]"
            if planned.original is None:
                yield from self._summary(position, listed)
                continue
            if task.context_mode == "all_prior":
                listed = self._use("NOT_SPECIFIED") if can_isolate(task.context_rule) else "None"
            yield from self._crew.edit_location(position, "#")
            yield f"{self._task(position)}.context = {listed}"

    def _summary(self, position: int, listed: str) -> Iterator[str]:
        task, after = self._crew.tasks[position].outline, self._task(position - 1)
        has_agent = worker_of(self._outline, self._crew.index(position)) is not None
        self.uses.add("task[")
        yield self._use("add_summary(")
        yield f"    {literal(task.name)},"
        yield f"    after={after},"
        yield f"    role={literal(summariser_role(task))},"
        yield f"    llm={f'{after}.agent' if has_agent else 'crew.agents[0]'}.llm,"
        yield f"    expected_output={literal(task.expected_output)},"
        yield f"    context={listed},"
        yield ")"

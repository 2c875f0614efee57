"""Sizes a task's tool rounds, those that it made and those that it could make."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile

from crewviz.analysis import versions
from crewviz.analysis.tokens import count_tokens
from crewviz.analysis.tool_use import (
    SCRIPTED_DELEGATION,
    ToolRequest,
    delegates,
    has_native_tools,
    is_coworker_tool,
    plain_tool_name,
    requests_in,
    scripted_delegation,
    uses_tools,
    without_tools,
)
from crewviz.model.calls import CONTEXT_FRAMING, Call
from crewviz.model.sizes import CallSize, ToolRounds
from crewviz.model.trace import TaskRun, ToolUse, Trace

_REQUIRED = re.compile(r'"required":\s*\[(.*?)\]', re.DOTALL)
# CrewAI's words, in tokens: "Observation:", the nudge after a result, and a coworker's expected output.
_OBSERVATION, _NUDGE, COWORKERS_BRIEF = 3, 31, 17
# What older versions tell an agent in place of a list of tools.
_ANSWER_FORMAT = 60


def first_attempt(run: TaskRun) -> list[Call]:
    """Return a task's first prompt, with the tool rounds and the coworkers' calls before any retry."""
    calls = takewhile(lambda call: call.purpose != "retry", run.calls)
    return [call for call in calls if call.is_own_work or call.is_tool_work]


def tool_rounds(trace: Trace, position: int, attempt: Sequence[tuple[Call, CallSize]]) -> ToolRounds | None:
    """Measure how a task used its tools and what each round adds. Return None if it has no tools or coworkers."""
    outline, run = trace.outline, trace.tasks[position]
    if not (attempt and uses_tools(outline, position)):
        return None
    prompt, task = attempt[0][0], outline.tasks[position]
    rounds = [call for call, _ in attempt if call.purpose == "tool_round"]
    is_native = has_native_tools(prompt)
    listed = sum(segment.tokens for segment in prompt.segments if segment.kind == "tools")
    coworker = keeps = None
    request = ToolRequest(plain_tool_name(task.tools[0]) if task.tools else "", _assumed_arguments(prompt))
    if delegates(outline, position):
        request = scripted_delegation(outline.agents[_coworker(trace, position)].role, 1)
        seen = (replace(size, usage=None) for call, size in attempt if call.purpose == "delegation")
        estimate, schemas = _coworkers_call(trace, position, prompt)
        coworker = next(seen, estimate)
        if trace.crewai_version in versions.COWORKER_RESENDS_CONVERSATIONS:
            keeps = estimate.input_tokens - schemas * is_native
    asked = [call.output_tokens for call, _ in attempt if call.purpose != "delegation" and requests_in(call)]
    reminder = 0 if is_native else listed
    return ToolRounds(
        use=run.tool_use or _observed_use(rounds, reminder),
        is_assumed=run.tool_use is not None,
        most=outline.agents[task.agent or 0].max_iter,
        request_tokens=round(sum(asked) / len(asked))
        if asked
        else count_tokens(request.as_native() if is_native else request.as_written()),
        wording_tokens=_wording_tokens(trace.crewai_version, is_native),
        reminder_tokens=reminder,
        coworker=coworker,
        coworker_keeps=keeps,
        coworker_searches=coworker is not None
        and (trace.kickoff_of(position).outline.knowledge or outline.agents[_coworker(trace, position)].knowledge),
        caches_each_round=trace.crewai_version in versions.CACHE_BREAKPOINT_MOVES,
    )


def _assumed_arguments(prompt: Call) -> str:
    """Return arguments such as a rehearsal makes up for the first of the user's tools that a prompt offers."""
    schema = next((each.text for each in prompt.segments if each.kind == "tools" and not each.part), "")
    names = re.findall(r"\w+", found[1]) if (found := _REQUIRED.search(schema)) else []
    return json.dumps(dict.fromkeys(names or ["query"], "query 1.1"))


def _observed_use(rounds: Sequence[Call], reminder: int) -> ToolUse:
    """Return the number of tool rounds that a task made, and the mean size of a result."""
    if not rounds:
        return ToolUse()
    results = sum(segment.tokens for segment in rounds[-1].segments if segment.kind == "tool_result")
    return ToolUse(len(rounds), max(1, round((results - reminder * (len(rounds) // 3)) / len(rounds))))


def _wording_tokens(version: str, is_native: bool) -> int:
    """Return the tokens of CrewAI's own wording that each tool round adds."""
    if is_native:
        return _NUDGE if version in versions.OLD_EXECUTOR else 0
    return _OBSERVATION + (0 if version in versions.OLD_EXECUTOR else _NUDGE)


def _coworker(trace: Trace, position: int) -> int:
    """Return the index of the agent that a rehearsal delegates to: the task's own, or else the crew's first."""
    task, agents = trace.outline.tasks[position], trace.outline.agents
    kickoff = trace.tasks[position].kickoff
    first = sum(len(each.outline.agents) for each in trace.kickoffs[:kickoff])
    crew = range(first, first + len(trace.kickoffs[kickoff].outline.agents))
    return min(crew, key=lambda index: (index == task.agent, agents[index].role != task.assignee))


def _coworkers_call(trace: Trace, position: int, prompt: Call) -> tuple[CallSize, int]:
    """Estimate the call that a coworker makes for one delegation. Also return the size of the coworker's tools.

    The call is worded as the task's own prompt is, with another agent and a short request.
    """
    index = _coworker(trace, position)
    agent = trace.outline.agents[index]
    # An agent shows its tools in a task of its own, and a manager is lent those of the agent that the task names.
    pairs = zip(trace.outline.tasks, trace.tasks, strict=True)
    own_tasks = (
        run for task, run in pairs if (task.agent == index or task.assignee == agent.role) and task.tools == agent.tools
    )
    showing = next((run.first_prompt for run in own_tasks if run.first_prompt), prompt)
    listed = (each.text for each in showing.segments if agent.tools and each.kind == "tools" and not each.part)
    tools = [count_tokens(without_tools(text, is_coworker_tool)) for text in listed]
    if not (agent.tools or has_native_tools(prompt)) and trace.crewai_version in versions.OLD_EXECUTOR:
        tools = [_ANSWER_FORMAT]
    wording = [each.tokens for each in prompt.segments if each.kind == "framing" and each.part not in CONTEXT_FRAMING]
    texts = [agent.role, agent.text, *SCRIPTED_DELEGATION]
    for name, value in trace.inputs.items():
        texts = [text.replace(f"{{{name}}}", str(value)) for text in texts]
    tokens = sum([*tools, *wording, *map(count_tokens, texts), trace.context_header_tokens, COWORKERS_BRIEF])
    facts = trace.model_facts(agent.model)
    return CallSize(agent.model, tokens, 0, provider=facts.provider, in_rounds=True, by_coworker=True), sum(tools)

"""Sizes a summary task that has never run, from the calls of the task whose agent it borrows."""

from __future__ import annotations

import re
from dataclasses import replace

from crewviz.analysis.context_rule import agent_plans
from crewviz.analysis.forecast.rewiring import has_own_tools
from crewviz.analysis.forecast.what_if import BlankSummary
from crewviz.analysis.measure import measure_task
from crewviz.analysis.prompt_cache import cache_prefixes
from crewviz.analysis.tokens import count_tokens
from crewviz.model.calls import CONTEXT_FRAMING, Call, Segment
from crewviz.model.change import PlannedTask
from crewviz.model.outline import TaskOutline
from crewviz.model.sizes import CallSize, Prefix, TaskSize
from crewviz.model.trace import Trace

# In the wording of the crew's planning call, what opens a task's entry and what follows the last one.
_ENTRY_EDGE = re.compile(r"Task Number \d+ - $|Create the most descriptive plan.*")


def blank_summary(trace: Trace, summary: PlannedTask) -> BlankSummary:
    """Estimate a summary task's calls, without its context, from those of the task whose agent it borrows."""
    task, run, lent = summary.outline, trace.tasks[summary.lender], measure_task(trace, summary.lender)
    own_words = count_tokens(task.description) + count_tokens(task.expected_output)
    agent = None if task.agent is None else trace.outline.agents[task.agent]
    prompt = run.first_prompt
    tokens = own_words + sum(
        segment.tokens
        for segment in (prompt.segments if prompt else ())
        if _comes_with_the_agent(segment) and not _is_lenders_tool(segment, trace, summary)
    )
    kickoff = trace.kickoff_of(summary.lender)
    later_tasks = trace.tasks[summary.lender + 1 : kickoff.positions.stop]
    following = next((later.first_prompt for later in later_tasks if later.first_prompt), None)
    if prompt and following and kickoff.outline.memory:
        # By then the store also holds what the lender said.
        tokens += _memory_tokens(following) - _memory_tokens(prompt)
    model = prompt.model if prompt else agent.model if agent else ""
    main = CallSize(model, tokens, lent.answer_tokens, carries_context=True, answers=True)
    if prompt and agent_plans(trace.outline, summary.lender):
        main = CallSize(model, prompt.input_tokens + _rewording_growth(prompt, task), lent.answer_tokens, answers=True)
    main = replace(main, provider=prompt.provider if prompt else trace.model_facts(model).provider)
    if prompt and (lenders := cache_prefixes(prompt)[0]):
        # It shares its agent's system text with the lender, and the rest of its prompt with no one.
        shared = (each for each in lenders if not each.holds_context)
        main = replace(main, prefixes=(*shared, Prefix(object(), main.input_tokens, True, is_whole=True)))
    # Memory, knowledge and an agent's planning make their own calls for every task, a summary included.
    hidden = (
        replace(
            size,
            input_tokens=size.input_tokens + _rewording_growth(call, task),
            usage=None,
            prefixes=(),
            client_retries=0,
        )
        for call, size in zip(run.calls, lent.calls, strict=True)
        if call.is_made_for_every_task
    )
    # A crew's planning call lists every task, and answers with a plan for each.
    first_call = sum(len(earlier.crew_calls) for earlier in trace.kickoffs[: run.kickoff])
    planning = tuple(
        (index, entry, call.output_tokens // len(kickoff.tasks))
        for index, call in enumerate(kickoff.crew_calls, first_call)
        if (entry := _planning_entry(call, trace, summary))
    )
    blank = TaskSize(task.name, None, (main, *hidden), main.input_tokens, (), lent.answer_tokens, lent.answer_tokens)
    return BlankSummary(blank, planning)


def _planning_entry(call: Call, trace: Trace, summary: PlannedTask) -> int:
    """Return the tokens that the summary adds to the crew's planning call, or 0 if this is no such call.

    They are the lender's entry with the summary's words in it. An entry states the description twice.
    """
    segments = call.segments
    edges = [index for index, each in enumerate(segments) if each.kind == "framing" and _ENTRY_EDGE.search(each.text)]
    kickoff = trace.kickoff_of(summary.lender)
    if len(edges) != len(kickoff.tasks) + 1:
        return 0
    lender = summary.lender - kickoff.first_task
    *entry, closing = segments[edges[lender] + 1 : edges[lender + 1] + 1]
    kept = (each.tokens for each in entry if each.kind != "task" and not _is_lenders_tool(each, trace, summary))
    wording = _ENTRY_EDGE.sub("Task Number 1 - ", closing.text)
    task = summary.outline
    return sum(kept) + sum(map(count_tokens, (wording, task.description, task.description, task.expected_output)))


def _is_lenders_tool(segment: Segment, trace: Trace, summary: PlannedTask) -> bool:
    """Return whether the segment describes a tool of the lending task, which its agent would not bring along."""
    agent = summary.outline.agent
    if segment.kind != "tools" or agent is None or segment.part in ("memory_tool", "coworker_tool"):
        return False
    return not trace.outline.agents[agent].tools and has_own_tools(trace.outline, summary.lender)


def _comes_with_the_agent(segment: Segment) -> bool:
    """Return whether the agent's prompt would hold this segment for any task."""
    if segment.kind == "framing":
        return segment.part not in CONTEXT_FRAMING and "Markdown syntax" not in segment.text
    return segment.kind in ("agent", "tools", "memory", "knowledge") or segment.part == "crew_plan"


def _memory_tokens(prompt: Call) -> int:
    """Return the tokens of a prompt's recalled memory records, with the wording round them."""
    places = [index for index, segment in enumerate(prompt.segments) if segment.kind == "memory"]
    block = prompt.segments[places[0] - 1 : places[-1] + 2] if places else ()
    return sum(segment.tokens for segment in block if segment.kind in ("memory", "framing"))


def _rewording_growth(call: Call, summary: TaskOutline) -> int:
    """Return how many tokens the call grows by with the summary's words in place of the lender's."""
    if call.purpose == "planning" and any(segment.kind == "history" for segment in call.segments):
        return 0  # The call that reviews a step goes on quoting the first task that its agent had.
    stated = [segment for segment in call.segments if segment.kind == "task"]
    words = {"description": summary.description, "expected_output": summary.expected_output}
    parts = {segment.part for segment in stated}
    return sum(count_tokens(text) for part, text in words.items() if part in parts) - sum(
        each.tokens for each in stated
    )

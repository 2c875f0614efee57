"""Sizes a summary task that has never run, from the calls of the task whose agent it borrows."""

from __future__ import annotations

from dataclasses import replace

from crewviz.analysis.measure import CONTEXT_FRAMING, measure_task
from crewviz.analysis.rewiring import has_own_tools
from crewviz.analysis.tokens import count_tokens
from crewviz.model.calls import Call, Segment
from crewviz.model.change import PlannedTask
from crewviz.model.sizes import CallSize, TaskSize
from crewviz.model.trace import Trace


def blank_summary(trace: Trace, summary: PlannedTask) -> TaskSize:
    """The summary task before it is given its context and the size of its answer."""
    task, run, lent = summary.outline, trace.tasks[summary.lender], measure_task(trace, summary.lender)
    own_words = count_tokens(task.description) + count_tokens(task.expected_output)
    agent = None if task.agent is None else trace.outline.agents[task.agent]
    keeps_tools = agent is None or bool(agent.tools) or not has_own_tools(trace.outline, summary.lender)
    prompt = run.first_prompt
    tokens = own_words + sum(
        segment.tokens
        for segment in (prompt.segments if prompt else ())
        if _comes_with_the_agent(segment) and (keeps_tools or segment.kind != "tools")
    )
    following = next((later.first_prompt for later in trace.tasks[summary.lender + 1 :] if later.first_prompt), None)
    if prompt and following and trace.outline.memory:
        # By then the store also holds what the lender said.
        tokens += _recalled(following) - _recalled(prompt)
    model = prompt.model if prompt else agent.model if agent else ""
    main = CallSize(model, tokens, lent.answer_tokens, carries_context=True, answers=True)
    # Memory and knowledge make their own calls for every task, a summary included.
    hidden = (
        replace(size, input_tokens=size.input_tokens + _rewording(call, own_words), usage=None)
        for call, size in zip(run.calls, lent.calls, strict=True)
        if call.purpose in ("memory", "knowledge")
    )
    return TaskSize(task.name, None, (main, *hidden), tokens, (), lent.answer_tokens, lent.answer_tokens)


def _comes_with_the_agent(segment: Segment) -> bool:
    if segment.kind == "framing":
        return segment.label not in CONTEXT_FRAMING and "Markdown syntax" not in segment.text
    return segment.kind in ("agent", "tools", "memory", "knowledge") or segment.label == "crew plan"


def _recalled(prompt: Call) -> int:
    """Memory's records, with the wording round them."""
    places = [index for index, segment in enumerate(prompt.segments) if segment.kind == "memory"]
    block = prompt.segments[places[0] - 1 : places[-1] + 2] if places else ()
    return sum(segment.tokens for segment in block if segment.kind in ("memory", "framing"))


def _rewording(call: Call, own_words: int) -> int:
    stated = sum(segment.tokens for segment in call.segments if segment.kind == "task")
    return own_words - stated if stated else 0

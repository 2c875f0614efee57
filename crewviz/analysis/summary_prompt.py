"""Sizes the prompt of a summary task that has never run, from a prompt that its agent did get."""

from __future__ import annotations

from crewviz.analysis.measure import CONTEXT_FRAMING
from crewviz.analysis.tokens import count_tokens
from crewviz.model.change import PlannedTask
from crewviz.model.sizes import CallSize
from crewviz.model.trace import Trace


def blank_summary(trace: Trace, summary: PlannedTask) -> CallSize:
    """The summary task's one call, without its context and its answer."""
    task = summary.outline
    own_words = count_tokens(task.description) + count_tokens(task.expected_output)
    prompts = [(trace.outline.tasks[position], run.first_prompt) for position, run in enumerate(trace.tasks)]
    known = [(other, prompt) for other, prompt in prompts if prompt]
    model = "" if task.agent is None else trace.outline.agents[task.agent].model
    if not known:
        return CallSize(model, own_words, 0, carries_context=True, answers=True)
    _, prompt = min(known, key=lambda pair: (pair[0].agent != task.agent, pair[0].output_model is not None))
    shared = sum(
        segment.tokens
        for segment in prompt.segments
        if segment.kind in ("agent", "tools", "framing", "memory", "knowledge") and segment.label not in CONTEXT_FRAMING
    )
    return CallSize(model or prompt.model, shared + own_words, 0, carries_context=True, answers=True)

"""Reduces a trace to its sizes, and notes which calls would grow if a context or an answer did."""

from __future__ import annotations

from collections.abc import Iterator

from crewviz.analysis.context_rule import agent_plans
from crewviz.analysis.measure_rounds import first_attempt, tool_rounds
from crewviz.analysis.prompt_cache import cache_prefixes
from crewviz.analysis.tokens import count_tokens
from crewviz.model.calls import CONTEXT_FRAMING, Call, Segment
from crewviz.model.outline import NodeId
from crewviz.model.sizes import CallSize, ContextItem, RunSize, TaskSize, TokenRatio
from crewviz.model.trace import Trace


def measure(trace: Trace) -> RunSize:
    """Reduce a trace to the token sizes of its tasks and calls."""
    items: dict[int, ContextItem] = {}
    contexts = [_context_items(run.first_prompt, items) for run in trace.tasks]
    received = {item.source: item.tokens for item in items.values()}
    tasks = tuple(_task_size(trace, position, context, received) for position, context in enumerate(contexts))
    leftovers = {
        item.source: item.tokens
        for item in items.values()
        if item.tokens and (isinstance(item.source, str) or tasks[item.source].passed_tokens is None)
    }
    crew_calls = tuple(map(_call_size, trace.crew_calls))
    return RunSize(trace, tasks, crew_calls, leftovers=leftovers, token_ratios=dict(_token_ratios(trace)))


def uses_embeddings(trace: Trace) -> bool:
    """Return whether the run has memory or knowledge."""
    outline = trace.outline
    return outline.memory or outline.knowledge or any(agent.memory or agent.knowledge for agent in outline.agents)


def _token_ratios(trace: Trace) -> Iterator[tuple[str, TokenRatio]]:
    """Yield the ratio of the provider's counts to crewviz's, for each model with a vocabulary of its own."""
    for facts in (facts for facts in trace.models if not facts.counts_exactly):
        calls = [call for call in trace.calls if call.model == facts.name and call.error is None]
        pairs = [(call, call.usage) for call in calls if call.usage and not call.reply_usages]
        if sent := sum(call.input_tokens for call, _ in pairs):
            ratio = sum(usage.input_tokens for _, usage in pairs) / sent
            said = sum(call.output_tokens for call, _ in pairs)
            visible = sum(usage.output_tokens - usage.reasoning_tokens for _, usage in pairs)
            yield facts.name, TokenRatio(ratio, visible / said if said else ratio)


def _context_items(prompt: Call | None, items: dict[int, ContextItem]) -> tuple[ContextItem, ...]:
    """Return the source and size of each upstream output in a prompt.

    Equal segments are one object, so `items` makes one item for each, however many prompts hold it.
    """
    return tuple(
        items.get(id(segment)) or items.setdefault(id(segment), ContextItem(segment.source, segment.tokens))
        for segment in (prompt.segments if prompt else ())
        if segment.kind == "context" and segment.source is not None
    )


def measure_task(trace: Trace, position: int) -> TaskSize:
    """Return the sizes of one task, without measuring the rest of the run."""
    return _task_size(trace, position, _context_items(trace.tasks[position].first_prompt, {}), {})


def _task_size(trace: Trace, position: int, context: tuple[ContextItem, ...], received: dict[NodeId, int]) -> TaskSize:
    """Return a task's sizes. `received` has the size of each output as later prompts held it."""
    run = trace.tasks[position]
    awaits_context = not context and not agent_plans(trace.outline, position)
    output = run.output if run.status == "completed" else None
    answer = (run.accepted_answer or "") if output is not None else ""
    answering = [call for call in run.calls if call.is_own_work and call.error is None]
    final = (answering or [call for call in run.calls if answer and answer in call.reply])[-1:]
    answered = final[0].output_tokens if final and final[0].reply == answer else count_tokens(answer)
    attempt = set(map(id, first_attempt(run)))
    own = [index for index, call in enumerate(run.calls) if id(call) in attempt] or [0]
    midway = range(own[0], own[-1])
    calls = tuple(
        _call_size(
            call,
            could_carry=awaits_context and _has_room_for_context(call),
            answers=any(call is last or (call.reply == last.reply and call.is_own_work) for last in final),
            answer=answer,
            position=position,
            in_rounds=id(call) in attempt,
            is_midway=index in midway,
        )
        for index, call in enumerate(run.calls)
    )
    if output is None:
        passed = None
    elif output == answer:
        passed = answered
    else:
        passed = received[position] if position in received else count_tokens(output)
    first = next((size for call, size in zip(run.calls, calls, strict=True) if call.purpose == "task"), None)
    return TaskSize(
        name=run.name,
        original=position,
        calls=calls,
        prompt_tokens=first.input_tokens if first else 0,
        context=context,
        answer_tokens=answered,
        passed_tokens=passed,
        skipped=run.status == "skipped",
        rewritten=output is not None and answer not in output,
        continues=_continued_task(trace, position),
        tools=tool_rounds(trace, position, [pair for pair in zip(run.calls, calls, strict=True) if pair[1].in_rounds]),
    )


def _continued_task(trace: Trace, position: int) -> int | None:
    """Return the earlier task of the same agent whose conversation this task's prompt also holds, or None."""
    prompt, tasks = trace.tasks[position].first_prompt, trace.outline.tasks
    if prompt is None or all(envelope.role != "assistant" for envelope in prompt.envelopes):
        return None
    earlier = (other for other in reversed(range(position)) if trace.tasks[other].first_prompt)
    return next((other for other in earlier if tasks[other].agent == tasks[position].agent), None)


def _call_size(
    call: Call,
    could_carry: bool = False,
    answers: bool = False,
    answer: str = "",
    position: int | None = None,
    in_rounds: bool = False,
    is_midway: bool = False,
) -> CallSize:
    """Return a call's sizes, with how much of the call is context and how often it quotes the task's `answer`."""
    segments = call.segments if call.may_hold_context else ()
    context = [segment.tokens for segment in segments if segment.kind == "context" and segment.source != position]
    if context:
        # Alone, the header introduces a guardrail's feedback, and stays whatever the context is.
        context += [segment.tokens for segment in segments if segment.part in CONTEXT_FRAMING]
    quotes = answer and call.may_quote_answer
    prefixes, look_back = cache_prefixes(call)
    return CallSize(
        model=call.model,
        input_tokens=sum([segment.tokens for segment in call.segments]),
        output_tokens=call.output_tokens,
        usage=call.usage,
        failed=call.error is not None,
        carries_context=could_carry or bool(context),
        context_tokens=sum(context),
        answers=answers,
        answer_copies=sum(_quotes(segment, answer, position) for segment in call.segments) if quotes else 0,
        provider=call.provider,
        service_tier=call.service_tier,
        prefixes=prefixes,
        look_back=look_back,
        client_retries=call.client_retries,
        reply_usages=call.reply_usages,
        resent_tokens=0 if call.purpose == "task" else sum([each.tokens for each in call.segments if each.resent]),
        in_rounds=in_rounds,
        by_coworker=call.purpose == "delegation" or (is_midway and call.purpose in ("memory", "knowledge")),
        purpose=call.purpose,
        saves_fact=call.purpose == "memory" and any("Content to store:" in each.text for each in call.segments),
    )


def _quotes(segment: Segment, answer: str, position: int | None) -> bool:
    """Return whether the segment quotes the answer of the task at this position."""
    if segment.kind == "context":
        return segment.source == position
    return segment.kind in ("history", "feedback", "unknown") and answer in segment.text


def _has_room_for_context(call: Call) -> bool:
    """Return whether the call would hold the task's context, if the task had any.

    A guardrail's feedback takes the context's place, in the message that states the task.
    """
    if not call.may_hold_context:
        return False
    stated = {segment.message for segment in call.segments if segment.kind == "task"}
    return not any(segment.kind == "feedback" and segment.message in stated for segment in call.segments)

"""Forecasts a task's calls with another number of tool rounds, or with tool results of another size."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from crewviz.analysis.billing import Pricing, total_cost
from crewviz.analysis.forecast.memory import coworkers_saving_calls
from crewviz.analysis.forecast.resizing import resized
from crewviz.analysis.model_families import family_of
from crewviz.analysis.wording import counted, dollars, listing, quote
from crewviz.model.sizes import CallSize, Prefix, RunSize, TaskSize, ToolRounds
from crewviz.model.trace import ToolUse

_ROUNDS_TO_A_REMINDER = 3
# The input and output tokens of the call in which a coworker turns an assumed delegation into a query.
_SEARCH = 200, 42


def with_tool_use(task: TaskSize, calls: int | None, result_tokens: int | None) -> TaskSize:
    """Return the task's sizes with this many tool calls and this size of result. None keeps the run's value."""
    if (tools := task.tools) is None or task.passed_tokens is None:
        return task
    use = ToolUse(
        min(tools.use.calls if calls is None else calls, tools.most), result_tokens or tools.use.result_tokens
    )
    if use == tools.use:
        return task
    start = next(index for index, call in enumerate(task.calls) if call.in_rounds)
    own = [call for call in task.calls if call.in_rounds and not call.by_coworker]
    later = (call for call in task.calls[start:] if not (call.in_rounds or call.by_coworker))
    tools = replace(tools, use=use, is_assumed=tools.is_assumed or calls is not None)
    saves = coworkers_saving_calls(task, use.result_tokens) if tools.coworker else ()
    return replace(task, calls=(*task.calls[:start], *_round_calls(own, tools, saves), *later), tools=tools)


def _round_calls(own: Sequence[CallSize], tools: ToolRounds, saves: Sequence[CallSize]) -> Iterator[CallSize]:
    """Yield the size of each call in the assumed tool rounds. Each round sends the whole conversation again.

    `saves` are the calls that memory makes after each delegation.
    """
    sent, before = own[0].input_tokens, 0
    previous = own[0]
    for number in range(tools.use.calls + 1):
        model = own[min(number, len(own) - 1)]
        is_last = number == tools.use.calls
        reply = own[-1].output_tokens if is_last else tools.request_tokens
        call = resized(model, sent - model.input_tokens, reply - model.output_tokens)
        if number and own[0].prefixes:
            call = _with_round_caching(previous, call, own[0].prefixes, tools.caches_each_round)
        if number >= len(own):
            call = replace(call, client_retries=0)
        previous = call
        yield replace(call, answers=is_last and own[-1].answers, resent_tokens=before)
        if not is_last and (coworker := tools.coworker):
            if tools.coworker_searches:
                yield CallSize(
                    coworker.model, *_SEARCH, provider=coworker.provider, by_coworker=True, purpose="knowledge"
                )
            kept = 0 if tools.coworker_keeps is None else tools.coworker_keeps + tools.use.result_tokens
            yield replace(resized(coworker, number * kept), output_tokens=tools.use.result_tokens)
            yield from saves
        reminder = 0 if (number + 1) % _ROUNDS_TO_A_REMINDER else tools.reminder_tokens
        before = sent
        sent += tools.request_tokens + tools.use.result_tokens + tools.wording_tokens + reminder


def _with_round_caching(
    previous: CallSize, call: CallSize, opening: Sequence[Prefix], caches_each_round: bool
) -> CallSize:
    """Return a later round's call with its cache prefixes and usage set to follow the previous round.

    The round keeps the first prompt's breakpoints, may add one at its end, and reads what the previous round wrote.
    """
    prefixes = [replace(each, is_whole=False) for each in opening]
    written_before = previous.prefixes[-1].key
    if caches_each_round:
        prefixes.append(Prefix(hash((written_before, call.input_tokens)), call.input_tokens, True, is_whole=True))
    usage = call.usage
    if usage and previous.usage and not (call.reply_usages or previous.reply_usages):
        read = min(previous.usage.cached_tokens + previous.usage.cache_write_tokens, usage.input_tokens)
        writes = caches_each_round and usage.input_tokens >= family_of(call.model).cache_minimum
        usage = replace(usage, cached_tokens=read, cache_write_tokens=(usage.input_tokens - read) * writes)
    return replace(call, prefixes=tuple(prefixes), look_back=(written_before,), usage=usage)


A_FEW_CALLS = ToolUse(calls=3, result_tokens=1000)


def with_a_few_calls(sizes: RunSize) -> RunSize:
    """Return the run's sizes with `A_FEW_CALLS` assumed for each task that was assumed to call none of its tools."""
    calls, size = A_FEW_CALLS.calls, A_FEW_CALLS.result_tokens
    tasks = (with_tool_use(task, calls, size) if task.leaves_tools_idle else task for task in sizes.tasks)
    return replace(sizes, tasks=tuple(tasks), is_forecast=True)


def assumption_note(sizes: RunSize) -> str | None:
    """Return the note on which tool use is assumed in which tasks, or None if no tool call is assumed."""
    names: dict[ToolUse, dict[str, None]] = {}
    for task in sizes.tasks:
        if task.tools and task.tools.is_assumed and task.tools.use.calls:
            names.setdefault(task.tools.use, {})[quote(task.name)] = None
    uses = [
        f"{counted(use.calls, 'call')} of {use.result_tokens:,} tokens in {listing(tasks)}"
        for use, tasks in names.items()
    ]
    return f"Tool use is assumed: {'; '.join(uses)}." if uses else None


def floor_note(sizes: RunSize, price: Pricing = None) -> str | None:
    """Return the note that the figures are a floor, with what a few tool calls would cost, or None if they are not."""
    if not (idle := list(dict.fromkeys(quote(task.name) for task in sizes.tasks if task.leaves_tools_idle))):
        return None
    example = with_a_few_calls(sizes)
    cost = total_cost(example, price)
    has, each = ("has", "") if len(idle) == 1 else ("have", " each")
    return (
        f"These figures are a floor: {listing(idle)} {has} tools or coworkers, and no tool call was assumed. "
        f"With {A_FEW_CALLS.calls} calls of {A_FEW_CALLS.result_tokens:,} tokens{each}, the run would send "
        f"{example.billed.input_tokens:,} input tokens{f' and cost {dollars(cost)}' if cost else ''}. "
        "Set `tool_calls` and `tool_result_tokens` to what you expect."
    )

"""Names the part of a run's cost that is most worth cutting."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from crewviz.analysis import versions
from crewviz.analysis.checks.checked_run import CheckedRun, finding
from crewviz.analysis.forecast.resizing import resized
from crewviz.analysis.forecast.what_if import without_context
from crewviz.analysis.tokens import count_tokens
from crewviz.analysis.tool_use import plain_tool_name, requests_in, tool_results, without_tools
from crewviz.analysis.wording import listing, quote
from crewviz.model.calls import Segment
from crewviz.model.finding import Finding
from crewviz.model.sizes import RunSize

_WORTH_A_WARNING, _WORTH_A_FINDING, _WORTH_A_MENTION = 0.5, 0.2, 0.05
_A_SHORT_RESULT, _MANY_RESULTS = 600, 5
_NAME_IN_SCHEMA = re.compile(r'"name":\s*"([^"]+)"')


class _Lever(NamedTuple):
    """One part of a run's cost that could be cut, and how to cut it."""

    name: str
    fix: str
    without: RunSize
    """The run with none of it."""
    change: dict[str, Any] | None = None


def biggest_lever(run: CheckedRun) -> Iterator[Finding]:
    """Report the largest part of the run's cost that could be cut: context, tool results, memory or unused tools.

    Where context is all that there is to cut, `implicit-context-growth` speaks for it.
    """
    levers = (_tool_results, _memory, _unused_tools) if run.trace.status == "completed" else ()
    if not (others := [lever for measure in levers if (lever := measure(run))]):
        return
    context = _Lever(
        "context",
        "Ask the earlier tasks for shorter answers, or list in `context=[...]` only what a recording shows to be used.",
        without_context(run.sizes),
    )
    parts = sorted(((run.bill - run.bill_of(each.without), each) for each in (context, *others)), key=lambda x: -x[0])
    if not any(part > _WORTH_A_FINDING * run.bill for part, lever in parts if lever is not context):
        return
    (most, biggest), *rest = parts
    share = most / run.bill
    message = (
        f"The biggest lever is {biggest.name}: {run.worded(most)} of the run's {run.worded(run.bill)} ({share:.0%})."
    )
    if smaller := [f"{lever.name} ({run.worded(part)})" for part, lever in rest if part > _WORTH_A_MENTION * run.bill]:
        message += f" After it {'comes' if len(smaller) == 1 else 'come'} {listing(smaller)}."
    found = finding("biggest-lever", None, message, biggest.fix, change=biggest.change)
    # A rehearsal only assumes the sizes of results and memories.
    is_warning = run.trace.origin == "recording" and biggest is not context and share > _WORTH_A_WARNING
    yield replace(found, severity="warning") if is_warning else found


def _tool_results(run: CheckedRun) -> _Lever | None:
    """Return the lever of tool results, with advice on the tool whose results weigh most."""
    results = [(at, *each) for at, task in run.runs.items() for each in tool_results(task.calls)]
    if not (results := [(at, asked, got) for at, asked, got in results if got.part != "memory_tool"]):
        return None
    weights: Counter[str] = Counter()
    for _, asked, got in results:
        weights[asked.name] += got.tokens
    [(tool, _)] = weights.most_common(1)
    own = [(at, got) for at, asked, got in results if asked.name == tool]
    longest, is_coworkers = max(got.tokens for _, got in own), own[0][1].part == "coworker_tool"
    [(busiest, times)] = Counter(at for at, _ in own).most_common(1)
    fix = f"Have {quote(tool)} return less: its results run to {longest:,} tokens, and each later round resends them."
    change = None
    if is_coworkers:
        fix = f"Have coworkers answer {quote(tool)} more briefly: each answer is sent again in every later round."
    elif longest > 2 * _A_SHORT_RESULT:
        change = {"max_tool_result": {at: _A_SHORT_RESULT for at, got in own if got.tokens > _A_SHORT_RESULT}}
        fix += f" `run.what_if(max_tool_result={_A_SHORT_RESULT})` forecasts cutting them short, and gives the code."
    if times >= _MANY_RESULTS:
        fix += f" {run.name(busiest)} calls it {times} times, and a lower `max_iter` would allow fewer calls."

    def tokens(segment: Segment) -> int:
        return segment.tokens * (segment.kind == "tool_result" and segment.part != "memory_tool")

    return _Lever("tool results", fix, _sizes_without(run, tokens), change)


def _memory(run: CheckedRun) -> _Lever | None:
    """Return the lever of memory: its hidden calls, its tools and what it recalls."""
    if not any(task.memory for task in run.outline.tasks):
        return None
    cheaper = "" if run.trace.crewai_version in versions.OLD_EXECUTOR else ", or give `Memory` a cheaper `llm`"

    def tokens(segment: Segment) -> int:
        return segment.tokens * (segment.kind == "memory" or segment.part == "memory_tool")

    fix = f"Turn off `memory` where `context` can carry what a task needs{cheaper}."
    return _Lever("memory", fix, _sizes_without(run, tokens, keeps_memory=False))


def _unused_tools(run: CheckedRun) -> _Lever | None:
    """Return the lever of the tools that a recording offers and never calls."""
    if run.trace.origin != "recording" or not any(task.tools for task in run.outline.tasks):
        return None
    used = {plain_tool_name(request.name) for call in run.trace.calls for request in requests_in(call)}
    offered = {plain_tool_name(name): name for task in run.outline.tasks for name in task.tools}
    unused = {plain: name for plain, name in offered.items() if plain not in used}

    def tokens(segment: Segment) -> int:
        if segment.kind != "tools" or segment.part is not None:
            return 0
        if segment.message is None and (named := _NAME_IN_SCHEMA.search(segment.text)):
            return segment.tokens * (plain_tool_name(named[1]) not in used)
        return count_tokens(segment.text) - count_tokens(without_tools(segment.text, lambda name: name in unused))

    fix = (
        f"Every call describes {listing(map(quote, unused.values())) or 'them'}. "
        "Offer each task only the tools that it needs, with `Task(tools=[...])`."
    )
    return _Lever("tools that were never used", fix, _sizes_without(run, tokens))


def _sizes_without(run: CheckedRun, tokens: Callable[[Segment], int], *, keeps_memory: bool = True) -> RunSize:
    """Return the run's sizes with so many `tokens` taken from each segment, and perhaps without memory's own calls."""
    tasks = []
    for each, task in zip(run.trace.tasks, run.sizes.tasks, strict=True):
        # In a forecast, memory may make more or fewer calls than the run did.
        made = (call for call in each.calls if call.purpose != "memory")
        places = (at for at, size in enumerate(task.calls) if size.purpose != "memory")
        taken = {at: sum(map(tokens, call.segments)) for at, call in zip(places, made, strict=True)}
        calls = (resized(size, -taken.get(at, 0)) for at, size in enumerate(task.calls) if keeps_memory or at in taken)
        tasks.append(replace(task, calls=tuple(calls)))
    return replace(run.sizes, tasks=tuple(tasks))

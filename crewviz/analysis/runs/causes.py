"""Says why one run cost more than the usual ones, by the largest thing that it has and they lack."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from statistics import median_low
from typing import Literal, NamedTuple

from crewviz.analysis.task_kinds import TaskKind, task_kinds
from crewviz.analysis.tokens import count_tokens
from crewviz.analysis.tool_use import largest_result, tool_results
from crewviz.analysis.wording import counted, how_often, listing, quote
from crewviz.model.trace import TaskRun, Trace

CauseCode = Literal[
    "tool-result", "loop", "retries", "long-input", "route", "long-answer", "recall", "model", "cache", "other",
    "failure", "unsourced-detail",
]  # fmt: skip
TASK = "\0"
"""Stands in a cause's sentences for the name of its task, which a report without text has to word differently."""

_OUTPUT_PRICE_RATIO = 4
# Below this share of the run's tokens, more text is not what made it dear.
_LEAST_EXCESS = 0.1


class Cause(NamedTuple):
    """One reason that a run stands out."""

    code: CauseCode
    task: int | None
    sentence: str
    bare_sentence: str
    """The same, with none of the run's text."""
    excess: float = 0
    """About how many input tokens it adds."""
    call: int | None = None


class _Profile(NamedTuple):
    """The sizes of one task in one run, in tokens or in counts."""

    total: int = 0
    largest_result: int = 0
    tool_calls: int = 0
    round_tokens: int = 0
    retries: int = 0
    retry_tokens: int = 0
    own_text: int = 0
    output: int = 0
    recalled: int = 0
    cached: int = 0


class Usual:
    """What each kind of task does in some ordinary runs: the median of each of its sizes."""

    def __init__(self, traces: Sequence[Trace]) -> None:
        runs: dict[TaskKind, list[TaskRun]] = {}
        visits = [Counter(kind for kind, _, _ in _tasks_that_ran(trace)) for trace in traces]
        for kind, _, run in (each for trace in traces for each in _tasks_that_ran(trace)):
            runs.setdefault(kind, []).append(run)
        self.visits = {kind: median_low(each[kind] for each in visits) for kind in runs}
        self.profiles = {
            kind: _Profile(*map(median_low, zip(*map(_profile, same), strict=True))) for kind, same in runs.items()
        }
        self.models = {kind: {call.model for run in same for call in run.calls} for kind, same in runs.items()}
        self.tool_calls = {kind: [_tools_called(run) for run in same] for kind, same in runs.items()}
        self.inputs = [trace.inputs for trace in traces]

    def growth_of(self, tasks: Sequence[_Profile]) -> float:
        """Return the size of a run with these tasks, as a multiple of the usual."""
        usual = [profile for kind, profile in self.profiles.items() for _ in range(self.visits[kind])]
        own, normal = (sum(each.total + _weighted(each.output) for each in side) for side in (tasks, usual))
        return own / max(normal, 1)


def cause_of(trace: Trace, usual: Usual, ratio: float) -> Cause:
    """Return what adds most to a run's cost, which is `ratio` times the usual."""
    tasks = [(kind, at, _profile(run)) for kind, at, run in _tasks_that_ran(trace)]
    known = [(kind, at, own, usual.profiles[kind]) for kind, at, own in tasks if usual.visits.get(kind)]
    causes = [*_longer_route(trace, tasks, usual), *_long_input(trace, known, usual)]
    for kind, position, own, normal in known:
        causes += _in_one_task(trace, position, own, normal, usual.tool_calls[kind])
    best = max(causes, key=lambda cause: cause.excess, default=None)
    best = best if best and best.excess > _LEAST_EXCESS * sum(own.total for _, _, own in tasks) else None
    # Cost is size times rate, so the rate is the larger factor where the ratio is over the square of the growth.
    if best and ratio <= usual.growth_of([own for _, _, own in tasks]) ** 2:
        return best
    for kind, position, _, _ in known:
        if others := {call.model for call in trace.tasks[position].calls} - usual.models[kind]:
            said = f"{TASK} ran on {listing(sorted(others))}; {listing(sorted(usual.models[kind]))} is usual."
            return Cause("model", position, said, said)
    if best:
        return best
    if missed := [(normal.cached - own.cached, at) for _, at, own, normal in known if 2 * own.cached < normal.cached]:
        said = f"{TASK} read {max(missed)[0]:,} fewer tokens from the cache than usual."
        return Cause("cache", max(missed)[1], said, said)
    if not known:
        return Cause("other", None, "", "")
    _, position, own, normal = max(known, key=lambda task: task[2].total - task[3].total)
    said = f"{TASK} was billed for {own.total:,} input tokens; {normal.total:,} is usual."
    return Cause("other", position, said, said)


def _tasks_that_ran(trace: Trace) -> Iterator[tuple[TaskKind, int, TaskRun]]:
    return (
        (kind, at, run) for at, (kind, run) in enumerate(zip(task_kinds(trace), trace.tasks, strict=True)) if run.calls
    )


def _tools_called(run: TaskRun) -> Counter[str]:
    return Counter(request.name for request, _ in tool_results(run.calls))


def _profile(run: TaskRun) -> _Profile:
    first = run.first_prompt.segments if run.first_prompt else ()
    # What follows a retry's first call belongs to the retry.
    retried = next((at for at, call in enumerate(run.calls) if call.purpose == "retry"), len(run.calls))
    repeated = sum(usage.input_tokens for call in run.calls for usage in call.reply_usages[1:])
    largest = largest_result(run.calls)
    return _Profile(
        total=max(run.input_tokens, run.billed_input_tokens),
        largest_result=largest.tokens if largest else 0,
        tool_calls=_tools_called(run).total(),
        round_tokens=sum(call.input_tokens for call in run.calls[:retried] if call.is_tool_work),
        retries=sum((call.purpose == "retry") + len(call.reply_usages[1:]) for call in run.calls),
        retry_tokens=repeated + sum(call.input_tokens + _weighted(call.output_tokens) for call in run.calls[retried:]),
        own_text=sum(each.tokens for each in first if each.kind in ("task", "agent", "unknown")),
        output=max((call.billed.output_tokens for call in run.calls), default=0),
        recalled=sum(each.tokens for each in first if each.kind in ("memory", "knowledge")),
        cached=sum(call.billed.cached_tokens for call in run.calls),
    )


def _weighted(output_tokens: int) -> int:
    return _OUTPUT_PRICE_RATIO * output_tokens


def _longer_route(trace: Trace, tasks: list[tuple[TaskKind, int, _Profile]], usual: Usual) -> Iterator[Cause]:
    """Yield the cause for a run whose tasks ran more often than usual, naming the one that adds most."""
    extra: dict[TaskKind, list[tuple[int, int]]] = {}
    seen: Counter[TaskKind] = Counter()
    for kind, position, own in tasks:
        seen[kind] += 1
        if seen[kind] > usual.visits.get(kind, 0):
            extra.setdefault(kind, []).append((position, own.total + _weighted(own.output)))
    if extra:
        weights = {kind: sum(tokens for _, tokens in visits) for kind, visits in extra.items()}
        kind = max(weights, key=weights.__getitem__)
        position, normal = extra[kind][0][0], usual.visits.get(kind, 0)
        step = trace.tasks[position].step
        place = "" if step is None else f", in the step {quote(trace.steps[step].name)},"
        rest = f"{how_often(normal)} is usual" if normal else "it usually does not run"
        said = f"It took a longer route: {TASK}{place} ran {how_often(seen[kind])}; {rest}."
        yield Cause("route", position, said, said, sum(weights.values()))


def _long_input(trace: Trace, tasks: list[tuple[TaskKind, int, _Profile, _Profile]], usual: Usual) -> Iterator[Cause]:
    """Yield the cause for a run whose tasks have more text of their own than usual, naming the input that grew."""
    excesses = {at: (own.own_text - normal.own_text) * len(trace.tasks[at].calls) for _, at, own, normal in tasks}
    if not excesses or excesses[position := max(excesses, key=excesses.__getitem__)] <= 0:
        return
    own, normal = next((own.own_text, normal.own_text) for _, at, own, normal in tasks if at == position)
    said = bare = f"A long input: the text of {TASK} is {own:,} tokens; {normal:,} is usual."
    sizes = {
        name: (_tokens_in(value), median_low(_tokens_in(inputs.get(name, "")) for inputs in usual.inputs))
        for name, value in trace.inputs.items()
    }
    name = max(sizes, key=lambda name: sizes[name][0] - sizes[name][1], default=None)
    if name is not None and 2 * (sizes[name][0] - sizes[name][1]) > own - normal:
        said = f"A long input: {quote(name)} puts {sizes[name][0]:,} tokens into {TASK}; {sizes[name][1]:,} is usual."
    yield Cause("long-input", position, said, bare, sum(excess for excess in excesses.values() if excess > 0))


def _tokens_in(value: object) -> int:
    return count_tokens(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))


def _in_one_task(
    trace: Trace, position: int, own: _Profile, normal: _Profile, usual_calls: list[Counter[str]]
) -> Iterator[Cause]:
    """Yield each way in which one task did more than usual."""
    run, heavy = trace.tasks[position], 0
    if (largest := largest_result(run.calls)) and own.largest_result > 2 * normal.largest_result:
        others = sorted(result.tokens for _, result in tool_results(run.calls))[:-1]
        heavy = (largest.tokens - max(normal.largest_result, median_low(others or [0]))) * largest.times_sent
        size, ending = counted(largest.tokens, "token"), f", sent {how_often(largest.times_sent)}."
        arguments = f" for {quote(largest.request.arguments)}" * (largest.request.arguments not in ("", "{}"))
        said = f"In {TASK}, {quote(largest.request.name)} returned {size}{arguments}{ending}"
        yield Cause("tool-result", position, said, f"In {TASK}, a tool returned {size}{ending}", heavy, largest.call)
    if own.tool_calls > normal.tool_calls:
        called = _tools_called(run)
        usually = {tool: median_low(each[tool] for each in usual_calls) for tool in called}
        tool = max(called, key=lambda name: called[name] - usually[name])
        ending = f"{how_often(called[tool])}; {how_often(usually[tool]) if usually[tool] else 'never'} is usual."
        said, bare = (f"{TASK} called {name} {ending}" for name in (quote(tool), "one tool"))
        yield Cause("loop", position, said, bare, own.round_tokens - normal.round_tokens - heavy)
    if own.retries > normal.retries:
        rejected = [each.function for each in run.invocations if each.passed is False and each.feedback is not None]
        bare = f"{TASK} was retried {how_often(own.retries)}"
        said = f"{bare}, as the guardrail {quote(rejected[0].name)} rejected its answers" if rejected else bare
        yield Cause("retries", position, f"{said}.", f"{bare}.", own.retry_tokens - normal.retry_tokens)
    readers = sum(each.source == position for call in trace.calls for each in call.segments if each.kind == "context")
    said = f"A long answer: {TASK} was billed for {own.output:,} output tokens; {normal.output:,} is usual."
    yield Cause("long-answer", position, said, said, (own.output - normal.output) * (_OUTPUT_PRICE_RATIO + readers))
    said = f"Memory and knowledge gave {TASK} {own.recalled:,} tokens; {normal.recalled:,} is usual."
    yield Cause("recall", position, said, said, (own.recalled - normal.recalled) * len(run.calls))

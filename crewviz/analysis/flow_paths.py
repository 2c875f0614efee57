"""Works out which steps of a Flow can run, under which labels, and why a step did not."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice, product
from typing import Literal, NamedTuple

from crewviz.model.flow import FlowOutline, Step, StepOutline
from crewviz.model.trace import Trace

Way = tuple[tuple[str, str], ...]
"""The (router, label) pairs that lead to a step, in order."""
Reason = Literal["not chosen", "cannot be reached", "cut off"]

_MOST_WAYS = 8
_MOST_JOINS = 512


class Unrun(NamedTuple):
    """A step that did not run, and why. It is "cut off" when a failure, a pause or a cut loop came before it."""

    flow: FlowOutline
    step: StepOutline
    reason: Reason


class SkippedCalls(NamedTuple):
    """A step that ran to its end, and made fewer model calls than its code has."""

    flow: FlowOutline
    step: StepOutline
    made: int


def visits_to(traces: Sequence[Trace], flow: FlowOutline) -> Iterator[Step]:
    """Yield every visit to a step of this Flow in any of the runs."""
    return (step for trace in traces for step in trace.steps if trace.flows[step.flow] == flow)


def ways_to(flow: FlowOutline, labels: Mapping[str, Sequence[str]], given: Sequence[str] = ()) -> dict[str, list[Way]]:
    """Return some ways to each step that can run, if each router has these labels and the `given` steps run anyway."""
    ways: dict[str, list[Way]] = {step.name: [()] for step in flow.steps if step.is_start or step.name in given}

    def ways_of(trigger: str) -> list[Way]:
        routers = (router for router, own in labels.items() if trigger in own)
        return [*ways.get(trigger, ()), *((*way, (each, trigger)) for each in routers for way in ways.get(each, ()))]

    def joined(parts: Sequence[Way]) -> Way | None:
        way = tuple(dict.fromkeys(pair for part in parts for pair in part))
        routers = [router for router, _ in way]
        return None if any(routers.count(each) > 1 and _runs_once(flow, each, labels) for each in routers) else way

    for _ in flow.steps:
        before = {name: list(found) for name, found in ways.items()}
        for step in flow.steps:
            joins = (
                parts for group in step.conditions() for parts in islice(product(*map(ways_of, group)), _MOST_JOINS)
            )
            found = [*ways.get(step.name, ()), *(way for way in map(joined, joins) if way is not None)]
            if found:
                ways[step.name] = sorted(dict.fromkeys(found), key=len)[:_MOST_WAYS]
        if ways == before:
            break
    return ways


def _runs_once(flow: FlowOutline, name: str, labels: Mapping[str, Sequence[str]], behind: tuple[str, ...] = ()) -> bool:
    """Return whether a step surely runs at most once in a kickoff, so that as a router it takes only one label."""
    step = flow.step(name)
    if name in behind or len(step.conditions()) + step.is_start > 1:
        return False
    names = {each.name for each in flow.steps}
    sources = [[*{trigger} & names, *(each for each in labels if trigger in labels[each])] for trigger in step.triggers]
    return all(len(each) == 1 and _runs_once(flow, each[0], labels, (*behind, name)) for each in sources)


def possible_labels(traces: Sequence[Trace], flow: FlowOutline) -> dict[str, list[str]]:
    """Return the labels that each router may take. One whose code does not show them all may take any."""
    names = {step.name for step in flow.steps}
    awaited = [trigger for step in flow.steps for trigger in step.triggers if trigger not in names]
    labels = {step.name: [*step.labels, *awaited * step.has_other_labels] for step in flow.steps if step.is_router}
    for visit in visits_to(traces, flow):
        if visit.route is not None and visit.route not in labels.setdefault(visit.name, []):
            labels[visit.name].append(visit.route)
    return labels


def unrun_steps(traces: Sequence[Trace]) -> Iterator[Unrun]:
    """Yield each step that ran in none of these runs of one Flow, with the reason."""
    for flow in dict.fromkeys(flow for trace in traces for flow in trace.flows):
        ran = [visit.name for visit in visits_to(traces, flow)]
        if all(step.name in ran for step in flow.steps):
            continue
        labels = possible_labels(traces, flow)
        # With no plain start, CrewAI starts the conditional ones, and only a run shows which those are.
        has_start = ran or any(step.is_start for step in flow.steps)
        can_run = _can_run(traces, flow, labels) if has_start else {step.name for step in flow.steps}
        pending = {name for trace in traces for name in _pending(trace, flow, labels)}
        for step in (step for step in flow.steps if step.name not in ran):
            reason: Reason = "cut off" if step.name in pending else "not chosen"
            yield Unrun(flow, step, reason if step.name in can_run else "cannot be reached")


def _can_run(traces: Sequence[Trace], flow: FlowOutline, labels: Mapping[str, Sequence[str]]) -> set[str]:
    """Return the steps that can run. That includes any which was seen to, or which another calls as a plain method."""
    ran = [visit.name for visit in visits_to(traces, flow)]
    heard = tuple(step for step in flow.steps if step.name in ran or not overruling_router(traces, flow, step))
    given = [name for step in flow.steps for name in step.calls_steps]
    while True:
        found = ways_to(FlowOutline(flow.name, heard), labels, given)
        if (unexplained := next((name for name in ran if name not in found and name not in given), None)) is None:
            return set(found)
        given.append(unexplained)


def _pending(trace: Trace, flow: FlowOutline, labels: Mapping[str, Sequence[str]]) -> set[str]:
    """Return the steps that a run which ended early could still have come to, after the labels that it took."""
    visits = list(visits_to([trace], flow))
    if trace.status == "completed" and all(visit.status == "completed" for visit in visits):
        return set()
    latest = {visit.name: visit for visit in visits}
    decided = {name: [visit.route or ""] for name, visit in latest.items() if visit.status == "completed"}
    return set(ways_to(flow, {name: decided.get(name, own) for name, own in labels.items()}, list(latest)))


def overruling_router(traces: Sequence[Trace], flow: FlowOutline, step: StepOutline) -> tuple[str, str, str] | None:
    """Return (router, label, later router) if a router was not started by a label that it listens for, or else None.

    Of several routers on one step, CrewAI passes only the last one's label on to further routers.
    """
    if not step.is_router or step.needs_all:
        return None
    for trace in (trace for trace in traces if trace.status == "completed"):
        routed = [visit for visit in visits_to([trace], flow) if flow.step(visit.name).is_router]
        for at, visit in enumerate(routed):
            later = (each for each in routed[at + 1 :] if each.trigger == visit.trigger and each.name != visit.name)
            if visit.route in step.triggers and (rival := next(later, None)):
                return visit.name, str(visit.route), rival.name
    return None


def skipped_calls(traces: Sequence[Trace]) -> Iterator[SkippedCalls]:
    """Yield each step that completed, and in none of these runs made all the model calls that its code has."""
    for flow in dict.fromkeys(flow for trace in traces for flow in trace.flows):
        completed = {visit.name for visit in visits_to(traces, flow) if visit.status == "completed"}
        for step in (step for step in flow.steps if step.model_calls and step.name in completed):
            made = [_made_by(trace, flow, step.name) for trace in traces]
            # Two branches of a step may each be taken on a route of their own.
            count = max(*map(len, made), len({each for some in made for each in some}))
            if count < step.model_calls:
                yield SkippedCalls(flow, step, count)


def _made_by(trace: Trace, flow: FlowOutline, name: str) -> list[object]:
    """Return something to know each kickoff by that a step made in a run, of a crew, a model or a nested Flow."""
    own = {at for at, step in enumerate(trace.steps) if step.name == name and trace.flows[step.flow] == flow}
    kickoffs = (each.outline.tasks for each in trace.kickoffs if each.step in own)
    nested = (step.name for step in trace.steps if step.parent in own and step.trigger is None)
    return [*(tuple((task.name, task.description[:40]) for task in tasks) for tasks in kickoffs), *nested]

"""Finds the models that differ between two runs, and the inputs, options and routes that make them unlike."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

from crewviz.analysis.compare import Matches, in_both_runs, task_names
from crewviz.analysis.wording import listing, quote
from crewviz.model.calls import Call
from crewviz.model.difference import ModelChange
from crewviz.model.trace import Trace

_NOT_SIZES = ("recording", "scripted")


def model_changes(before: Trace, after: Trace, matches: Matches) -> tuple[ModelChange, ...]:
    """Return each model that took the place of another, with the tasks in which it did."""
    tasks: defaultdict[tuple[str, str], list[int]] = defaultdict(list)
    for was, now in in_both_runs(matches):
        for swap in dict.fromkeys(_swaps(before.tasks[was].calls, after.tasks[now].calls)):
            tasks[swap].append(now)
    for swap in _swaps(before.crew_calls, after.crew_calls):
        tasks.setdefault(swap, [])
    unseen = "" if after.origin == "recording" else " Only a new recording can show how its answers differ."
    return tuple(
        ModelChange(
            old,
            new,
            tuple(positions),
            f"The model is now {new}, not {old}, in {task_names(after, positions) or 'the calls of the crew'}.{unseen}",
        )
        for (old, new), positions in tasks.items()
    )


def _swaps(before: Sequence[Call], after: Sequence[Call]) -> Iterator[tuple[str, str]]:
    """Yield the old and new models of each kind of call that both runs made, where those differ."""
    for purpose in dict.fromkeys(call.purpose for call in after):
        old, new = (sorted({_model(call) for call in calls if call.purpose == purpose}) for calls in (before, after))
        if old and not set(new) <= set(old):
            yield listing(old), listing(new)


def _model(call: Call) -> str:
    """Return a call's model, without the provider's prefix, which some versions of CrewAI keep."""
    return call.model.removeprefix(f"{call.provider}/")


def fairness_notes(before: Trace, after: Trace, matches: Matches) -> Iterator[str]:
    """Yield a note for each way in which the runs were made differently, and so differ whatever the edit."""
    if names := listing(dict.fromkeys(_differing_inputs(before, after, matches))):
        yield f"The runs have different inputs for {names}, which the figures include."
    if all(run.origin == "rehearsal" and run.options.get("outputs") not in _NOT_SIZES for run in (before, after)):
        given = (name for name in before.options | after.options if name not in ("inputs", "routes"))
        if bool(before.options) != bool(after.options):
            yield "One run was saved without its rehearsal options. The figures are fair only if both had the same."
        elif names := listing(f"`{name}`" for name in given if before.options.get(name) != after.options.get(name)):
            yield f"The runs were rehearsed with different {names}, which the figures include."
    old, new = _routes(before), _routes(after)
    if names := listing(quote(router) for router in new if old.get(router, new[router]) != new[router]):
        yield f"The runs took different routes at {names}, which the figures include."


def _differing_inputs(before: Trace, after: Trace, matches: Matches) -> Iterator[str]:
    """Yield the placeholders that the same kickoff filled differently in the two runs."""
    for was, now in dict.fromkeys(
        (before.tasks[was].kickoff, after.tasks[now].kickoff) for was, now in in_both_runs(matches)
    ):
        old, new = before.kickoffs[was], after.kickoffs[now]
        # A Flow passes earlier answers as inputs, which are edges.
        if any(each.kind == "state" for call in (*old.calls, *new.calls) for each in call.segments):
            continue
        values = [kickoff.inputs | kickoff.hook_inputs for kickoff in (old, new)]
        shared = (name for name in new.outline.placeholders if name in old.outline.placeholders)
        yield from (f"{{{name}}}" for name in shared if str(values[0].get(name)) != str(values[1].get(name)))


def _routes(trace: Trace) -> dict[str, list[str]]:
    """Return the labels that each router took, in order."""
    routes: dict[str, list[str]] = {}
    for step in trace.steps:
        if step.route is not None:
            routes.setdefault(step.name, []).append(step.route)
    return routes

"""Checks a Flow on several routes, and joins the results."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from crewviz.analysis.billing import Pricing
from crewviz.analysis.checks import coverage, in_order, run_checks
from crewviz.analysis.flow_paths import unrun_steps
from crewviz.analysis.flow_routes import Route
from crewviz.analysis.wording import quote
from crewviz.model.finding import Finding, NotChecked
from crewviz.model.trace import Trace

# These are about a whole run. The first is said once, and the second holds only if it does on every route.
_ONCE, _ON_EVERY_ROUTE = "biggest-lever", "unused-input"


def check_routes(routes: Sequence[Route], price: Pricing = None) -> tuple[tuple[Finding, ...], tuple[NotChecked, ...]]:
    """Run every check on every route. Positions are those of the first; a finding from another names its route."""
    checked = [run_checks(route.trace, route.sizes, price) for route in routes]
    if len(routes) == 1:
        return checked[0]
    results = list(coverage.unseen([route.trace for route in routes]))
    everywhere = set.intersection(*({found.message for found in findings} for findings, _ in checked))
    seen: set[object] = set()
    for route, (findings, gaps) in zip(routes, checked, strict=True):
        is_first = route is routes[0]
        own = [
            found
            for found in findings
            if found.code not in coverage.CODES
            and _identity(route.trace, found) not in seen
            and (found.code != _ONCE or is_first)
            and (found.code != _ON_EVERY_ROUTE or found.message in everywhere)
        ]
        seen.update(_identity(route.trace, found) for found in own)
        results += own if is_first else (_from_elsewhere(route, found) for found in own)
        results += (gap for gap in gaps if gap.code not in coverage.CODES and gap not in results)
        if route.trace.status != "completed" and not is_first:
            results.append(NotChecked("unreachable-step", f"{_failure(route)} A forced route may not suit the state."))
    findings = in_order(result for result in results if isinstance(result, Finding))
    return findings, tuple(result for result in results if isinstance(result, NotChecked))


def hiding_failure(routes: Sequence[Route]) -> str | None:
    """Return the error of the first route if it failed, or of another whose failure left model calls unseen.

    A branch that only raises, or only sends its result somewhere, hides nothing.
    """
    traces = [route.trace for route in routes]
    if traces[0].status != "completed":
        return traces[0].error
    completed = {
        (each.flows[step.flow], step.name) for each in traces for step in each.steps if step.status == "completed"
    }
    for route in (route for route in routes if route.trace.status != "completed"):
        trace = route.trace
        failed = [(trace.flows[step.flow], step.name) for step in trace.steps if step.status == "failed"]
        cut_off = [(each.flow, each.step.name) for each in unrun_steps([trace]) if each.reason == "cut off"]
        if any(flow.step(name).model_calls for flow, name in {*failed, *cut_off} - completed):
            return _failure(route)
    return None


def _failure(route: Route) -> str:
    """Return a sentence on where and why a route failed."""
    step = next((f" in {quote(step.name)}" for step in reversed(route.trace.steps) if step.status == "failed"), "")
    return f"Where {route.description}, the run failed{step}: {(route.trace.error or 'no reason given').rstrip('.')}."


def _identity(trace: Trace, found: Finding) -> object:
    """Return a key that is equal for one trap on two routes, where its figures and positions may differ."""
    if found.task is None or (step := trace.tasks[found.task].step) is None:
        return found.code, found.message
    return found.code, trace.steps[step].name, trace.tasks[found.task].name


def _from_elsewhere(route: Route, found: Finding) -> Finding:
    """Return a finding without its positions, which are another run's, and with its route and step in words."""
    step = None if found.task is None else route.trace.tasks[found.task].step
    place = "" if step is None else f", in the step {quote(route.trace.steps[step].name)}"
    message = f"Where {route.description}{place}: {found.message}"
    return replace(found, task=None, related=(), change=None, message=message)

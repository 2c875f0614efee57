"""Chooses the routes on which a Flow is rehearsed, so that every label is taken and every step runs."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from crewviz.analysis.attribution.steps import NEVER_RAN
from crewviz.analysis.flow_paths import possible_labels, skipped_calls, unrun_steps, visits_to, ways_to
from crewviz.analysis.measure import measure
from crewviz.analysis.wording import listing, quote
from crewviz.model.sizes import RunSize
from crewviz.model.trace import Trace

Labels = Mapping[str, tuple[str, ...]]
STEERED = "Its own code ran too, so the state may not agree with the route."


@dataclass(frozen=True)
class RoutePlan:
    """What a rehearsal is told, to take one route."""

    labels: Labels = field(default_factory=dict)
    """As the option `routes`."""
    says_no: bool = False
    """Whether its filler has false for each boolean, and null for each optional field."""


@dataclass(frozen=True)
class Route:
    """One run of a Flow, and how it was steered."""

    plan: RoutePlan
    trace: Trace

    @cached_property
    def sizes(self) -> RunSize:
        return measure(self.trace)

    @property
    def forced(self) -> dict[str, list[str]]:
        """The labels that routers were made to take, visit by visit."""
        forced: dict[str, list[str]] = {}
        for step in self.trace.steps:
            if step.is_steered and step.route is not None:
                forced.setdefault(step.name, []).append(step.route)
        return forced

    @property
    def description(self) -> str:
        """The words that tell this route from the others, to follow "where"."""
        parts = [f"{quote(name)} takes {' then '.join(map(quote, taken))}" for name, taken in self.forced.items()]
        parts += ["typed answers are false or null"] * self.plan.says_no
        return listing(parts, 8) or "the routers choose"


def joined_notes(first: Sequence[str], routes: Sequence[Route]) -> list[str]:
    """Return the `first` route's notes and then the others', without those that only say which route a run took."""
    if len(routes) == 1:
        return list(first)
    others = (note for route in routes[1:] for note in route.trace.notes if not note.endswith(STEERED))
    return [note for note in dict.fromkeys([*first, *others]) if not note.startswith(NEVER_RAN)]


def next_plan(routes: Sequence[Route], tried: Sequence[RoutePlan], fixed: Labels) -> RoutePlan | None:
    """Return a plan to reach something that these routes missed, or None. `fixed` routers keep their labels."""
    plans = (plan for more in (_untaken_labels, _unrun_steps, _other_answers) for plan in more(routes))
    keeps_fixed = (plan for plan in plans if all(plan.labels.get(name) == own for name, own in fixed.items()))
    return next((plan for plan in keeps_fixed if plan not in tried), None)


def _untaken_labels(routes: Sequence[Route]) -> Iterator[RoutePlan]:
    """Yield a plan for each label that a router which ran has not taken.

    Each builds on the dearest route through its router, so that the dear branches of several routers meet.
    """
    traces = [route.trace for route in routes]
    dearest_first = sorted(routes, key=lambda route: -route.trace.input_tokens - route.trace.output_tokens)
    for flow in dict.fromkeys(flow for trace in traces for flow in trace.flows):
        visits = [visit for visit in visits_to(traces, flow) if visit.status == "completed"]
        ran = {visit.name for visit in visits}
        for router in dict.fromkeys(visit.name for visit in visits if flow.step(visit.name).is_router):
            base, last = next(
                (route, visit.route)
                for route in dearest_first
                for visit in reversed(list(visits_to([route.trace], flow)))
                if visit.name == router and visit.status == "completed"
            )
            taken, choices = {visit.route for visit in visits if visit.name == router}, flow.choices(router)
            for label in choices:
                # A label that the router's code does not spell may be another router's.
                is_guess = label not in flow.step(router).labels
                if label not in taken and not (is_guess and all(each.name in ran for each in flow.listeners(label))):
                    # If the label leads back to the router, the next visit leaves the loop as before.
                    own = (label, last) if last is not None and last in choices else (label,)
                    yield RoutePlan({**base.plan.labels, router: own}, base.plan.says_no)


def _unrun_steps(routes: Sequence[Route]) -> Iterator[RoutePlan]:
    """Yield plans for the steps that can run and have not, such as one that waits for two routers' labels."""
    traces = [route.trace for route in routes]
    for flow, step, reason in unrun_steps(traces):
        starts = [visit.name for visit in visits_to(traces, flow) if visit.trigger is None]
        ways = ways_to(flow, possible_labels(traces, flow), starts).get(step.name, [])
        base = next(route for route in routes if flow in route.trace.flows)
        for way in ways[:2] if reason == "not chosen" else ():
            labels = {router: tuple(label for each, label in way if each == router) for router, _ in way}
            yield RoutePlan({**base.plan.labels, **labels})


def _other_answers(routes: Sequence[Route]) -> Iterator[RoutePlan]:
    """Yield a plan with contrary filler for each step that skipped a model call after an answer in JSON."""
    for flow, step, _ in skipped_calls([route.trace for route in routes]):
        base = next(route for route in routes if any(each.name == step.name for each in visits_to([route.trace], flow)))
        if any((task.output or "").startswith(("{", "[")) for task in base.trace.tasks):
            yield RoutePlan(base.plan.labels, says_no=True)

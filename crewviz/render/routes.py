"""The way that a run took through a Flow: each router's choices, the steps left out and the loops cut short."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from crewviz.analysis.billing import Pricing, total_cost
from crewviz.analysis.flow_paths import Reason, skipped_calls, unrun_steps
from crewviz.analysis.flow_routes import Route
from crewviz.analysis.wording import counted, dollars, listing
from crewviz.model.trace import Trace
from crewviz.render.sentence import Sentence, say
from crewviz.render.theme import shorten

_MOST_ALIKE = 3


@dataclass(frozen=True, slots=True)
class RouterVisit:
    """One visit to a router: the label that it took, and the labels that it could have taken."""

    taken: str
    is_steered: bool
    choices: dict[str, str]
    """For each label, the `routes` that take it at this visit, as JSON."""
    times: int = 1
    """The number of visits that this stands for: over 1 for a long stretch that all took this label."""


@dataclass(frozen=True, slots=True)
class Routes:
    """The path of a run through a Flow: each router's visits, the steps that never ran, and the loops cut short."""

    routers: dict[str, list[RouterVisit]]
    never_ran: dict[Reason, list[str]]
    cuts: tuple[Sentence, ...]
    made_no_call: tuple[str, ...] = ()
    """The steps that ran, and skipped every model call in their code."""

    @property
    def is_steered(self) -> bool:
        return any(visit.is_steered for visits in self.routers.values() for visit in visits)

    def sentence(self) -> Sentence:
        """Return the routes as sentences, for a picture that has no controls."""
        told = Sentence()
        for name, visits in self.routers.items():
            told += say(
                "**{}** took {}.",
                name,
                listing((quoted(visit.taken) + f" × {visit.times}" * (visit.times > 1) for visit in visits), most=6),
            )
        for reason, names in self.never_ran.items():
            told += say("Never ran: **{}** ({}).", listing(names, most=6), reason)
        if self.made_no_call:
            told += say("Ran, and skipped its model call: **{}**.", listing(self.made_no_call, most=6))
        return sum(self.cuts, told)


def routes_of(trace: Trace) -> Routes | None:
    """Return the path that a run took through a Flow. None for a crew, and for a Flow that ran straight through."""
    routers: dict[str, list[RouterVisit]] = {}
    for step in trace.steps:
        if step.route is not None:
            visits = routers.setdefault(step_name(trace, step.flow, step.name), [])
            before = [visit.taken for visit in visits[max(len(visits) - step.visit + 1, 0) :]]
            labels = dict.fromkeys([*trace.flows[step.flow].choices(step.name), step.route])
            choices = {label: json.dumps({step.name: [*before, label]}) for label in labels}
            visits.append(RouterVisit(step.route, step.is_steered, choices))
    routers = {name: list(_collapse_repeats(visits)) for name, visits in routers.items()}
    ended = [trace] if trace.status != "running" else []
    never_ran: dict[Reason, list[str]] = {}
    for flow, unrun, reason in unrun_steps(ended):
        never_ran.setdefault(reason, []).append(step_name(trace, trace.flows.index(flow), unrun.name))
    skipping = (each for each in skipped_calls(ended) if not each.made)
    made_no_call = tuple(step_name(trace, trace.flows.index(each.flow), each.step.name) for each in skipping)
    cuts = tuple(
        say("The loop was cut after {} to **{}**, so the total is a floor.", counted(cut.visits, "visit"), cut.name)
        for cut in {cut.name: cut for cut in trace.cut_loops}.values()
    )
    return Routes(routers, never_ran, cuts, made_no_call) if routers or never_ran or cuts or made_no_call else None


@dataclass(frozen=True, slots=True)
class RouteCost:
    """One of the routes that a Flow was rehearsed on, as the explorer lists it."""

    name: str
    detail: str
    cost: str
    remark: str
    is_in_view: bool


def route_costs(routes: Sequence[Route], in_view: Trace, price: Pricing) -> list[RouteCost]:
    """Return each route with its cost, or its input tokens if a price is unknown. A lone route gives none."""
    if len(routes) < 2:
        return []
    costs = [total_cost(route.sizes, price) for route in routes]
    has_price = None not in costs
    sizes = [
        (cost or 0) if has_price else route.sizes.billed.input_tokens for route, cost in zip(routes, costs, strict=True)
    ]
    rows = []
    for route, size in zip(routes, sizes, strict=True):
        labels = [" then ".join(shorten(label, 30) for label in taken) for taken in route.forced.values()]
        is_complete = route.trace.status == "completed"
        rows.append(
            RouteCost(
                ", ".join([*labels, *["answers say no"] * route.plan.says_no]) or "as the routers chose",
                route.description,
                "≥ " * (route.sizes.is_floor or not is_complete)
                + (dollars(size) if has_price else counted(int(size), "token")),
                "dearest" * (size == max(sizes) > min(sizes)) if is_complete else "failed",
                route.trace is in_view,
            )
        )
    return rows


def _collapse_repeats(visits: list[RouterVisit]) -> Iterator[RouterVisit]:
    """Yield the visits, with each long stretch that took the same label collapsed into one."""
    for _, group in groupby(visits, key=lambda visit: visit.taken):
        alike = list(group)
        yield from alike if len(alike) <= _MOST_ALIKE else [replace(alike[0], times=len(alike))]


def step_name(trace: Trace, flow: int, name: str) -> str:
    """Return a step's name for display, prefixed with its Flow's name if that Flow is nested."""
    return shorten(f"{trace.flows[flow].name}.{name}" if flow else name, 60)


def quoted(label: str) -> str:
    """Return a route's label, shortened, in quotation marks."""
    return f"“{shorten(label, 30)}”"

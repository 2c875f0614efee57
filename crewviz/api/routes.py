"""Rehearses a Flow on each of its routes."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from weakref import WeakKeyDictionary

from crewviz.analysis.flow_routes import Route, RoutePlan, next_plan
from crewviz.api.run import Run
from crewviz.model.errors import InputError
from crewviz.model.rehearsal_options import RehearsalOptions

Rehearse = Callable[[RehearsalOptions], tuple[Run | None, BaseException | None]]

MOST_ROUTES = 40
_rehearsals = WeakKeyDictionary[Run, tuple[RehearsalOptions, Rehearse]]()


def remember_rehearsal(run: Run, options: RehearsalOptions, rehearse: Rehearse) -> None:
    """Keep a run's options, and the means to rehearse it with others, for as long as the run lasts."""
    _rehearsals[run] = options, rehearse


def every_route(run: Run, most: int = MOST_ROUTES, *, keeps_steering: bool = True) -> list[Route]:
    """Return the route of a run that was just rehearsed, then one for each label and step of its Flow that it missed.

    With `keeps_steering`, a router that `routes` steered keeps its labels. A crew or a saved run has one route.
    """
    if run not in _rehearsals or not run._trace.flows:
        return [Route(RoutePlan(), run._trace)]
    options, rehearse = _rehearsals[run]
    routes, tried = [Route(RoutePlan(options.routes), run._trace)], [RoutePlan(options.routes)]
    while len(tried) < most and (plan := next_plan(routes, tried, options.routes if keeps_steering else {})):
        tried.append(plan)
        try:
            other, failure = rehearse(replace(options, routes=plan.labels, says_no=plan.says_no))
        except InputError:  # The route did not come to a nested Flow's router after all.
            continue
        if isinstance(failure, KeyboardInterrupt):
            raise failure
        if other is not None:
            routes.append(Route(plan, other._trace))
    return routes

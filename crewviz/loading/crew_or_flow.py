"""Picks the engine's outline reader or rehearsal for an object, by whether it is a crew or a Flow."""

from __future__ import annotations

from functools import partial
from typing import Any

from crewviz.engine import compat
from crewviz.engine.crew_outline import read_outline
from crewviz.engine.flows.outline import is_flow, read_flow_outline
from crewviz.engine.rehearsal.run import Rehearsal
from crewviz.model.errors import InputError
from crewviz.model.flow import FlowOutline
from crewviz.model.outline import CrewOutline
from crewviz.model.rehearsal_options import RehearsalOptions


def outline_of(opened: Any) -> CrewOutline | FlowOutline:
    """Read the outline of a crew or a Flow, without running it."""
    if is_flow(opened):
        return read_flow_outline(opened)
    compat.check("graph")
    return read_outline(opened)


def rehearsal_of(opened: Any, inputs: dict[str, Any] | None, options: RehearsalOptions) -> Any:
    """Return a `Rehearsal` for a crew or a `FlowRehearsal` for a Flow, ready to run."""
    if not is_flow(opened):
        if options.routes:
            raise InputError("routes steers a Flow's routers, and this is a crew. Drop it, or pass the Flow.")
        return Rehearsal(opened, inputs, options)

    from crewviz.engine.rehearsal.flow_run import FlowRehearsal
    from crewviz.engine.rehearsal.steering import Steering
    from crewviz.loading.run.guarded_steps import guarding_steps

    if inputs is None and (earlier := options.replayed) and earlier.flows:
        inputs = earlier.inputs or None
    steering = Steering(options.routes, options.max_visits)
    return FlowRehearsal(opened, Rehearsal(opened, inputs, options), steering, partial(guarding_steps, opened))

"""Picks the engine's outline reader or rehearsal for an object, by whether it is a crew or a Flow."""

from __future__ import annotations

import copy
from functools import partial
from typing import Any

from crewviz.engine import compat
from crewviz.engine.crew_outline import read_outline, task_name
from crewviz.engine.flows.outline import is_flow, read_flow_outline
from crewviz.engine.plain_values import plain
from crewviz.engine.rehearsal.run import Rehearsal
from crewviz.engine.rehearsal.scripting.replay import kickoff_of_crew
from crewviz.model.errors import InputError
from crewviz.model.flow import FlowOutline
from crewviz.model.outline import CrewOutline
from crewviz.model.rehearsal_options import RehearsalOptions
from crewviz.model.trace import Trace


def outline_of(opened: Any) -> CrewOutline | FlowOutline:
    """Read the outline of a crew or a Flow, without running it."""
    if is_flow(opened):
        return read_flow_outline(opened)
    compat.check("graph")
    return read_outline(opened)


def inputs_for(
    opened: Any, own: dict[str, Any] | None, given: dict[str, Any] | None, earlier: Trace | None
) -> dict[str, Any] | None:
    """Return a kickoff's inputs: those `given`, over those of the replayed `earlier` run, over the project's own."""
    recorded: dict[str, Any] = {}
    if earlier and is_flow(opened):
        recorded = earlier.inputs if earlier.flows else {}
    elif earlier and earlier.kickoffs:
        recorded = kickoff_of_crew(earlier, list(map(task_name, opened.tasks))).inputs
    if own is None and not recorded:
        return given
    # A run keeps only JSON values, so the project's own object is better where the two agree.
    differing = {
        name: value for name, value in recorded.items() if name not in (own or {}) or plain((own or {})[name]) != value
    }
    return {**(own or {}), **copy.deepcopy(differing), **(given or {})} or None


def rehearsal_of(opened: Any, inputs: dict[str, Any] | None, options: RehearsalOptions) -> Any:
    """Return a `Rehearsal` for a crew or a `FlowRehearsal` for a Flow, ready to run."""
    inputs = inputs_for(opened, None, inputs, options.replayed)
    if not is_flow(opened):
        if options.routes:
            raise InputError("routes steers a Flow's routers, and this is a crew. Drop it, or pass the Flow.")
        return Rehearsal(opened, inputs, options)

    from crewviz.engine.rehearsal.flow_run import FlowRehearsal
    from crewviz.engine.rehearsal.steering import Steering
    from crewviz.loading.run.guarded_steps import guarding_steps

    steering = Steering(options.routes, options.max_visits)
    return FlowRehearsal(opened, Rehearsal(opened, inputs, options), steering, partial(guarding_steps, opened))

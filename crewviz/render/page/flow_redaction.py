"""A Flow's part of a run without its text. As for a crew, each record is built afresh from the fields that are safe."""

from __future__ import annotations

from dataclasses import replace

from crewviz.model.flow import Kickoff, LeftOver, Step
from crewviz.model.outline import CrewOutline
from crewviz.model.trace import Trace


def with_flow_of(old: Trace, new: Trace, hidden: str) -> Trace:
    """Add the steps of `old` to `new`, which is the same run without text. `hidden` stands for what is left out."""
    labels = {label for flow in old.flows for step in flow.steps for label in (*step.labels, *step.triggers)}
    steps = tuple(
        Step(
            name=step.name,
            visit=step.visit,
            tasks=step.tasks,
            # A label that the code does not spell may be a model's answer.
            route=step.route if step.route is None or step.route in labels else hidden,
            is_steered=step.is_steered,
            status=step.status,
            error=step.error and hidden,
            flow=step.flow,
            parent=step.parent,
            trigger=step.trigger,
        )
        for step in old.steps
    )
    kickoffs = tuple(
        Kickoff(each.kind, _outline(each, new.outline), each.first_task, each.step) for each in old.kickoffs
    )
    return replace(
        new,
        flows=old.flows,
        steps=steps,
        kickoffs=kickoffs,
        state_writes=old.state_writes,
        cut_loops=old.cut_loops,
        left_over=tuple(LeftOver(each.via, "") for each in old.left_over),
    )


def _outline(kickoff: Kickoff, whole: CrewOutline) -> CrewOutline:
    """Views read only its name and its length. A lone agent's kickoff is named by its role."""
    name = kickoff.outline.name if kickoff.kind == "crew" else ""
    return CrewOutline(name, whole.tasks[kickoff.tasks.start : kickoff.tasks.stop], process=kickoff.outline.process)

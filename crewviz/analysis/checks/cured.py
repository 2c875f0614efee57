"""Tells whether a finding would still be made after a change, by running the checks on the forecast."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from crewviz.analysis.billing import Pricing
from crewviz.analysis.checks import run_checks
from crewviz.analysis.forecast.result import Forecast
from crewviz.analysis.reuse import Evidence
from crewviz.model.change import Change, PlannedTask
from crewviz.model.finding import Finding
from crewviz.model.outline import NodeId
from crewviz.model.sizes import RunSize


def findings_after(sizes: RunSize, change: Change, price: Pricing, evidence: Evidence) -> tuple[Finding, ...]:
    """Return the findings on a run as a change would leave it.

    The checks know only the run's own tasks. So a summary's calls count as the crew's, and a task that reads a summary
    as reading all that it covers. They also read each tool round of the run, so other tool use is left out.
    """
    forecast = Forecast.of_change(sizes, replace(change, tool_calls={}, tool_result_tokens={}))
    plan = [planned for planned in forecast.plan if planned.original is not None]
    sources = _sources_without_summaries(forecast.plan)
    kickoffs = []
    for kickoff in forecast.sizes.trace.kickoffs:
        tasks = (
            replace(
                task,
                context_mode=plan[position].outline.context_mode,
                context=tuple(_in_its_crew(node, kickoff.first_task) for node in sources[position]),
            )
            for position, task in zip(kickoff.positions, kickoff.outline.tasks, strict=True)
        )
        kickoffs.append(replace(kickoff, outline=replace(kickoff.outline, tasks=tuple(tasks))))
    trace = replace(forecast.sizes.trace, kickoffs=tuple(kickoffs))
    own = tuple(task for task in forecast.tasks if task.original is not None)
    added = (call for task in forecast.tasks if task.original is None for call in task.calls)
    after = replace(forecast.sizes, trace=trace, tasks=own, crew_calls=(*forecast.sizes.crew_calls, *added))
    return run_checks(trace, after, price, evidence)[0]


def _sources_without_summaries(plan: Sequence[PlannedTask]) -> dict[int, list[NodeId]]:
    """Return the `context` of each of the run's tasks, by positions in the run. A new summary gives way to its own."""

    def in_the_run(node: NodeId) -> list[NodeId]:
        if isinstance(node, str):
            return [node]
        if (original := plan[node].original) is not None:
            return [original]
        return list(dict.fromkeys(each for source in plan[node].outline.context for each in in_the_run(source)))

    return {
        planned.original: [each for node in planned.outline.context for each in in_the_run(node)]
        for planned in plan
        if planned.original is not None
    }


def _in_its_crew(node: NodeId, first_task: int) -> NodeId:
    """Return the id that a task of the whole run has in its own crew."""
    return node - first_task if isinstance(node, int) else node.partition("@")[0]

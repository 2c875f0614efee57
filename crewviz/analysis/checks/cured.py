"""Tells whether a finding would still be made after a change, by running the checks on the forecast."""

from __future__ import annotations

from dataclasses import replace

from crewviz.analysis.billing import Pricing
from crewviz.analysis.checks import run_checks
from crewviz.analysis.forecast.result import Forecast
from crewviz.analysis.reuse import Evidence
from crewviz.model.change import Change
from crewviz.model.finding import Finding
from crewviz.model.outline import NodeId
from crewviz.model.sizes import RunSize


def findings_after(sizes: RunSize, change: Change, price: Pricing, evidence: Evidence) -> tuple[Finding, ...]:
    """Return the findings on a run with its wiring, models and tool results as a change would leave them.

    The checks read each call of the run, so whatever adds or removes a call is left out of the change.
    """
    resized = {} if any(task.memory for task in sizes.trace.outline.tasks) else change.output_tokens
    same_calls = replace(change, summary_after={}, tool_calls={}, tool_result_tokens={}, output_tokens=resized)
    forecast = Forecast.of_change(sizes, same_calls)
    kickoffs = []
    for kickoff in forecast.sizes.trace.kickoffs:
        tasks = (
            replace(
                task,
                context_mode=planned.outline.context_mode,
                context=tuple(_in_its_crew(node, kickoff.first_task) for node in planned.outline.context),
            )
            for task, planned in zip(kickoff.outline.tasks, forecast.plan[kickoff.first_task :], strict=False)
        )
        kickoffs.append(replace(kickoff, outline=replace(kickoff.outline, tasks=tuple(tasks))))
    trace = replace(forecast.sizes.trace, kickoffs=tuple(kickoffs))
    return run_checks(trace, replace(forecast.sizes, trace=trace), price, evidence)[0]


def _in_its_crew(node: NodeId, first_task: int) -> NodeId:
    """Return the id that a task of the whole run has in its own crew."""
    return node - first_task if isinstance(node, int) else node.partition("@")[0]

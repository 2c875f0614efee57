"""The checks: traps in a crew's wiring, its functions and its prompts."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from crewviz.analysis.checks import functions, levers, prompts, wiring
from crewviz.analysis.checks.checked_run import SEVERITIES, CheckedRun
from crewviz.analysis.measure import measure
from crewviz.model.finding import Finding, NotChecked
from crewviz.model.sizes import RunSize
from crewviz.model.trace import Trace

CODES = tuple(SEVERITIES)

_CHECKS: tuple[Callable[[CheckedRun], Iterable[Finding | NotChecked]], ...] = (
    wiring.async_gets_no_context,
    wiring.async_shares_agent,
    wiring.condition_tests_previous_task,
    wiring.stale_context,
    wiring.context_outside_crew,
    wiring.duplicate_context,
    wiring.misspelt_context,
    wiring.twin_tasks,
    wiring.unused_output,
    wiring.usage_overcounted,
    prompts.implicit_context_growth,
    levers.biggest_lever,
    prompts.missing_input,
    prompts.planning_drops_context,
    prompts.memory_crosses_isolation,
    prompts.context_window,
    functions.guardrail_retry_drops_context,
    functions.callback_return_ignored,
    functions.task_text_edited,
)
_GRAVEST_FIRST = ("error", "warning", "note")


def run_checks(trace: Trace, sizes: RunSize | None = None) -> tuple[tuple[Finding, ...], tuple[NotChecked, ...]]:
    """The findings, gravest first and then in run order, and the checks that could not be made."""
    checked = CheckedRun(trace, sizes or measure(trace))
    results = list(dict.fromkeys(result for check in _CHECKS for result in check(checked)))
    findings = [result for result in results if isinstance(result, Finding)]
    findings.sort(key=lambda found: (_GRAVEST_FIRST.index(found.severity), -1 if found.task is None else found.task))
    return tuple(findings), tuple(result for result in results if isinstance(result, NotChecked))

"""The checks: traps in a crew's wiring, its functions and its prompts."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace

from crewviz.analysis.billing import Pricing
from crewviz.analysis.checks import context, coverage, flows, functions, ignored, levers, prompts, settings, wiring
from crewviz.analysis.checks.checked_run import SEVERITIES, CheckedCrew, CheckedRun
from crewviz.analysis.forecast.rewiring import plan_change
from crewviz.analysis.measure import measure
from crewviz.analysis.reuse import Evidence
from crewviz.analysis.wording import listing
from crewviz.model.change import Change
from crewviz.model.errors import InputError
from crewviz.model.finding import GRAVEST_FIRST, Finding, NotChecked
from crewviz.model.sizes import RunSize
from crewviz.model.trace import Trace

CODES = tuple(SEVERITIES)

_Results = Iterable[Finding | NotChecked]
_OF_A_CREW: tuple[Callable[[CheckedCrew], _Results], ...] = (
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
    context.implicit_context_growth,
    context.missing_context,
    ignored.dropped_argument,
    ignored.lone_template,
    ignored.unawaited_function,
    ignored.unreachable_agent,
    prompts.missing_input,
    prompts.planning_drops_context,
    prompts.memory_crosses_isolation,
    functions.guardrail_retry_drops_context,
    functions.callback_return_ignored,
    functions.task_text_edited,
    settings.unfilled_placeholder,
    settings.hook_returns_none,
    settings.memory_calls_openai,
    settings.step_callback_unused,
)
_OF_THE_WHOLE_RUN: tuple[Callable[[CheckedRun], _Results], ...] = (
    levers.biggest_lever,
    prompts.context_window,
    context.unsourced_detail,
    settings.unused_input,
    ignored.stored_text,
    flows.stale_state,
    flows.unheard_label,
    flows.label_as_data,
    flows.and_passes_last,
    flows.or_loser_paid,
    flows.unread_state,
    coverage.of_one_run,
)
# The other checks rest on settings or code, which an import does not have.
_OF_AN_IMPORT: set[object] = {
    wiring.async_gets_no_context,
    wiring.condition_tests_previous_task,
    wiring.duplicate_context,
    context.implicit_context_growth,
    context.missing_context,
    context.unsourced_detail,
    functions.guardrail_retry_drops_context,
    settings.unfilled_placeholder,
    levers.biggest_lever,
    prompts.context_window,
    coverage.of_one_run,
}
_NO_CODE = NotChecked(
    "project-code",
    "An import has no code, so settings, inputs, callbacks and a Flow's wiring were not checked. Check the project.",
)


def run_checks(
    trace: Trace, sizes: RunSize | None = None, price: Pricing = None, evidence: Evidence | None = None
) -> tuple[tuple[Finding, ...], tuple[NotChecked, ...]]:
    """Run every check. Return the findings, gravest first and then in run order, and the checks not made."""
    sizes, evidence = sizes or measure(trace), evidence or Evidence.of(trace)
    crews = (CheckedCrew(sizes, price, evidence, kickoff) for kickoff in trace.kickoffs if kickoff.kind == "crew")
    whole_run = CheckedRun(sizes, price, evidence)
    skipped = {*_OF_A_CREW, *_OF_THE_WHOLE_RUN} - _OF_AN_IMPORT if trace.imported else set()
    found = [result for crew in crews for check in _OF_A_CREW if check not in skipped for result in check(crew)]
    found += [result for check in _OF_THE_WHOLE_RUN if check not in skipped for result in check(whole_run)]
    found += [_NO_CODE] if skipped else []
    # A loop or a fan-out meets the same trap again and again.
    firsts: dict[object, Finding | NotChecked] = {}
    for result in found:
        firsts.setdefault((result.code, result.message) if isinstance(result, Finding) else result, result)
    results = list(firsts.values())
    findings = in_order(_with_checked_fix(trace, result) for result in results if isinstance(result, Finding))
    return findings, tuple(result for result in results if isinstance(result, NotChecked))


def in_order(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    """Sort findings, gravest first and then in run order. `no-model-call` is left out where another says more."""
    kept = sorted(
        findings, key=lambda each: (GRAVEST_FIRST.index(each.severity), -1 if each.task is None else each.task)
    )
    is_explained = sum(found.severity != "note" for found in kept) > 1
    return tuple(found for found in kept if not (is_explained and found.code == "no-model-call"))


def _with_checked_fix(trace: Trace, found: Finding) -> Finding:
    """Return the finding without a suggested change that CrewAI would refuse, or else with the lines to edit."""
    if not (wiring := (found.change or {}).get("context")):
        return found
    try:
        plan_change(trace.outline, Change({reader: tuple(sources) for reader, sources in wiring.items()}))
    except InputError:
        return replace(found, change=None)
    places = (trace.outline.tasks[reader].context_place for reader in wiring)
    lines = listing(dict.fromkeys(f"`{place.line}`" for place in places if place))
    return replace(found, fix=f"{found.fix} Edit {lines}.") if lines else found

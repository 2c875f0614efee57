"""The checks: traps in a crew's wiring, its functions and its prompts."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from crewviz.analysis.billing import Pricing
from crewviz.analysis.checks import flows, functions, growth, levers, prompts, settings, wiring
from crewviz.analysis.checks.checked_run import SEVERITIES, CheckedRun
from crewviz.analysis.forecast.rewiring import plan_change
from crewviz.analysis.measure import measure
from crewviz.analysis.renumbering import crew_alone, flat_node
from crewviz.analysis.wording import listing
from crewviz.model.change import Change
from crewviz.model.errors import InputError
from crewviz.model.finding import Finding, NotChecked
from crewviz.model.sizes import RunSize
from crewviz.model.trace import Trace

CODES = tuple(SEVERITIES)

_Check = Callable[[CheckedRun], Iterable[Finding | NotChecked]]
_OF_A_CREW: tuple[_Check, ...] = (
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
    growth.implicit_context_growth,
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
_OF_THE_WHOLE_RUN: tuple[_Check, ...] = (
    levers.biggest_lever,
    prompts.context_window,
    settings.unused_input,
    flows.stale_state,
    flows.unheard_label,
    flows.label_as_data,
    flows.and_passes_last,
    flows.or_loser_paid,
    flows.unread_state,
    flows.steps_not_run,
)
_GRAVEST_FIRST = ("error", "warning", "note")


def run_checks(
    trace: Trace, sizes: RunSize | None = None, price: Pricing = None
) -> tuple[tuple[Finding, ...], tuple[NotChecked, ...]]:
    """The findings, gravest first and then in run order, and the checks that could not be made."""
    checked = CheckedRun(trace, sizes or measure(trace), price)
    of_crews = (
        _of_each_crew(trace, price) if trace.flows else (result for check in _OF_A_CREW for result in check(checked))
    )
    results = list(dict.fromkeys([*of_crews, *(result for check in _OF_THE_WHOLE_RUN for result in check(checked))]))
    if trace.flows:  # A loop or a fan-out meets the same trap again and again.
        wordings = [(each.code, each.message) if isinstance(each, Finding) else each for each in results]
        results = [each for at, each in enumerate(results) if wordings.index(wordings[at]) == at]
    findings = [_with_its_place(trace, result) for result in results if isinstance(result, Finding)]
    findings.sort(key=lambda found: (_GRAVEST_FIRST.index(found.severity), -1 if found.task is None else found.task))
    return tuple(findings), tuple(result for result in results if isinstance(result, NotChecked))


def _of_each_crew(trace: Trace, price: Pricing) -> Iterator[Finding | NotChecked]:
    taken = {*flows.writers_heard(trace), *(write.task for write in trace.state_writes)}
    for kickoff in (each for each in trace.kickoffs if each.kind == "crew"):
        alone, first = crew_alone(trace, kickoff), kickoff.first_task
        checked = CheckedRun(alone, measure(alone), price)
        for result in (result for check in _OF_A_CREW for result in check(checked)):
            if isinstance(result, NotChecked):
                yield result
                continue
            task = None if result.task is None else result.task + first
            if result.code != "unused-output" or task not in taken:
                related = tuple(flat_node(node, first) for node in result.related)
                context = {
                    reader + first: [flat_node(node, first) for node in sources]
                    for reader, sources in (result.change or {}).get("context", {}).items()
                }
                yield replace(result, task=task, related=related, change={"context": context} if context else None)


def _with_its_place(trace: Trace, found: Finding) -> Finding:
    """A cure that CrewAI would refuse is dropped. One for a project on disk says which lines to edit."""
    if found.change is None:
        return found
    context = found.change["context"]
    try:
        plan_change(trace.outline, Change({reader: tuple(sources) for reader, sources in context.items()}))
    except InputError:
        return replace(found, change=None)
    places = (trace.outline.tasks[reader].context_place for reader in context)
    lines = listing(dict.fromkeys(f"`{place.line}`" for place in places if place))
    return replace(found, fix=f"{found.fix} Edit {lines}.") if lines else found

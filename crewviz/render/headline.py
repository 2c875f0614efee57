"""The headline above every picture of a run: its name, whether it is real, and its main statistics."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass

from crewviz.analysis.billing import Pricing
from crewviz.analysis.forecast.rounds import floor_note
from crewviz.analysis.forecast.what_if import without_context
from crewviz.analysis.import_notes import import_caveat
from crewviz.analysis.wording import counted, dollars, listing
from crewviz.model.costs import CostReport
from crewviz.model.sizes import RunSize
from crewviz.model.trace import Trace
from crewviz.render.prompt_parts import earlier_output_tokens
from crewviz.render.routes import Routes, routes_of
from crewviz.render.theme import shorten

_USUAL_CALLS = (0, 1, 2, 3, 4, 6, 8, 12, 20)
_USUAL_RESULT_TOKENS = (50, 200, 450, 1_000, 2_000, 5_000, 10_000)


@dataclass(frozen=True, slots=True)
class ToolSetting:
    """One of a rehearsal's options for tool use: its value, and the choices that a reader is offered."""

    option: str
    value: int | None
    """The option's value, or None when it differs from task to task."""
    text: str
    choices: tuple[int, ...]


@dataclass(frozen=True, slots=True)
class Stat:
    """One number in the headline, with the label under it and a longer explanation."""

    value: str
    label: str
    detail: str = ""


@dataclass(frozen=True, slots=True)
class Headline:
    """The text and statistics above a run's picture, already formatted."""

    title: str
    basis: str
    facts: str
    stats: tuple[Stat, ...]
    routes: Routes | None
    failure: str | None
    caveats: tuple[str, ...]
    floor: str
    """The prefix for a figure: "≥ " if the truth may be larger, or else nothing."""
    tool_use: tuple[ToolSetting, ToolSetting] | None
    """The calls and the size of their results, in a rehearsal whose tasks have tools."""


def headline(trace: Trace, sizes: RunSize, costs: CostReport, price: Pricing = None) -> Headline:
    """Build the headline of a run from its trace, sizes and costs."""
    total, floor = sizes.billed.input_tokens, "≥ " if sizes.is_floor else ""
    models = listing(shorten(model, 40) for model in dict.fromkeys(call.model for call in trace.calls) if model)
    is_reported = any(call.usage for call in sizes.calls)
    if not all(facts.counts_exactly for facts in trace.models):
        models = models or ("unknown model" if trace.imported else "")
        models += " (the bars' counts are estimates)" if is_reported else " (token counts are estimates)"
    bare = without_context(sizes).billed.input_tokens
    detail = f"With no context passed: {bare:,} input tokens, {dollars(costs.naive.cost)} a run."
    if is_reported:
        detail = (
            f"The provider billed {total:,} input and {sizes.billed.output_tokens:,} output tokens. "
            f"The bars show crewviz's own count of each request. {detail}"
        )
    ratio = 1 if trace.flows else costs.input_ratio or 1
    version = trace.crewai_version and f"CrewAI {shorten(trace.crewai_version, 20)}"
    span = "per run" if trace.status == "completed" else "so far"
    tasks = counted(len(trace.tasks), "task")
    shape = (
        ["Flow", f"{counted(len(trace.steps), 'step')} run", tasks] if trace.flows else [tasks, trace.outline.process]
    )
    # The naive estimate leaves out only context, which in a Flow is the lesser route.
    against = "" if trace.flows else f", naive {dollars(costs.naive.cost)}"
    tool_use = _tool_settings(trace)
    stats = (
        Stat(
            f"{floor}{total:,}", "input tokens" + " billed" * is_reported + _tokens_qualifier(tool_use, ratio), detail
        ),
        Stat(format_share(earlier_output_tokens(trace), trace.input_tokens), "is earlier output"),
        Stat("unknown", f"cost {span}", " ".join(costs.notes))
        if costs.per_run is None
        else Stat(
            "≥ " * costs.is_floor + dollars(costs.per_run), span + (costs.aside or against), " ".join(costs.notes)
        ),
    )
    return Headline(
        title=shorten(trace.outline.name, 80),
        basis=_describe_origin(trace),
        facts=" · ".join(filter(None, [*shape, models, version])),
        routes=routes_of(trace),
        # The setting for tool use needs the room.
        stats=stats[::2] if tool_use else stats,
        failure=_describe_failure(trace),
        caveats=tuple(filter(None, [*source_caveats(trace), floor_note(sizes, price)])),
        floor=floor,
        tool_use=tool_use,
    )


def source_caveats(trace: Trace) -> tuple[str, ...]:
    """Return the run's notes that stand in its headline: on another version of CrewAI, or what an import lacks."""
    return tuple(filter(None, [trace.version_caveat, import_caveat(trace.imported) if trace.imported else None]))


def _tool_settings(trace: Trace) -> tuple[ToolSetting, ToolSetting] | None:
    """Return the number of tool calls and the result size that a rehearsal assumed, or None if no task has tools."""
    uses = [run.tool_use for run in trace.tasks if run.tool_use]
    if not uses:
        return None
    return (
        _tool_setting("tool_calls", {use.calls for use in uses}, _USUAL_CALLS),
        _tool_setting("tool_result_tokens", {use.result_tokens for use in uses}, _USUAL_RESULT_TOKENS),
    )


def _tool_setting(option: str, values: Collection[int], usual: tuple[int, ...]) -> ToolSetting:
    """Describe one option, given the values that it has across the tasks and the `usual` choices to offer."""
    low, high = min(values), max(values)
    if low != high:
        return ToolSetting(option, None, f"{low:,} to {high:,}", usual)
    return ToolSetting(option, low, f"{low:,}", tuple(sorted({*usual, low})))


def _tokens_qualifier(tool_use: tuple[ToolSetting, ToolSetting] | None, ratio: float) -> str:
    """Return the words after "input tokens": the tool use assumed, or else the ratio to the naive estimate."""
    if tool_use is None:
        return "" if ratio < 1.05 else f", {ratio:.1f}× naive"
    calls, size = tool_use
    if calls.value == 0:
        return ", if no tool is called"
    return f", if each tool user makes {calls.text} call{'s' * (calls.value != 1)} of {size.text}"


def format_share(part: int, whole: int) -> str:
    """Format `part` as a percentage of `whole`, never rounding some to 0% or most to 100%."""
    share = part / (whole or 1)
    return "<1%" if 0 < share < 0.01 else ">99%" if 0.99 < share < 1 else f"{share:.0%}"


def _describe_origin(trace: Trace) -> str:
    """Return the words that say whether a run is a rehearsal, a recording, an import or still live."""
    if trace.imported:
        return f"Imported from {shorten(trace.imported.source, 40)}"
    if trace.origin == "rehearsal":
        return "Rehearsal: scripted answers, nothing spent"
    return "Live: a real run in progress" if trace.status == "running" else "Recording of a real run"


def _describe_failure(trace: Trace) -> str | None:
    """Return a sentence on why a run failed or was interrupted, or None if it did neither."""
    if trace.status in ("running", "completed"):
        return None
    opening = "The run failed" if trace.status == "failed" else "The run was interrupted"
    return f"{opening}: {shorten(trace.error, 600)}" if trace.error else f"{opening}."

"""A run with its sizes and wiring but none of its text.

Each record is built afresh from the fields that are safe, so a field that is added later is left out by default.
What stays is the names that code gave: of the crew, its named tasks, models, output classes and functions, and
of a Flow's steps, labels and state fields.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache

from crewviz.analysis.billing import Pricing
from crewviz.analysis.checks import run_checks
from crewviz.analysis.measure import measure
from crewviz.analysis.reuse import Evidence
from crewviz.analysis.wording import counted
from crewviz.model.calls import CONTEXT_FRAMING, Call, Envelope, Segment
from crewviz.model.finding import Finding, NotChecked
from crewviz.model.flow import LeftOver, Step
from crewviz.model.outline import AgentOutline, CrewOutline, Function, OutputModel, OutsideTask, TaskOutline
from crewviz.model.sizes import RunSize
from crewviz.model.trace import Invocation, Kickoff, MemoryRecord, TaskRun, TextEdit, Trace
from crewviz.render.lenses import segment_lens

_LEFT_OUT = "(text left out)"
_CHANGED = "(other text, left out)"


def findings_without_text(trace: Trace, price: Pricing, evidence: Evidence) -> tuple[list[Finding], list[NotChecked]]:
    """Run the checks, and keep only what was found and where: the explanations quote the run."""
    findings, unchecked = run_checks(trace, None, price, evidence)
    return (
        [Finding(each.code, each.severity, each.task, "", "", each.related) for each in findings],
        [NotChecked(each.code, "") for each in unchecked],
    )


def sizes_without_text(trace: Trace, bare: Trace) -> RunSize:
    """Return the sizes of `trace`, under the names that the tasks have in its redacted copy, `bare`."""
    sizes = measure(trace)
    renamed = (replace(size, name=run.name) for size, run in zip(sizes.tasks, bare.tasks, strict=True))
    return replace(sizes, trace=bare, tasks=tuple(renamed))


def without_text(trace: Trace) -> Trace:
    """Return a copy of a trace with every prompt, answer, input and memory removed."""
    segment, outlines = cache(_redact_segment), _redact_outlines(trace)
    left_out = f" So is the text of {counted(len(trace.notes), 'note')} on what was switched off or stood in for."
    labels = {label for flow in trace.flows for step in flow.steps for label in (*step.labels, *step.triggers)}
    return Trace(
        kickoffs=tuple(
            _redact_kickoff(old, outline, segment) for old, outline in zip(trace.kickoffs, outlines, strict=True)
        ),
        origin=trace.origin,
        imported=trace.imported,
        status=trace.status,
        error=_redact_text(trace.error),
        memory=tuple(MemoryRecord("", record.writer, record.earlier_run) for record in trace.memory),
        models=trace.models,
        embeddings=trace.embeddings,
        notes=(
            "Prompts, answers, inputs, memories and code are left out of this report." + left_out * bool(trace.notes),
        ),
        is_partial=trace.is_partial,
        context_header_tokens=trace.context_header_tokens,
        divider_tokens=trace.divider_tokens,
        crewai_version=trace.crewai_version,
        version_caveat=trace.version_caveat,
        flows=trace.flows,
        steps=tuple(_redact_step(step, labels) for step in trace.steps),
        state_writes=trace.state_writes,
        scripted=trace.scripted,
        cut_loops=trace.cut_loops,
        left_over=tuple(LeftOver(each.via, "") for each in trace.left_over),
    )


def _redact_kickoff(old: Kickoff, outline: CrewOutline, segment: Callable[[Segment], Segment]) -> Kickoff:
    """Return a kickoff without its text, given its redacted outline and a function that redacts a segment."""
    tasks = tuple(
        TaskRun(
            name=task.name,
            status=run.status,
            output=None if run.output is None else "",
            calls=tuple(_redact_call(call, segment) for call in run.calls),
            typed_output=None if run.typed_output is None else "",
            invocations=tuple(map(_redact_invocation, run.invocations)),
            recalls=run.recalls,
            error=_redact_text(run.error),
            tool_use=run.tool_use,
            step=run.step,
            kickoff=run.kickoff,
        )
        for task, run in zip(outline.tasks, old.tasks, strict=True)
    )
    return Kickoff(
        outline,
        tasks,
        old.kind,
        old.first_task,
        old.step,
        crew_calls=tuple(_redact_call(call, segment) for call in old.crew_calls),
        hook_invocations=tuple(map(_redact_invocation, old.hook_invocations)),
        edits=tuple(
            TextEdit(
                edit.task,
                edit.field,
                _LEFT_OUT,
                _CHANGED,
                edit.function and _redact_function(edit.function),
                edit.source,
            )
            for edit in old.edits
        ),
    )


def _redact_call(old: Call, segment: Callable[[Segment], Segment]) -> Call:
    """Return a call without its text, given a function that redacts a segment."""
    return Call(
        old.task,
        old.purpose,
        old.model,
        tuple(Envelope(envelope.role) for envelope in old.envelopes),
        tuple(map(segment, old.segments)),
        output_tokens=old.output_tokens,
        usage=old.usage,
        error=_redact_text(old.error),
        provider=old.provider,
        service_tier=old.service_tier,
        cache_breakpoints=old.cache_breakpoints,
        client_retries=old.client_retries,
        reply_usages=old.reply_usages,
    )


def _redact_step(old: Step, labels: set[str]) -> Step:
    """Return a Flow's step without its error's text, and without its route unless that is among `labels`."""
    return Step(
        name=old.name,
        visit=old.visit,
        tasks=old.tasks,
        # A label that the code does not spell may be a model's answer.
        route=old.route if old.route is None or old.route in labels else _LEFT_OUT,
        is_steered=old.is_steered,
        status=old.status,
        error=old.error and _LEFT_OUT,
        flow=old.flow,
        parent=old.parent,
        trigger=old.trigger,
    )


def _redact_text(text: str | None) -> str | None:
    """Return "(text left out)" in place of any text. None stays None."""
    return None if text is None else _LEFT_OUT


def _redact_segment(old: Segment) -> Segment:
    label = old.label if old.part in CONTEXT_FRAMING else "memory" if segment_lens(old) == "memory" else ""
    return Segment(old.kind, old.source, label, "", old.tokens, old.message, old.resent, old.part, old.via)


def _redact_function(old: Function) -> Function:
    """Return a function's kind and name alone. A guardrail that is a sentence loses its name too."""
    return Function(old.kind, "a sentence" if old.judged_by_model else old.name, judged_by_model=old.judged_by_model)


def _redact_invocation(old: Invocation) -> Invocation:
    """Return an invocation without its text, still showing whether it changed the output."""
    return Invocation(
        function=_redact_function(old.function),
        ran=old.ran,
        before=_redact_text(old.before),
        after=_redact_text(old.after) if old.after in (None, old.before) else _CHANGED,
        passed=old.passed,
        feedback=_redact_text(old.feedback),
        ignored_return=_redact_text(old.ignored_return),
        object_edited=old.object_edited,
        error=_redact_text(old.error),
    )


def _redact_outlines(trace: Trace) -> Iterator[CrewOutline]:
    """Yield each kickoff's outline, with agents and unnamed tasks numbered through the whole run."""
    lone_agents: dict[str, str] = {}
    first_agent = 0
    for kickoff in trace.kickoffs:
        old = kickoff.outline
        names = [task.name if task.named else f"task {at}" for at, task in enumerate(old.tasks, kickoff.first_task + 1)]
        if kickoff.kind == "agent":  # Its task and its kickoff are named by its role.
            names = [lone_agents.setdefault(names[0], f"lone agent {len(lone_agents) + 1}")]
        yield _redact_outline(old, old.name if kickoff.kind == "crew" else "", names, first_agent)
        first_agent += len(old.agents)


def _redact_outline(old: CrewOutline, name: str, names: list[str], first_agent: int) -> CrewOutline:
    """Return a crew's outline with its wiring alone, under the given names and with its agents numbered."""
    tasks = tuple(
        TaskOutline(
            name=names[position],
            named=task.named,
            agent=task.agent,
            context_mode=task.context_mode,
            context_is_inferred=task.context_is_inferred,
            context=task.context,
            context_rule=task.context_rule,
            is_async=task.is_async,
            conditional=task.conditional,
            output_model=task.output_model and OutputModel(task.output_model.name, task.output_model.argument),
            memory=task.memory,
            functions=tuple(map(_redact_function, task.functions)),
        )
        for position, task in enumerate(old.tasks)
    )
    return CrewOutline(
        name=name,
        tasks=tasks,
        agents=tuple(
            AgentOutline(f"agent {index + 1}", agent.model) for index, agent in enumerate(old.agents, first_agent)
        ),
        outside=tuple(OutsideTask(task.id, f"task {chr(65 + index % 26)}") for index, task in enumerate(old.outside)),
        process=old.process,
        memory=old.memory,
        functions=tuple(map(_redact_function, old.functions)),
    )

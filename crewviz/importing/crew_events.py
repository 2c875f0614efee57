"""Writes the events of one kickoff, of a crew or of a lone agent or call, and notes what its trace lacks."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from crewviz.engine.plain_values import plain
from crewviz.importing.call_events import CallWriter, moment, planners_summary
from crewviz.importing.context import Context, Outputs
from crewviz.importing.crew_tasks import CrewTask, Request, filled, read_tasks
from crewviz.importing.outlines import (
    agent_outline,
    async_flags,
    crew_outline,
    guardrail_verdicts,
    is_skipped,
    task_outline,
    tools_in,
)
from crewviz.importing.spans import Crew, Exchange, Span, Task, Tool
from crewviz.importing.wording import installed_wording
from crewviz.model import capture
from crewviz.model.outline import CrewOutline, name_from_description
from crewviz.model.price import Embeddings
from crewviz.model.trace import Gap, Invocation

_WITH_A_SCHEMA = ("memory", "guardrail", "conversion")


class MissingSpan(Exception):
    """A run's own spans show that another is missing."""


@dataclass
class RunFacts:
    """What the kickoffs of one run share."""

    crewai_version: str
    lacks: set[Gap] = field(default_factory=set)


def crew_events(span: Span, crew: Crew, run: RunFacts) -> Iterator[capture.Event]:
    """Yield the events of a crew's kickoff. It yields none if no task began."""
    tasks, crew_calls = read_tasks(span, crew)
    if not tasks:
        return
    outputs, contexts = _wire(tasks)
    if (in_order := _in_order_of_context(tasks, contexts)) != tasks:
        outputs, contexts = _wire(tasks := in_order)
    outline = crew_outline(crew, tasks, contexts, crew_calls, run.crewai_version)
    run.lacks.update(crew.lacks, _gaps_in_tasks(span, crew, tasks), _gaps_in_calls(crew_calls))
    texts = [
        (said.description, said.expected_output)
        if (said := task.statement)
        else (filled(task.description, crew.inputs), each.expected_output)
        for task, each in zip(tasks, outline.tasks, strict=True)
    ]
    planned = [found["description"] for request in crew_calls for found in planners_summary(request)]
    # The planner is shown each description before its plan is added.
    unplanned = tuple(
        (max((each for each in planned if text.startswith(each)), key=len, default=text), expected)
        for text, expected in texts
    )
    yield _started(span, outline, unplanned, crew.inputs, run)
    writer = _call_writer(tasks)
    yield from writer.events(crew_calls, None)
    for position, (task, context) in enumerate(zip(tasks, contexts, strict=True)):
        if unplanned[position] != texts[position]:
            yield capture.TextChanged(position, "description", texts[position][0], "planner")
        if context.outputs:
            yield capture.ContextGathered(position, context.outputs)
        yield from _task_events(
            task, position, outputs.passed_on[position], writer.events(task.requests, position, context.text)
        )
    yield from (capture.Embedded(each.part) for each in span.walk() if isinstance(each.part, Embeddings))
    yield ended(span)


def lone_events(task: CrewTask, name: str, run: RunFacts) -> Iterator[capture.Event]:
    """Yield the events of an agent, or of a model, that a Flow's step used by itself."""
    first = task.requests[0]
    asked = next((each.text[0] for each in reversed(first.exchange.messages) if each.role == "user"), "")
    agents = ()
    if first.prompt.agent:
        name = " ".join(first.prompt.agent.role.split()) or name_from_description(asked)
        asked = asked.partition("Current Task: ")[2].rpartition("\n\nProvide your complete")[0] or asked
        agents = (agent_outline(first.prompt.agent.role.strip(), task.own_work),)  # type: ignore[assignment]
    outline = replace(task_outline(task, {}), name=name, named=True, description=asked, agent=0 if agents else None)
    run.lacks.update(_gaps_in_calls(task.requests))
    yield _started(task.spans[0], CrewOutline(name, (outline,), agents), ((asked, outline.expected_output),), {}, run)
    outputs = Outputs()
    outputs.add(task)
    output = outputs.passed_on[0] or task.requests[-1].reply
    yield from _task_events(task, 0, output, _call_writer([task]).events(task.requests, 0, is_lone=True))
    yield ended(task.spans[-1])


def ended(span: Span) -> capture.KickoffEnded:
    return capture.KickoffEnded("completed" if span.error is None else "failed", span.error)


def _started(
    span: Span, outline: CrewOutline, texts: tuple[tuple[str, str], ...], inputs: dict[str, object], run: RunFacts
) -> capture.KickoffStarted:
    wording, time = installed_wording(), moment(span.start)
    return capture.KickoffStarted(
        outline, wording, texts, plain(inputs), run.crewai_version, is_rehearsal=False, time=time
    )


def _call_writer(tasks: Sequence[CrewTask]) -> CallWriter:
    sees_saves = any(request.prompt.activity == "memory" for task in tasks for request in task.requests)
    return CallWriter(sees_saves=sees_saves)


def _wire(tasks: Sequence[CrewTask]) -> tuple[Outputs, list[Context]]:
    outputs, contexts = Outputs(), []
    for task in tasks:
        contexts.append(outputs.context_of(task))
        outputs.add(task)
    return outputs, contexts


def _in_order_of_context(tasks: list[CrewTask], contexts: Sequence[Context]) -> list[CrewTask]:
    """Put async tasks, which begin in any order, in that of a later task that gets every output."""
    if tasks[0].written:
        return tasks
    flags = list(async_flags(tasks))
    for position in reversed(range(len(tasks))):
        sources = [output.source for output in contexts[position].outputs if isinstance(output.source, int)]
        is_shuffle = sorted(sources) == list(range(position))
        if is_shuffle and all(
            at == source or all(flags[min(at, source) : max(at, source) + 1]) for at, source in enumerate(sources)
        ):
            return [*(tasks[source] for source in sources), *tasks[position:]]
    return tasks


def _task_events(
    task: CrewTask, position: int, output: str | None, calls: Iterator[capture.Event]
) -> Iterator[capture.Event]:
    verdicts = list(guardrail_verdicts(task))
    answers = (output, task.known.printed, *(answer for _, answer, _ in verdicts))
    yield from (capture.AnswerSeen(position, answer) for answer in dict.fromkeys(answers) if answer)
    yield from calls
    for guardrail, answer, complaint in verdicts:
        verdict = Invocation(guardrail, before=answer, after=answer, passed=complaint is None, feedback=complaint)
        yield capture.Invoked(position, verdict)
    if task.error:
        yield capture.TaskChanged(position, "failed", error=task.error)
    elif task.spans or is_skipped(task):
        yield capture.TaskChanged(position, "skipped" if is_skipped(task) else "completed", output or "")


def _gaps_in_tasks(span: Span, crew: Crew, tasks: Sequence[CrewTask]) -> Iterator[Gap]:
    """Yield what the trace lacks of a crew's tasks. Raises `MissingSpan` where it proves that one is missing."""
    for number, task in enumerate(tasks, 1):
        if task.known.output and not task.requests:
            raise MissingSpan(f"the spans of its task {number} are missing")
        if task.spans and not (task.error or task.requests or is_skipped(task)):
            raise MissingSpan(f"the model calls of its task {number} are missing")
        if _skips_a_round(task):
            raise MissingSpan(f"a model call of its task {number} is missing")
        yield from _gaps_in_calls(task.requests)
    accounted = sum(bool(task.spans) or is_skipped(task) for task in tasks)
    if span.error is None and accounted < max(len(tasks), crew.task_count or 0):
        yield "some tasks"


def _skips_a_round(task: CrewTask) -> bool:
    """Return whether a task's calls show that there was one more: a reply that none of them got, or no answer."""
    work = [each for each in task.own_work if each.span.error is None]
    if not work or any(each.exchange.is_cut or each.exchange.reply is None for each in work):
        return False
    if max(each.prompt.replies for each in work) >= len(work):
        return True
    reply = work[-1].exchange.reply
    # A tool may give the answer itself, which only its own span shows.
    results = [each.part.result for top in task.spans for each in top.walk() if isinstance(each.part, Tool)]
    is_unanswered = bool(reply and reply.tool_calls and results and task.known.output and not task.error)
    return is_unanswered and not any(result.strip() in (task.known.output or "") for result in results)


def _gaps_in_calls(requests: Sequence[Request]) -> Iterator[Gap]:
    for request in requests:
        exchange, prompt = request.exchange, request.prompt
        gaps: dict[Gap, object] = {
            "model names": not exchange.model,
            "usage": exchange.usage is None and request.span.error is None,
            "answers": exchange.reply is None and request.span.error is None,
            "whole texts": exchange.is_cut,
            "tool schemas": not exchange.tools and tools_in([request]) and not (prompt.agent and prompt.agent.tools),
            "output schemas": not (exchange.response_schema or exchange.is_whole_request)
            and (prompt.activity in _WITH_A_SCHEMA or (prompt.statement and prompt.statement.schema)),
        }
        yield from (gap for gap, is_lacking in gaps.items() if is_lacking)


def add_calls_from_outputs(run: Span) -> bool:
    """Give each task the calls that its output's messages show. Return whether any task has such messages."""
    tasks = [(span, span.part) for span in run.walk() if isinstance(span.part, Task) and span.part.conversation]
    for span, task in tasks:
        messages = task.conversation
        stated = max(
            (at for at, each in enumerate(messages) if each.role == "user" and "Current Task: " in each.text[0]),
            default=0,
        )
        calls = [
            Exchange(
                "", messages=messages[:at], reply=reply._replace(text=(reply.text[0].partition("\nObservation:")[0],))
            )
            for at, reply in enumerate(messages)
            if at > stated and reply.role == "assistant"
        ]
        # CrewAI leaves out a last reply that it parsed into an output model.
        if messages[-1].role != "assistant" and not (
            messages[-1].role == "tool" and messages[-1].text[0] == task.output
        ):
            calls.append(Exchange("", messages=messages, reply=capture.Message("assistant", (task.output or "",))))
        span.children[:0] = [Span(span.trace, "", span.id, part=call) for call in calls]
    return bool(tasks)

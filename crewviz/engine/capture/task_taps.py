"""Watches the course of a crew's tasks: the context that each is handed, who works on it, and what it passes on."""

from __future__ import annotations

from typing import Any

from crewai.utilities.constants import NOT_SPECIFIED

from crewviz.analysis.attribution.pieces import Piece, joined, search
from crewviz.analysis.secrets import error_text
from crewviz.engine.capture.kickoff_log import Watch
from crewviz.engine.capture.logs import Conversation
from crewviz.engine.capture.scope import Place, entering
from crewviz.engine.crew_outline import crew_placeholders
from crewviz.engine.crewai_wording import DIVIDER, begins_like, context_header
from crewviz.engine.patching.taps import Steps, TapList, switchboard
from crewviz.model.outline import NodeId
from crewviz.model.trace import Recall

tap = TapList("watched")


@tap("crewai.crew:Crew", "_interpolate_inputs")
def fill_inputs(place: Place, crew: Any, inputs: dict[str, Any]) -> Steps:
    watch = place.watch
    if crew is watch.crew:
        watch.texts.credit_unseen_editor()
        watch.missing_inputs = missing_inputs(crew, inputs)
    yield
    if crew is watch.crew:
        watch.texts.inputs_filled(inputs)


def missing_inputs(crew: Any, inputs: dict[str, Any] | None) -> tuple[str, ...]:
    """With no inputs CrewAI leaves every text as it stands, perhaps as an earlier kickoff filled it in."""
    if not inputs and not crew_placeholders(crew, as_written=False):
        return ()
    return tuple(name for name in crew_placeholders(crew) if name not in (inputs or {}))


@tap("crewai.crew:Crew", "_handle_crew_planning")
def plan_crew(place: Place, crew: Any) -> Steps:
    yield
    if crew is place.watch.crew:
        place.watch.texts.credit_planner()


@tap("crewai.crew:Crew", "_get_context")
def gather_context(place: Place, task: Any, task_outputs: list[Any]) -> Steps:
    watch = place.watch
    position = watch.next_turn_of(task)
    if position is not None and task.context:
        if task.context is NOT_SPECIFIED:
            upstream = [_upstream(watch, watch.writer_of(output), output) for output in task_outputs]
        else:
            listed = (other for other in task.context if other.output is not None)
            upstream = [_upstream(watch, watch.nodes.of(other, position), other.output) for other in listed]
        watch.tasks[position].upstream = upstream
    yield


def _upstream(watch: Watch, source: NodeId | None, output: Any) -> Piece:
    if source is None:
        return Piece(output.raw, "context", "output of an earlier kickoff")
    label = f"output of {watch.outline.node_name(source)}"
    if isinstance(source, str):
        label += ", outside the crew"
    elif watch.tasks[source].status != "completed":
        label += ", skipped" if watch.writer_of(output) is not None else ", left from an earlier kickoff"
    return Piece(output.raw, "context", label, source)


@tap("crewai.task:Task", "execute_async")
def start_async_task(place: Place, *args: Any, **kwargs: Any) -> Steps:
    future = yield
    # The task can outlive a kickoff that fails, and must not run on unwatched.
    switchboard.hold(future)
    future.add_done_callback(switchboard.release)
    place.watch.async_tasks.append(future)


@tap("crewai.task:Task", "_execute_task_async")
def run_async_task(place: Place, task: Any, agent: Any, context: Any, tools: Any, future: Any) -> Steps:
    """CrewAI leaves the future open when the thread dies of an interrupt or an exit, and would wait for ever."""
    try:
        yield
    except BaseException as error:
        if not future.done():
            future.set_exception(error)
        raise


@tap("crewai.task:Task", "_execute_core", "_aexecute_core")
def run_task(place: Place, task: Any, *args: Any, **kwargs: Any) -> Steps:
    watch = place.watch
    position = watch.next_turn_of(task)
    if position is None:
        with entering(place._replace(purpose=place.purpose or "other")):
            yield
        return
    watch.raise_if_stopping()
    log = watch.tasks[position]
    log.status = "running"
    try:
        with entering(Place(watch, place.stage, position)):
            output = yield
    except BaseException as error:
        log.status, log.error = "failed", error_text(error)
        raise
    watch.produced(position, output)
    typed = output.pydantic if output.pydantic is not None else output.json_dict
    log.typed_output = None if typed is None else repr(typed)
    log.status = "completed"
    watch.on_change(watch)


@tap("crewai.agents.agent_builder.base_agent:BaseAgent", "execute_task", "aexecute_task", subclasses=True)
def converse(place: Place, agent: Any, task: Any, context: Any = None, *args: Any, **kwargs: Any) -> Steps:
    watch, text = place.watch, str(context or "")
    if place.task is not None and watch.live_tasks[place.task] is task:
        log = watch.tasks[place.task]
        is_retry = any(entry.call.purpose == "task" for entry in list(log.calls))
        conversation = Conversation(agent, task, _context_pieces(log.upstream, text), is_retry=is_retry)
    else:
        delegated = place.purpose is None
        note = Piece(text, "task", "context from the delegating agent" if delegated else "context")
        conversation = Conversation(agent, task, [context_header(), note] if text else [], delegated=delegated)
    with entering(place._replace(conversation=conversation, call=None)):
        yield


def _context_pieces(upstream: list[Piece], context: str) -> list[Piece]:
    pieces = [DIVIDER] * (2 * len(upstream) - 1)
    pieces[::2] = upstream
    if joined(pieces) != context:
        if begins_like(context, "validation_error", "errors"):
            pieces = [Piece(context, "feedback", "the guardrail's complaint and the rejected answer")]
        else:  # a hook has rewritten it
            pieces = search(context, [*upstream, DIVIDER])
    return [context_header(), *pieces] if context else pieces


@tap("crewai.memory.unified_memory:Memory", "_encode_batch")
def save_memories(place: Place, *args: Any, **kwargs: Any) -> Steps:
    for record in (yield):
        place.watch.memory.written(record, place.task)


@tap("crewai.memory.unified_memory:Memory", "recall")
def recall_memories(place: Place, *args: Any, **kwargs: Any) -> Steps:
    matches = yield
    if place.conversation is None:
        return
    watch, recalled = place.watch, dict(place.conversation.recalled)
    for match in matches:
        index = watch.memory.met(match.record)
        record = watch.memory.records[index]
        label = "an earlier run" if record.earlier_run else "saved by a kickoff hook"
        if record.writer is not None:
            label = f"saved by {watch.outline.node_name(record.writer)}"
        recalled[Piece(match.format(), "memory", label, record.writer)] = Recall(index, round(float(match.score), 4))
    # A slice of memory recalls from several scopes, and merges the results best first.
    place.conversation.recalled = dict(sorted(recalled.items(), key=lambda entry: -entry[1].score))

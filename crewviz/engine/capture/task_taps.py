"""Watches the course of a crew's tasks: the context that each is handed, who works on it, and what it passes on."""

from __future__ import annotations

from typing import Any

from crewai import Task

from crewviz.analysis import versions
from crewviz.analysis.wording import error_text, listing
from crewviz.engine import compat
from crewviz.engine.capture.kickoff_log import KickoffLog
from crewviz.engine.capture.scope import OpenConversation, Scope, capture_taps, enter_scope
from crewviz.engine.crew_outline import crew_placeholders, leaves_context_unset, missing_inputs
from crewviz.engine.crewai_version import crewai_is
from crewviz.engine.crews import load_facts, passages_of
from crewviz.engine.patching.taps import TapGenerator
from crewviz.engine.plain_values import plain
from crewviz.model import capture
from crewviz.model.trace import Stored

tap = capture_taps()
# With one of these, an agent of an older CrewAI appends its plan or the date to the task's own description.
_EDITING_SETTINGS = ("reasoning", "planning", "planning_config", "inject_date")


@tap(compat.FILL_INPUTS)
def log_inputs(scope: Scope, crew: Any, inputs: dict[str, Any]) -> TapGenerator:
    """Log which inputs are missing, and how CrewAI's filling in of the others changes each task's text."""
    log = scope.log
    if crew is not log.crew:
        yield
        return
    log.texts.log_changes("unseen")
    inputs.update(log.earlier_hook_inputs)
    given = {name: plain(inputs[name]) for name in crew_placeholders(crew) if name in inputs}
    if from_hooks := {name: value for name, value in given.items() if log.inputs.get(name, ()) != value}:
        log.add(capture.InputsSupplied(from_hooks))
    computed = load_facts(crew).computed_inputs if log.is_rehearsal else ()
    unfilled = missing_inputs(crew, inputs)
    unseen = tuple(name for name in unfilled if name in computed)
    log.add(capture.InputsMissing(tuple(name for name in unfilled if name not in unseen), unseen))
    yield
    log.texts.log_changes(
        "inputs", fillings=tuple((name, str(inputs[name])) for name in crew_placeholders(crew) if name in inputs)
    )


@tap(compat.PLAN_CREW)
def log_crew_plan(scope: Scope, crew: Any) -> TapGenerator:
    """Log the text that crew planning adds to each task."""
    yield
    if crew is scope.log.crew:
        scope.log.texts.log_changes("planner")


@tap(compat.RESUME_POINT)
def log_resumed_tasks(scope: Scope, /, crew: Any, *args: Any, **kwargs: Any) -> TapGenerator:
    """Log the tasks that a restored checkpoint had already finished as completed.

    The crew starts after them, and passes their outputs on.
    """
    finished, log = range((yield) or 0), scope.log
    if crew is log.crew and finished:
        for position in finished:
            log.task_changed(position, "completed", log.tasks[position].output)
        names = listing(log.outline.tasks[position].name for position in finished)
        log.note(f"The crew was resumed from a checkpoint, so the calls of {names} are not in this run or its cost.")


@tap(compat.GATHER_CONTEXT)
def log_context(scope: Scope, /, *args: Any) -> TapGenerator:
    """Log the earlier outputs that CrewAI gathers as a task's context."""
    # On older versions of CrewAI the crew comes first.
    log, (task, task_outputs) = scope.log, args[-2:]
    position = log.next_position_of(task)
    if position is not None and ((is_unset := leaves_context_unset(task)) or task.context):
        if is_unset:
            outputs = tuple(map(log.as_upstream, task_outputs))
        else:
            outputs = tuple(_listed_output(log, other, position) for other in task.context if other.output is not None)
        log.add(capture.ContextGathered(position, outputs))
    yield


def _listed_output(log: KickoffLog, task: Any, reader: int) -> capture.Upstream:
    """Return the output of a task that `reader` lists as context, marked stale if an earlier kickoff left it."""
    source = log.nodes.of(task, reader)
    is_stale = isinstance(source, int) and not log.has_completed(source) and log.as_upstream(task.output).source is None
    return log.shared(capture.Upstream(task.output.raw, source, is_stale))


@tap(compat.TASK_THREAD)
def fail_future_on_exit(scope: Scope, task: Any, agent: Any, context: Any, tools: Any, future: Any) -> TapGenerator:
    """Set the error on an async task's future if the task's thread dies.

    CrewAI leaves the future open when the thread dies of an interrupt or an exit, and would wait for ever.
    """
    try:
        yield
    except BaseException as error:
        if not future.done():
            future.set_exception(error)
        raise


@tap(compat.RUN_TASK, compat.RUN_TASK_ASYNC)
def log_task(scope: Scope, /, task: Any, *args: Any, **kwargs: Any) -> TapGenerator:
    """Log a task's start and its completion or failure, and put the task in scope while it runs."""
    log = scope.log
    if scope.task is not None and log.tasks[scope.task] is task:
        yield  # After a guardrail's refusal, older versions of CrewAI run the task again from inside itself.
        return
    position = log.next_position_of(task)
    if position is None:
        with enter_scope(scope._replace(activity=scope.activity or "other")):
            yield
        return
    log.raise_if_stopping()
    log.task_changed(position, "running")
    try:
        with enter_scope(Scope(log, position)):
            output = yield
    except BaseException as error:
        log.task_changed(position, "failed", error=error_text(error))
        raise
    else:
        log.task_changed(position, "completed", output)
    finally:
        log.on_change(log)


@tap(*compat.CONVERSE, subclasses=True)
def log_conversation(
    scope: Scope, /, agent: Any, task: Any, context: Any = None, *args: Any, **kwargs: Any
) -> TapGenerator:
    """Log the start of an agent's work on a task, and put that conversation in scope while it lasts."""
    log = scope.log
    conversation = OpenConversation(next(log.numbers), agent, task)
    is_own = scope.task is not None and log.tasks[scope.task] is task
    started = capture.ConversationStarted(
        conversation.number,
        scope.task,
        log.text(str(context or "")),
        "own" if is_own else "delegated" if scope.activity is None else "other",
    )
    log.add(started)
    with enter_scope(scope._replace(conversation=conversation, call=None)):
        yield


@tap(*compat.OLD_CONVERSATION)
def store_old_executor(scope: Scope, /, executor: Any, *args: Any, **kwargs: Any) -> TapGenerator:
    """Store the executor and the messages that it already holds on the conversation, on older versions of CrewAI."""
    if (conversation := scope.conversation) is not None and executor.agent is conversation.agent:
        conversation.executor, conversation.earlier_messages = executor, tuple(executor.messages)
    yield


@tap(compat.OLD_RECALL)
def store_old_recollection(scope: Scope, /, *args: Any, **kwargs: Any) -> TapGenerator:
    """Store the text that memory recalled on the conversation, on older versions of CrewAI."""
    recollection = yield
    if scope.conversation is not None:
        scope.conversation.recollection = recollection


@tap((Task, "prompt"))
def store_task_prompt(scope: Scope, task: Any) -> TapGenerator:
    """Store the text that `Task.prompt` returns on the conversation, after logging any edit by the task's agent."""
    settings = vars(scope.conversation.agent) if scope.conversation else {}
    if crewai_is(versions.AGENT_EDITS_ITS_TASK) and any(map(settings.get, _EDITING_SETTINGS)):
        scope.log.texts.log_changes("agent", only=scope.task)
    statement = yield
    if scope.conversation is not None and scope.conversation.task is task:
        scope.conversation.statement = str(statement)


@tap(*compat.ADD_ADVICE)
def store_training_advice(scope: Scope, agent: Any, task_prompt: str) -> TapGenerator:
    """Store the advice from training, which CrewAI appends to a task's prompt, on the conversation."""
    advised = yield
    if scope.conversation is not None:
        scope.conversation.advice = advised[len(task_prompt) :]


@tap(*compat.SEARCH_KNOWLEDGE)
def log_stale_passages(scope: Scope, /, knowledge: Any, *args: Any, **kwargs: Any) -> TapGenerator:
    """Log the passages that a search of knowledge finds and that none of its sources has."""
    results = yield
    if current := passages_of(knowledge.sources):
        found = (each.get("content") or each.get("context") for each in results or ())
        if stale := [text for text in found if isinstance(text, str) and text not in current]:
            scope.log.add(capture.StoreSeen(Stored("knowledge", example=min(stale))))


@tap(compat.SAVE_MEMORIES)
def log_saved_memories(scope: Scope, /, *args: Any, **kwargs: Any) -> TapGenerator:
    """Log each record that memory saves, with the running task as its writer."""
    for record in (yield):
        scope.log.log_memory_record(record, scope.task, earlier_run=False)


@tap(compat.RECALL)
def log_recalled_memories(scope: Scope, /, *args: Any, **kwargs: Any) -> TapGenerator:
    """Log each memory record that is recalled for the conversation, with its score."""
    matches = yield
    if scope.conversation is not None:
        for match in matches:
            # If this run had written it, it would be known already.
            record = scope.log.log_memory_record(match.record, earlier_run=True)
            scope.log.add(
                capture.Recalled(scope.conversation.number, record, match.format(), round(float(match.score), 4))
            )

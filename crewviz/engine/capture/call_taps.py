"""Watches every request to a model: what it is for, what it sends and what comes back."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

from crewai.llms.base_llm import BaseLLM

from crewviz.analysis.attribution.origins import Origins
from crewviz.analysis.attribution.pieces import UNKNOWN, Piece
from crewviz.analysis.secrets import error_text
from crewviz.engine.capture.logs import CallLog, Conversation
from crewviz.engine.capture.scope import Place, entering
from crewviz.engine.crew_outline import model_name
from crewviz.engine.crewai_wording import template
from crewviz.engine.patching.taps import Steps, TapList
from crewviz.engine.request import Request, attachments_of, extras_of, reply_text, text_of, tool_call_text
from crewviz.model.calls import Call, Envelope, Purpose, Segment, Usage

tap = TapList("watched")

_ANSWERS_THE_TASK: tuple[Purpose, ...] = ("task", "tool_round", "retry", "delegation", "conversion")
_add_up_usage = BaseLLM._track_token_usage_internal


def _mark_purpose(purpose: Purpose, owner: str, *names: str, optional: bool = False) -> None:
    @tap(owner, *names, optional=optional)
    def within(place: Place, *args: Any, **kwargs: Any) -> Steps:
        # Crew planning converts its own output, and that is still planning.
        with entering(place._replace(purpose=place.purpose or purpose)):
            yield


_mark_purpose("memory", "crewai.memory.unified_memory:Memory", "recall", "extract_memories", "_encode_batch")
_mark_purpose("knowledge", "crewai.agent.core:Agent", "_get_knowledge_search_query")
_mark_purpose("planning", "crewai.crew:Crew", "_handle_crew_planning")
_mark_purpose("planning", "crewai.utilities.reasoning_handler:AgentReasoning", "handle_agent_reasoning")
_mark_purpose("planning", "crewai.agents.planner_observer:PlannerObserver", "observe")
_mark_purpose("guardrail", "crewai.tasks.llm_guardrail:LLMGuardrail", "__call__")
_mark_purpose("conversion", "crewai.task:Task", "_export_output", "_aexport_output")
_mark_purpose("conversion", "crewai.agents.agent_executor:AgentExecutor", "_structured_final_answer", optional=True)


@tap("crewai.llms.base_llm:BaseLLM", "call", "acall", subclasses=True)
def model_call(place: Place, /, *args: Any, **kwargs: Any) -> Steps:
    yield from _watch_request(place, Request.of_call(*args, **kwargs))


@tap("crewai.utilities.internal_instructor:InternalInstructor", "to_pydantic")
def instructor_call(place: Place, converter: Any) -> Steps:
    """`output_json` is converted through the instructor library, which goes round `BaseLLM.call`."""
    yield from _watch_request(place, Request(converter.llm, converter.content, response_model=converter.model))


@tap("crewai.llms.base_llm:BaseLLM", "_track_token_usage_internal")
def provider_usage(place: Place, llm: Any, usage_data: Any) -> Steps:
    if place.call is not None:
        _add_usage(place.call, usage_data)
    yield


@tap("crewai.llms.base_llm:BaseLLM", "_invoke_before_llm_call_hooks")
def late_hooks(place: Place, llm: Any, messages: Any, *args: Any, **kwargs: Any) -> Steps:
    """For a call that no agent makes, hooks get to edit the messages after the call has begun."""
    before = [text_of(message) for message in messages]
    yield
    if place.call is not None and before != [text_of(message) for message in messages]:
        call = place.call.call
        edited = _cut_up(place, Request(None, messages), call.purpose, None)
        beside = tuple(segment for segment in call.segments if segment.message is None)
        place.call.call = replace(call, envelopes=edited[0], segments=edited[1] + beside)


def _watch_request(place: Place, request: Request) -> Steps:
    watch = place.watch
    watch.raise_if_stopping()
    outer = place.call
    purpose = outer.call.purpose if outer else _purpose(place, request)
    conversation = place.conversation if purpose in _ANSWERS_THE_TASK else None
    try:
        envelopes, segments = _cut_up(place, request, purpose, conversation, outer)
    except Exception as fault:  # better an unexplained call than a lost one
        watch.note_fault(fault)
        envelopes = tuple(Envelope(str(message.get("role"))) for message in request.messages)
        segments = tuple(watch.segment(UNKNOWN.holding(text_of(m)), at) for at, m in enumerate(request.messages))
    agent = request.from_agent or (place.conversation.agent if place.conversation else None)
    model = watch.saw_model(request.llm) if request.llm is not None else model_name(None)
    role = str(getattr(agent, "role", "")).strip()
    log = CallLog(Call(place.task, purpose, model, envelopes, segments, agent=role, error="No reply had come yet."))
    (watch.crew_calls if place.task is None else watch.tasks[place.task].calls).append(log)
    if outer:
        outer.handed_on = True
    watch.on_change(watch)
    try:
        with entering(place._replace(call=log)):
            reply = yield
    except BaseException as error:
        log.failed(error_text(error))
        raise
    if log.usage is None and (usage := getattr(getattr(reply, "_raw_response", None), "usage", None)):
        _add_usage(log, usage.model_dump())
    log.answered(reply_text(reply))
    if conversation is not None and place.task is not None:
        watch.tasks[place.task].answers += {log.call.reply, str(reply)}
    watch.on_change(watch)


def _add_usage(log: CallLog, usage_data: Any) -> None:
    """CrewAI knows each provider's spelling of these figures, so let it add them to a blank tally."""
    tally: Counter[str] = Counter()
    blank: Any = SimpleNamespace(_token_usage=tally)
    _add_up_usage(blank, usage_data)
    if tally["prompt_tokens"] or tally["completion_tokens"]:
        so_far = log.usage or Usage(0, 0)
        log.usage = Usage(
            so_far.input_tokens + tally["prompt_tokens"],
            so_far.output_tokens + tally["completion_tokens"],
            so_far.cached_tokens + tally["cached_prompt_tokens"],
        )


def _purpose(place: Place, request: Request) -> Purpose:
    conversation = place.conversation
    if place.purpose is not None:
        return place.purpose
    # The call that forces a final answer names no task, but carries on the same conversation.
    if conversation is None or not (
        request.from_task is conversation.task or (0, request.text(0)) in conversation.sent
    ):
        return "other"
    if conversation.delegated:
        return "delegation"
    replies = [message for message in request.messages if message.get("role") == "assistant"]
    if replies and (replies[-1].get("tool_calls") or template("observation") in text_of(replies[-1])):
        return "tool_round"
    repeated = (len(request.messages) - 1, request.text(-1)) in conversation.sent
    return "retry" if conversation.is_retry or replies or repeated else "task"


def _cut_up(
    place: Place, request: Request, purpose: Purpose, conversation: Conversation | None, outer: CallLog | None = None
) -> tuple[tuple[Envelope, ...], tuple[Segment, ...]]:
    watch = place.watch
    origins = Origins(place, request, purpose)
    messages = request.sent_messages()
    earlier = {} if conversation is None else conversation.sent_before if outer else conversation.sent
    sent: dict[tuple[int | None, str], list[Piece]] = {}
    segments: list[Segment] = []

    def add(index: int | None, text: str, pieces: list[Piece] | None) -> None:
        resent = (index, text) in earlier
        if pieces is None:
            assert index is not None
            pieces = earlier[index, text] if resent else origins.of_message(index, messages[index], text)
        sent[index, text] = pieces
        segments.extend([watch.segment(piece, index, resent) for piece in pieces])

    for index, message in enumerate(messages):
        add(index, text_of(message), None)
    for piece in _sent_beside(place, request, messages):
        add(None, piece.text, [piece])
    if conversation is not None:
        conversation.sent_before, conversation.sent = earlier, sent
        if place.task is not None and conversation.recalled:
            held = {segment.text for segment in segments if segment.kind == "memory"}
            for piece, recall in conversation.recalled.items():
                if piece.text in held:
                    watch.tasks[place.task].recalls.setdefault(recall.record, recall)
    return tuple(Envelope(str(message.get("role")), extras_of(message)) for message in messages), tuple(segments)


def _sent_beside(place: Place, request: Request, messages: list[dict[str, Any]]) -> Iterator[Piece]:
    for message in messages:
        for call in message.get("tool_calls") or ():
            yield Piece(tool_call_text(call), "history", "tool call")
        for attachment in attachments_of(message):
            yield Piece("", "unknown", f"{attachment} part, not counted")
    if any(message.get("files") or attachments_of(message) for message in request.messages):
        place.watch.note("Images and files in messages are neither kept nor counted.")
    for name, schema in request.tool_schemas():
        yield Piece(schema, "tools", f"schema of {name}")
    if response_schema := request.response_schema():
        yield Piece(response_schema, "schema", "output schema, as response_format")

"""Watches every request to a model: what CrewAI was busy with, what it sends and what comes back."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Iterable
from types import SimpleNamespace
from typing import Any

from crewviz.analysis.wording import error_text, fault_note
from crewviz.engine import compat
from crewviz.engine.capture.prompt_sources import with_sources
from crewviz.engine.capture.scope import OpenCall, Scope, capture_taps, entering
from crewviz.engine.patching.switchboard import Target
from crewviz.engine.patching.taps import Steps
from crewviz.engine.request import Request, attachments_of, extras_of, reply_text, text_of, tool_call_text
from crewviz.model.calls import Purpose, Usage
from crewviz.model.capture import CallEnded, CallStarted, Message, MessagesEdited

tap = capture_taps()


def _mark_activity(activity: Purpose, *targets: Target) -> None:
    @tap(*targets)
    def within(scope: Scope, /, *args: Any, **kwargs: Any) -> Steps:
        # Crew planning converts its own output, and that is still planning.
        with entering(scope._replace(activity=scope.activity or activity)):
            yield


_mark_activity("memory", compat.RECALL, compat.EXTRACT_MEMORIES, compat.SAVE_MEMORIES, compat.OLD_EVALUATION)
_mark_activity("knowledge", compat.KNOWLEDGE_QUERY)
_mark_activity("planning", compat.PLAN_CREW, compat.PLAN_AGENT, compat.REVIEW_STEP)
_mark_activity("guardrail", compat.JUDGE)
_mark_activity("conversion", *compat.CONVERT, compat.CONVERT_FINAL_ANSWER)


@tap(*compat.CALL_MODEL, subclasses=True)
def model_call(scope: Scope, /, *args: Any, **kwargs: Any) -> Steps:
    yield from _watch_request(scope, Request.of_call(*args, **kwargs))


@tap(compat.INSTRUCTOR_CALL)
def instructor_call(scope: Scope, converter: Any) -> Steps:
    """`output_json` is converted through the instructor library, which goes round `BaseLLM.call`."""
    yield from _watch_request(scope, Request(converter.llm, converter.content, response_model=converter.model))


@tap(compat.ADD_USAGE)
def provider_usage(scope: Scope, llm: Any, usage_data: Any) -> Steps:
    if scope.call is not None:
        _add_usage(scope, scope.call, usage_data)
    yield


@tap(compat.LITELLM_CALL)
def litellm_usage(scope: Scope, /, *args: Any, **kwargs: Any) -> Steps:
    """Older versions of CrewAI keep no tally for a call through LiteLLM."""
    response = yield
    if scope.call is not None:
        scope.call.litellm_usage = getattr(response, "usage", None)


@tap(compat.LATE_HOOKS)
def late_hooks(scope: Scope, /, llm: Any, messages: Any, *args: Any, **kwargs: Any) -> Steps:
    """For a call that no agent makes, hooks get to edit the messages after the call has begun."""
    before = [text_of(message) for message in messages]
    yield
    if scope.call is not None and before != [text_of(message) for message in messages]:
        scope.log.add(MessagesEdited(scope.call.number, _plain_messages(scope, messages)))


def _watch_request(scope: Scope, request: Request) -> Steps:
    log = scope.log
    log.raise_if_stopping()
    call = OpenCall(next(log.numbers))
    log.add(_written_down(scope, call, request))
    log.on_change(log)
    began = time.perf_counter()

    def ended(**outcome: Any) -> None:
        seconds = None if log.is_rehearsal else round(time.perf_counter() - began, 6)
        log.add(CallEnded(call.number, usage=call.usage, seconds=seconds, **outcome))
        log.on_change(log)

    try:
        with entering(scope._replace(call=call)):
            reply = yield
    except BaseException as error:
        ended(error=error_text(error))
        raise
    if call.usage is None and (usage := call.litellm_usage or getattr(compat.RAW_RESPONSE.of(reply), "usage", None)):
        _add_usage(scope, call, usage.model_dump())
    ended(reply=log.shared(reply_text(reply)), printed=log.shared(str(reply)))


def _written_down(scope: Scope, call: OpenCall, request: Request) -> CallStarted:
    log, conversation = scope.log, scope.conversation
    if any(message.get("files") or attachments_of(message) for message in request.messages):
        log.note("Images and files in messages are neither kept nor counted.")
    provider, model = log.saw_model(request.llm)
    started = CallStarted(
        number=call.number,
        task=scope.task,
        model=model,
        provider=provider,
        messages=(),
        activity=scope.activity,
        conversation=conversation.number if conversation else None,
        names_its_task=conversation is not None and conversation.is_making(request),
        carried_over=conversation.carried_over(request) if conversation else 0,
        outer=scope.call.number if scope.call else None,
        time=log.now(),
    )
    try:
        started = started._replace(
            messages=_plain_messages(scope, request.sent_messages()),
            tools=log.shared(tuple(request.tool_schemas())),
            response_schema=request.response_schema() or "",
        )
        return with_sources(started, scope, request)
    except Exception as fault:  # better an unexplained call than a lost one
        log.note(fault_note(fault))
        return started._replace(messages=started.messages or _plain_messages(scope, request.messages))


def _plain_messages(scope: Scope, messages: Iterable[dict[str, Any]]) -> tuple[Message, ...]:
    return tuple(
        Message(
            role=str(message.get("role")),
            text=scope.log.text(text_of(message)),
            name=message.get("name"),
            extra=extras_of(message),
            tool_calls=tuple(map(tool_call_text, message.get("tool_calls") or ())),
            attachments=tuple(attachments_of(message)),
        )
        for message in messages
    )


def _add_usage(scope: Scope, call: OpenCall, usage_data: Any) -> None:
    """CrewAI knows each provider's spelling of these figures, so let it add them to a blank tally, if it can."""
    tally: Counter[str] = Counter()
    if compat.is_before(compat.CURRENT_CREWAI) and "prompt_tokens" in usage_data:
        tally.update({name: usage_data.get(name) or 0 for name in ("prompt_tokens", "completion_tokens")})
        details = usage_data.get("prompt_tokens_details") or {}
        tally["cached_prompt_tokens"] = usage_data.get("cached_prompt_tokens") or details.get("cached_tokens") or 0
    elif compat.ADD_USAGE:
        with entering(scope._replace(call=None)):
            compat.ADD_USAGE.get()(SimpleNamespace(**{compat.USAGE_TALLY.attribute: tally}), usage_data)
    if tally["prompt_tokens"] or tally["completion_tokens"]:
        so_far = call.usage or Usage(0, 0)
        call.usage = Usage(
            so_far.input_tokens + tally["prompt_tokens"],
            so_far.output_tokens + tally["completion_tokens"],
            so_far.cached_tokens + tally["cached_prompt_tokens"],
        )

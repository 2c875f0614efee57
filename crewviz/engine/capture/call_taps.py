"""Logs every call to a model: its purpose, what it sends and what comes back."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable
from typing import Any

from crewviz.analysis import versions
from crewviz.analysis.wording import error_text, fault_note
from crewviz.engine import compat
from crewviz.engine.capture.prompt_sources import sources_of
from crewviz.engine.capture.scope import OpenCall, Scope, capture_taps, enter_scope
from crewviz.engine.crewai_version import crewai_is
from crewviz.engine.patching.patch_registry import Target
from crewviz.engine.patching.taps import TapGenerator
from crewviz.engine.plain_values import attachments_of, extras_of, text_of
from crewviz.engine.request import Request, is_crewais_own, reply_text, tool_call_text
from crewviz.model.calls import Purpose
from crewviz.model.capture import CallEnded, CallStarted, Message, MessagesEdited

tap = capture_taps()

_ORDINARY_TIERS = ("auto", "default", "standard", "standard_only", "on_demand")


def _mark_activity(activity: Purpose, *targets: Target) -> None:
    """Declare a tap that gives this purpose to every model call made inside the target functions."""

    @tap(*targets)
    def within(scope: Scope, /, *args: Any, **kwargs: Any) -> TapGenerator:
        # Crew planning converts its own output, and that is still planning.
        with enter_scope(scope._replace(activity=scope.activity or activity)):
            yield


_mark_activity("memory", compat.RECALL, compat.EXTRACT_MEMORIES, compat.SAVE_MEMORIES, compat.OLD_EVALUATION)
_mark_activity("knowledge", compat.KNOWLEDGE_QUERY)
_mark_activity("planning", compat.PLAN_CREW, compat.PLAN_AGENT, compat.REVIEW_STEP)
_mark_activity("routing", compat.PICK_MODEL)
_mark_activity("guardrail", compat.JUDGE)
_mark_activity("conversion", *compat.CONVERT, compat.CONVERT_FINAL_ANSWER)


@tap(*compat.CALL_MODEL, subclasses=True)
def log_model_call(scope: Scope, /, *args: Any, **kwargs: Any) -> TapGenerator:
    """Log a call of `BaseLLM.call` or `acall`, with its reply."""
    yield from _log_call(scope, Request.of_call(*args, **kwargs))


@tap(compat.INSTRUCTOR_CALL)
def log_instructor_call(scope: Scope, converter: Any) -> TapGenerator:
    """Log a conversion through the instructor library as a model call.

    `output_json` is converted this way, which bypasses `BaseLLM.call`.
    """
    if (call := scope.call) and call.has_known_client and call.request.response_model is converter.model:
        yield  # Some versions take this way from inside a call through LiteLLM.
    else:
        request = Request(converter.llm, converter.content, response_model=converter.model)
        yield from _log_call(scope._replace(activity=scope.activity or "conversion"), request)


@tap(compat.LATE_HOOKS)
def log_hook_edits(scope: Scope, /, llm: Any, messages: Any, *args: Any, **kwargs: Any) -> TapGenerator:
    """Log the messages again if a hook edits them after the call has begun, as it can when no agent makes the call."""
    before = [text_of(message) for message in messages]
    yield
    if scope.call is not None and before != [text_of(message) for message in messages]:
        scope.log.add(MessagesEdited(scope.call.number, plain_messages(scope, messages)))


def begin_call(scope: Scope, request: Request) -> tuple[OpenCall, Callable[..., None]]:
    """Log the start of a model call. Return the open call, and a function that logs its end.

    That function takes the outcome as fields of `CallEnded`.
    """
    log = scope.log
    has_known_client = is_crewais_own(request.llm) and crewai_is(versions.CURRENT)
    call = OpenCall(next(log.numbers), request, has_known_client, service_tier=request.service_tier())
    log.add(_call_started_event(scope, call, request))
    log.on_change(log)
    began = time.perf_counter()

    def ended(**outcome: Any) -> None:
        for finish in call.unread_replies:  # Some clients leave a stream open.
            finish()
        outcome["client_retries"] = max(0, call.requests - 1)
        seconds = None if log.is_rehearsal else round(time.perf_counter() - began, 6)
        tier = None if call.service_tier in _ORDINARY_TIERS else call.service_tier
        log.add(CallEnded(call.number, usages=tuple(call.usages), seconds=seconds, service_tier=tier, **outcome))
        log.on_change(log)

    return call, ended


def _log_call(scope: Scope, request: Request) -> TapGenerator:
    """Log a call's start, let the call run, then log its reply or its error."""
    log = scope.log
    log.raise_if_stopping()
    call, ended = begin_call(scope, request)
    try:
        with enter_scope(scope._replace(call=call)):
            reply = yield
    except BaseException as error:
        ended(error=error_text(error))
        raise
    if not log.is_rehearsal and getattr(request.llm, "auto_chain", False):
        call.response_id = compat.LAST_RESPONSE.of(request.llm)
    ended(reply=log.shared(reply_text(reply)), printed=log.shared(str(reply)), response_id=call.response_id)


def _call_started_event(scope: Scope, call: OpenCall, request: Request) -> CallStarted:
    """Build the `CallStarted` event for a request: its messages, tools, schema and the texts it may be built from."""
    log, conversation = scope.log, scope.conversation
    if any(message.get("files") or attachments_of(message) for message in request.messages):
        log.note("Images and files in messages are neither kept nor counted.")
    provider, model = log.log_model(request.llm)
    contents: dict[str, Any] = {}
    try:
        contents["messages"] = plain_messages(scope, request.sent_messages())
        contents["tools"] = log.shared(tuple(request.tool_schemas()))
        contents["response_schema"] = request.response_schema() or ""
        contents["cache_breakpoints"] = request.cache_breakpoints()
        contents |= sources_of(scope, request)
    except Exception as fault:  # better an unexplained call than a lost one
        log.note(fault_note(fault))
        contents["messages"] = contents.get("messages") or plain_messages(scope, request.messages)
    return CallStarted(
        number=call.number,
        task=scope.task,
        model=model,
        provider=provider,
        activity=scope.activity,
        conversation=conversation.number if conversation else None,
        names_its_task=conversation is not None and conversation.owns_request(request),
        carried_over=conversation.carried_over(request) if conversation else 0,
        # A call that has had a reply of its own was billed, so it is no mere wrapper of this one.
        outer=scope.call.number if scope.call and not scope.call.is_answered else None,
        time=log.now(),
        **contents,
    )


def plain_messages(scope: Scope, messages: Iterable[dict[str, Any]]) -> tuple[Message, ...]:
    """Convert message dicts to `Message` records, sharing text that the log already holds."""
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

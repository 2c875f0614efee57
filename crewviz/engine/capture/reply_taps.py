"""Takes usage from each provider's own reply, before CrewAI or the provider's client can drop or reject it."""

from __future__ import annotations

import re
import traceback
from collections.abc import Mapping
from functools import partial
from typing import Any
from urllib.parse import urlsplit

from crewviz.engine import compat
from crewviz.engine.capture.client_taps import is_model_call, json_in
from crewviz.engine.capture.lone_taps import Place, current_place
from crewviz.engine.capture.replies import when_read, when_read_from_aws
from crewviz.engine.capture.scope import OpenCall, Scope, current_scope, entering, report_fault
from crewviz.engine.capture.usage import read_usage
from crewviz.engine.patching.switchboard import Layer
from crewviz.engine.patching.taps import Steps, Taps
from crewviz.engine.reply_body import usage_of_reply
from crewviz.engine.request import compact_json
from crewviz.engine.request_body import Json, model_named, service_tier_in
from crewviz.engine.stacks import in_library
from crewviz.model.capture import Embedded
from crewviz.model.price import Embeddings

_EMBEDDING = re.compile(r"(/embed(dings)?|embedContents?)/?$", re.IGNORECASE)
_EMBEDDED_TEXT = ("input", "texts", "prompt", "content", "requests")
_CHARACTERS_A_TOKEN = 4
_OLLAMAS_PORT = 11434


def call_that_is_asking() -> OpenCall | None:
    """Return the real call to which a request made now belongs. A tool that the call runs makes calls of its own."""
    scope = current_scope()
    if scope is None or scope.log.is_rehearsal or scope.call is None:
        return None
    return None if scope.call.is_answered and _is_users() else scope.call


def _is_users() -> bool:
    """Whether the user's code is asking, and not the model's client again."""
    for frame, _ in traceback.walk_stack(None):
        if not in_library(frame.f_code.co_filename):
            return True
        if str(frame.f_globals.get("__name__")).startswith("crewai."):
            break
    return False


def _where_embedding() -> Scope | Place | None:
    scope = current_scope()
    return current_place() if scope is None else None if scope.log.is_rehearsal else scope


call_tap = Taps(call_that_is_asking, report_fault, Layer.CAPTURE)
embedding_tap = Taps(_where_embedding, report_fault, Layer.CAPTURE)


@call_tap(*compat.SEND_HTTP, compat.SEND_WITH_REQUESTS)
def http_reply(call: OpenCall, /, client: Any, request: Any, *args: Any, **kwargs: Any) -> Steps:
    if not (request.method == "POST" and is_model_call(urlsplit(str(request.url)).path)):
        yield
        return
    call.requests += 1
    if (response := (yield)).status_code < 400:
        call.is_answered = True
        call.unread_replies.append(when_read(response, partial(saw_reply, call)))


@call_tap(*compat.CALL_AWS)
def bedrock_reply(call: OpenCall, /, client: Any, operation_name: str, api_params: Any) -> Steps:
    if not operation_name.startswith("Converse"):
        yield
        return
    try:
        response = yield
    except Exception as error:
        call.requests += _attempts(getattr(error, "response", None) or {})
        raise
    call.requests += _attempts(response)
    call.is_answered = True
    call.unread_replies.append(when_read_from_aws(response, partial(saw_reply, call)))


def _attempts(response: Json) -> int:
    return 1 + int(response.get("ResponseMetadata", {}).get("RetryAttempts", 0))


def saw_reply(call: OpenCall, chunks: list[Json]) -> None:
    call.usages += filter(None, [read_usage(usage_of_reply(chunks))])
    call.service_tier = next(filter(None, map(service_tier_in, reversed(chunks))), call.service_tier)


@call_tap(compat.ADD_USAGE, subclasses=True)
def tally(call: OpenCall, /, llm: Any, *args: Any, **kwargs: Any) -> Steps:
    """Take CrewAI's word for a reply that came by a way which is not watched, such as a custom model's own."""
    reported = next(iter((*args, *kwargs.values())), None)
    if not call.is_answered and isinstance(reported, Mapping):
        call.usages += filter(None, [read_usage(reported)])
    scope = current_scope()
    assert scope is not None
    with entering(scope._replace(call=None)):  # A subclass may hand the same figures on to its base.
        yield


@embedding_tap(*compat.SEND_HTTP, compat.SEND_WITH_REQUESTS)
def http_embedding(where: Scope | Place, /, client: Any, request: Any, *args: Any, **kwargs: Any) -> Steps:
    response = yield
    path = urlsplit(str(request.url)).path
    if not (request.method == "POST" and _EMBEDDING.search(path) and response.status_code < 400):
        return
    body = json_in(request)
    if model := model_named(body, path):
        is_ollama = path.startswith("/api/embed") or urlsplit(str(request.url)).port == _OLLAMAS_PORT
        provider = "ollama" if is_ollama else "gemini" if "content" in path.lower() else "openai"
        texts = compact_json([body[key] for key in _EMBEDDED_TEXT if key in body])
        when_read(response, lambda chunks: _embedded(where, provider, model, texts, usage_of_reply(chunks)))


@embedding_tap(*compat.CALL_AWS)
def bedrock_embedding(where: Scope | Place, /, client: Any, operation_name: str, api_params: Any) -> Steps:
    response = yield
    if operation_name == "InvokeModel" and "embed" in (model := api_params["modelId"]):
        tokens = response["ResponseMetadata"]["HTTPHeaders"].get("x-amzn-bedrock-input-token-count", 0)
        _embedded(where, "bedrock", model, str(api_params.get("body")), {"input_tokens": int(tokens)})


def _embedded(where: Scope | Place, provider: str, model: str, texts: str, reported: Json) -> None:
    usage = read_usage({"prompt_tokens": reported.get("total_tokens"), **reported})
    tokens = usage.input_tokens if usage else len(texts) // _CHARACTERS_A_TOKEN
    event = Embedded(Embeddings(model, provider, 1, tokens, is_estimate=usage is None))
    if isinstance(where, Scope):
        where.log.add(event)
    else:  # A crew embeds its knowledge as it is built, so this goes to the next kickoff.
        for listener in where.listeners:
            listener.embedded.append(event)

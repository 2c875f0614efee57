"""Takes usage from each provider's own reply, before CrewAI or the provider's client can drop or reject it."""

from __future__ import annotations

import re
import traceback
from collections.abc import Mapping
from functools import partial
from typing import Any
from urllib.parse import urlsplit

from crewviz.engine import compat
from crewviz.engine.capture.client_taps import is_model_call, json_body
from crewviz.engine.capture.lone_taps import LoneCaller, current_lone_caller
from crewviz.engine.capture.response_copy import when_read, when_read_from_aws
from crewviz.engine.capture.scope import OpenCall, Scope, current_scope, enter_scope, report_fault
from crewviz.engine.patching.patch_registry import Layer
from crewviz.engine.patching.taps import TapGenerator, Taps
from crewviz.engine.plain_values import compact_json
from crewviz.engine.reply_body import read_usage, usage_of_reply
from crewviz.engine.request_body import Json, model_named, service_tier_in
from crewviz.engine.stacks import in_library
from crewviz.model.capture import Embedded
from crewviz.model.price import Embeddings

_EMBEDDING = re.compile(r"(/embed(dings)?|embedContents?)/?$", re.IGNORECASE)
_EMBEDDED_TEXT = ("input", "texts", "prompt", "content", "requests")
_CHARACTERS_A_TOKEN = 4
_OLLAMAS_PORT = 11434


def current_real_call() -> OpenCall | None:
    """Return the real model call to which an HTTP request made now belongs, or None.

    A tool that the call runs makes calls of its own.
    """
    scope = current_scope()
    if scope is None or scope.log.is_rehearsal or scope.call is None:
        return None
    return None if scope.call.is_answered and _caller_is_users_code() else scope.call


def _caller_is_users_code() -> bool:
    """Return whether the user's code is nearer on the stack than CrewAI's, and so is what makes this request."""
    for frame, _ in traceback.walk_stack(None):
        if not in_library(frame.f_code.co_filename):
            return True
        if str(frame.f_globals.get("__name__")).startswith("crewai."):
            break
    return False


def _embedding_owner() -> Scope | LoneCaller | None:
    """Return the scope or lone caller that an embedding request made now is logged under, or None to ignore it."""
    scope = current_scope()
    return current_lone_caller() if scope is None else None if scope.log.is_rehearsal else scope


call_tap = Taps(current_real_call, report_fault, Layer.CAPTURE)
embedding_tap = Taps(_embedding_owner, report_fault, Layer.CAPTURE)


@call_tap(*compat.SEND_HTTP, compat.SEND_WITH_REQUESTS)
def read_http_reply(call: OpenCall, /, client: Any, request: Any, *args: Any, **kwargs: Any) -> TapGenerator:
    """Count each HTTP attempt of the open call, and take the usage from a successful reply once it is read."""
    if not (request.method == "POST" and is_model_call(urlsplit(str(request.url)).path)):
        yield
        return
    call.requests += 1
    if (response := (yield)).status_code < 400:
        call.is_answered = True
        call.unread_replies.append(when_read(response, partial(store_usage, call)))


@call_tap(*compat.CALL_AWS)
def read_bedrock_reply(call: OpenCall, /, client: Any, operation_name: str, api_params: Any) -> TapGenerator:
    """Count the open call's attempts at Bedrock, and take the usage from the reply once it is read."""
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
    call.unread_replies.append(when_read_from_aws(response, partial(store_usage, call)))


def _attempts(response: Json) -> int:
    """Return how many requests the AWS client sent to get this response, counting its retries."""
    return 1 + int(response.get("ResponseMetadata", {}).get("RetryAttempts", 0))


def store_usage(call: OpenCall, chunks: list[Json]) -> None:
    """Store the token usage and the service tier that a reply reports on its call."""
    call.usages += filter(None, [read_usage(usage_of_reply(chunks))])
    call.service_tier = next(filter(None, map(service_tier_in, reversed(chunks))), call.service_tier)


@call_tap(compat.ADD_USAGE, subclasses=True)
def read_crewai_usage(call: OpenCall, /, llm: Any, *args: Any, **kwargs: Any) -> TapGenerator:
    """Take the usage that CrewAI adds up, if the reply came by a way that is not watched, such as a custom model's."""
    reported = next(iter((*args, *kwargs.values())), None)
    if not call.is_answered and isinstance(reported, Mapping):
        call.usages += filter(None, [read_usage(reported)])
    scope = current_scope()
    assert scope is not None
    with enter_scope(scope._replace(call=None)):  # A subclass may hand the same figures on to its base.
        yield


@embedding_tap(*compat.SEND_HTTP, compat.SEND_WITH_REQUESTS)
def log_http_embedding(
    where: Scope | LoneCaller, /, client: Any, request: Any, *args: Any, **kwargs: Any
) -> TapGenerator:
    """Log the tokens of an HTTP request that asks for embeddings."""
    response = yield
    path = urlsplit(str(request.url)).path
    if not (request.method == "POST" and _EMBEDDING.search(path) and response.status_code < 400):
        return
    body = json_body(request)
    if model := model_named(body, path):
        is_ollama = path.startswith("/api/embed") or urlsplit(str(request.url)).port == _OLLAMAS_PORT
        provider = "ollama" if is_ollama else "gemini" if "content" in path.lower() else "openai"
        texts = compact_json([body[key] for key in _EMBEDDED_TEXT if key in body])
        when_read(response, lambda chunks: _log_embedding(where, provider, model, texts, usage_of_reply(chunks)))


@embedding_tap(*compat.CALL_AWS)
def log_bedrock_embedding(
    where: Scope | LoneCaller, /, client: Any, operation_name: str, api_params: Any
) -> TapGenerator:
    """Log the tokens of a request to an embedding model on Bedrock."""
    response = yield
    if operation_name == "InvokeModel" and "embed" in (model := api_params["modelId"]):
        tokens = response["ResponseMetadata"]["HTTPHeaders"].get("x-amzn-bedrock-input-token-count", 0)
        _log_embedding(where, "bedrock", model, str(api_params.get("body")), {"input_tokens": int(tokens)})


def _log_embedding(where: Scope | LoneCaller, provider: str, model: str, texts: str, reported: Json) -> None:
    """Log an `Embedded` event with the reported tokens, or an estimate from `texts` if none were reported."""
    usage = read_usage({"prompt_tokens": reported.get("total_tokens"), **reported})
    tokens = usage.input_tokens if usage else len(texts) // _CHARACTERS_A_TOKEN
    event = Embedded(Embeddings(model, provider, 1, tokens, is_estimate=usage is None))
    if isinstance(where, Scope):
        where.log.add(event)
    else:  # A crew embeds its knowledge as it is built, so this goes to the next kickoff.
        for listener in where.listeners:
            listener.embedded.append(event)

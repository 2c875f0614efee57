"""Sends a recorded request to a model again, with none of the project's hooks or tools."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from pydantic import BaseModel, ValidationError

from crewviz.analysis.model_families import family_of
from crewviz.analysis.trial.requests import Request
from crewviz.engine import compat
from crewviz.engine.capture.model_facts import provider_of
from crewviz.engine.crew_outline import model_name
from crewviz.engine.request import is_crewais_own, reply_text

_LIMIT_NAMES = ("max_completion_tokens", "max_output_tokens", "max_tokens")
# The recorded messages hold the instructions already, and no call may lean on the one before.
_SWITCHED_OFF = {"stream": False, "auto_chain": False, "previous_response_id": None, "instructions": None, "n": None}


def copy_of(llm: Any, **settings: Any) -> Any:
    """Return a model with some settings changed. It shares the original's client, and so its address and key."""
    # `LLM.__copy__` builds a new client from some of the settings only.
    twin = BaseModel.__copy__(llm) if isinstance(llm, BaseModel) else object.__new__(type(llm))
    vars(twin).update({**vars(llm), **settings})
    return twin


def output_limit(llm: Any, wanted: int) -> tuple[str, int] | None:
    """Return the setting that limits a model's reply, with the lower of its own value and `wanted`.

    None if there is no such setting, as for a model of the user's own class.
    """
    if not is_crewais_own(llm):
        return None
    thinking = getattr(llm, "thinking", None)
    wanted += (
        thinking.get("budget_tokens") if isinstance(thinking, dict) else getattr(thinking, "budget_tokens", 0)
    ) or 0
    for name in _LIMIT_NAMES:
        if own := getattr(llm, name, None):
            return name, min(int(own), wanted)
    # OpenAI's reasoning models refuse `max_tokens`, and many servers that speak its protocol know nothing else.
    is_reasoning = family_of(model_name(llm)).reasons and provider_of(llm) in ("openai", "")
    names = _LIMIT_NAMES if is_reasoning else _LIMIT_NAMES[1:]
    return next(((name, wanted) for name in names if hasattr(llm, name)), None)


def resend(llm: Any, request: Request, limit: tuple[str, int] | None) -> str:
    """Send a request, and return the reply as text. One that does not fit its output model is empty.

    Call it in a thread that is the trial's own.
    """
    messages = [dict(message) for message in request.messages]
    arguments: dict[str, Any] = {"tools": request.tools} if request.tools else {}
    if not is_crewais_own(llm):
        return reply_text(llm.call(messages, **arguments))
    settings: dict[str, Any] = {name: value for name, value in _SWITCHED_OFF.items() if getattr(llm, name, None)}
    settings |= dict([limit] if limit else [])
    settings |= dict(zip(compat.HOOK_RUNNERS, (lambda *_: True, lambda _, reply, *__: reply), strict=True))
    # A retry by the SDK, or by CrewAI after a rate limit, would be a call that no limit counts.
    if hasattr(client := compat.SYNC_CLIENT.of(llm, lambda: None)(), "with_options"):
        settings[compat.SYNC_CLIENT.attribute] = lambda: client.with_options(max_retries=0)
    if is_retrying := compat.IS_RETRYING.get():
        is_retrying.set(True)
    if (form := request.response_format) and "json_schema" in form and _takes_openais_format(llm):
        settings["response_format"] = form
    elif form and request.answer_schema and (as_model := compat.MODEL_FROM_SCHEMA.get()):
        arguments["response_model"] = as_model(request.answer_schema)
    _mark_cache(llm, messages, request.call.cache_breakpoints)
    try:
        return reply_text(copy_of(llm, **settings).call(messages, **arguments))
    except Exception as error:
        if isinstance(error, ValidationError) or isinstance(error.__cause__, ValidationError):
            return ""
        raise


def _takes_openais_format(llm: Any) -> bool:
    return getattr(llm, "api", "") == "completions" or not hasattr(llm, "provider")


def _mark_cache(llm: Any, messages: list[dict[str, Any]], breakpoints: Sequence[int]) -> None:
    """Ask Anthropic's client to cache the request as the recorded one did, which makes its repeats cheap."""
    if getattr(llm, "provider", "") == "anthropic" and not getattr(llm, "is_litellm", False):
        for index in breakpoints:
            messages[index][compat.CACHE_MARK] = True
